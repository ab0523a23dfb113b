"""The paragraphs that a page of features opens with: what happened, or how the classes differ."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from torchentropy.common.wording import counted, listing
from torchentropy.monitoring.changes import known_median
from torchentropy.monitoring.inspection.changes import LEAST_DECIBELS, Change
from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.monitoring.inspection.series import FEWEST_POINTS, start_of
from torchentropy.report.findings.changes import (
    change_words,
    companion_words,
    is_of_classes,
    place_words,
    sentence_within,
    size_words,
    told_changes,
)
from torchentropy.report.names import spoken_names

_MOST_PAIRED_CLASSES = 200
#: So many changes get a sentence each in the answer, and so many more machines are named.
_TOLD, _NAMED = 2, 8


def feature_answer(overview: Overview) -> list[str]:
    """Say what happened, or how the classes differ, with the weightiest paragraph first."""
    if not overview.time_series.counts.any():
        return ["Nothing can be said of the machine: no window holds a usable signal."]
    if len(overview.time_series.series) == 1:
        return _single_series_answer(overview)
    told = [change for change in told_changes(overview) if change.is_level][:_TOLD]
    events = [*(change_words(overview, change) for change in told), *_other_rises(overview, told)]
    events += [*_high_ends(overview), *_blind_ends(overview), *_uneven_levels(overview)]
    if not is_of_classes(overview):
        return [*events, *_class_answer(overview)]
    return [*_class_answer(overview), *(events or [_steadiness(overview)])]


def _single_series_answer(overview: Overview) -> list[str]:
    told = told_changes(overview)
    changes = [change_words(overview, change) for change in told]
    if told and (companions := companion_words(overview, told[0], 2)):
        changes.insert(1, companions)
    if untold := len(overview.changes) - len(told):
        changes[-1] += f" The table of the largest changes has {untold} more."
    high_ends = [*_high_ends(overview)]
    overall = [*_other_rises(overview, told), *high_ends, *_uneven_levels(overview)]
    unsettled = [*overall, *_blind_ends(overview)]
    # What is unsettled goes first unless a lasting change does, so "no change" never opens over it.
    if any(change.is_level and change.is_lasting for change in told):
        answer = [*changes, *unsettled]
    else:
        answer = [*unsettled, *changes, *([] if high_ends else [_steadiness(overview)])]
    if told or overall:
        limit = "A change is no diagnosis: a new speed, load or sensor can cause one too."
    else:
        limit = (
            "That does not show the machine healthy: a fault may have been there from the start."
        )
    return [*answer, limit]


def _other_rises(overview: Overview, told: list[Change]) -> Iterator[str]:
    """Name the untold runs whose level has risen, so that none of several passes for steady."""
    time_series, places = overview.time_series, {}
    told_runs = {change.end for change in told if change.is_lasting_rise}
    for change in overview.changes:
        if change.is_lasting_rise and change.end not in told_runs and change.end not in places:
            entry = overview.entries[time_series.owners(change.mark)]
            name = entry.series if len(time_series.runs(entry.series)) == 1 else entry.name
            places[change.end] = f"{name} (by {size_words(change.lead.size)})"
    if places:
        yield f"The level also rises within {listing(places.values(), _NAMED)}."


def _high_ends(overview: Overview) -> Iterator[str]:
    """Name the runs that end high with no rise found, so that none of them passes for steady."""
    time_series, places = overview.time_series, []
    risen = {change.last for change in overview.changes if change.is_lasting_rise}
    for run in (run for run in overview.running if len(run) > 1 and run[-1] not in risen):
        levels = time_series.means[run, : len(overview.levels)]
        rises = levels[-1] - known_median(start_of(levels))
        is_highest = levels[-1] > np.fmax.reduce(levels[: len(run) // 2])
        if (rise := np.fmax.reduce(rises[is_highest], initial=0)) >= LEAST_DECIBELS:
            last = overview.entries[time_series.owners(time_series.edges[run[-1] + 1] - 1)]
            places.append(f"{last.name} (by {size_words(rise)})")
    if places:
        yield f"At the end, the level is above its start in {listing(places, _NAMED)}."


def _uneven_levels(overview: Overview) -> Iterator[str]:
    """Say how far the level differs between a series' recordings, if each is a run of its own."""
    entries, uneven = overview.entries, []
    for series, members in groupby(range(len(entries)), lambda at: entries[at].series):
        positions = [*members]
        levels = overview.mean_levels[positions]
        spans = np.nan_to_num(_span(levels))
        if spans.max() >= LEAST_DECIBELS and len(overview.time_series.runs(series)) > 1:
            channel = int(spans.argmax())
            loudest = entries[positions[np.nanargmax(levels[:, channel])]]
            quietest = entries[positions[np.nanargmin(levels[:, channel])]]
            uneven.append((spans[channel], series, channel, loudest, quietest))
    if not uneven:
        return
    uneven.sort(key=lambda found: -found[0])
    span, series, channel, loudest, quietest = uneven[0]
    how = f"{size_words(span)} higher in {loudest} than in {quietest}"
    yield sentence_within(overview, series, f"the {overview.title(channel)} is {how}")
    if others := [f"{series} ({size_words(span)})" for span, series, *_ in uneven[1:]]:
        yield f"The level also differs between the recordings of {listing(others, _NAMED)}."


def _blind_ends(overview: Overview) -> Iterator[str]:
    """Name the sensors that fail and do not come back. A failing machine may have broken them."""
    time_series, lost = overview.time_series, []
    is_seen = time_series.counts[:, overview.levels] > 0
    if not is_seen.any():  # There are no levels, so any feature shows a signal.
        is_seen |= time_series.counts.any(axis=1, keepdims=True)
    for series, points in time_series.series.items():
        if len(blind := np.flatnonzero(~is_seen[points.stop - 1])):
            seen = np.flatnonzero(is_seen[points, blind].any(axis=1))
            first = points.start + (seen[-1] + 1 if len(seen) else 0)
            lost.append((series, first, [overview.table.channels[at] for at in blind]))
    for series, first, channels in lost[:_TOLD]:
        start = place_words(overview, int(time_series.edges[first]))
        text = f"from {start} on, there is no usable signal in {listing(channels)}"
        yield sentence_within(overview, series, f"{text}, so what happens there is not known")
    if others := [series for series, *_ in lost[_TOLD:]]:
        yield f"The signal is also lost at the end of {listing(others, _NAMED)}."


def _span(levels: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(levels) - np.fmin.reduce(levels)


def _steadiness(overview: Overview) -> str:
    """Say what did not happen, and how far the level varies all the same."""
    time_series, runs = overview.time_series, overview.running
    levels = time_series.means[:, overview.levels]
    spans = np.nan_to_num([_span(levels[run]) if len(run) else 0 * levels[0] for run in runs])
    widest, channel = divmod(int(spans.argmax()), spans.shape[1])
    span, run = spans.max(), runs[widest]
    varies = f"The level varies by {size_words(span)} between {time_series.unit}s"
    what = "lasting change of level" if overview.changes else "change"
    is_wide = span >= 2 * LEAST_DECIBELS and not any(change.is_level for change in overview.changes)
    if max(map(len, runs)) < FEWEST_POINTS:
        windows = counted(overview.examined, "window")
        text = f"With {windows}, there is too little to tell a change from scatter."
    else:
        no = "Against so much scatter, no" if is_wide else "No"
        text = f"{no} {what} stands out {_extent(overview)}."
    if is_wide:
        peak = time_series.edges[run[np.nanargmax(levels[run, channel])]]
        return f"{varies}, and is highest at {place_words(overview, int(peak))}. {text}"
    return f"{text} {varies}." if span else text


def _extent(overview: Overview) -> str:
    """Say where changes were sought."""
    runs, entries = len(overview.running), overview.entries
    if runs > 1:
        noun = "recording" if runs > len(overview.time_series.series) else overview.noun
        return f"within any {noun}"
    return f"in {entries[0].name}" if len(entries) == 1 else f"in these {len(entries):,} recordings"


def _class_answer(overview: Overview) -> Iterator[str]:
    by_class = overview.sample.groupby(overview.labels, sort=False)
    means, variances = by_class.mean(), by_class.var()
    recordings = counted(len(overview.table.recordings), "recording")
    if len(means) < 2:
        yield f"These {recordings} are of {listing(overview.time_series.series)}."
        return
    names, ranking = spoken_names(overview.classes), overview.ranking
    opening = f"These {recordings} are in {counted(len(overview.classes), overview.noun)}."
    if len(loudness := means[[*overview.levels]].max(axis=1).dropna()) > 1:
        opening += (
            f" The loudest, {names[loudness.idxmax()]}, is {size_words(np.ptp(loudness))} above "
            f"the quietest, {names[loudness.idxmin()]}."
        )
    yield opening
    text = f"The feature that differs most between them is {overview.title(ranking[0])}."
    gaps = _gaps(means[ranking].to_numpy(), variances[ranking].to_numpy())
    if len(means) <= _MOST_PAIRED_CLASSES and (closest := min(gaps, default=None)):
        gap, first, second = closest
        text += (
            f" The most alike are {names[means.index[first]]} and {names[means.index[second]]}: "
            f"even the feature that parts them best does so by {gap:.1f} times its scatter."
        )
    if overview.noun == "class":
        text += " This is no accuracy: the evaluate command measures that."
    yield text


def _gaps(means: np.ndarray, variances: np.ndarray) -> Iterator[tuple[float, int, int]]:
    """Yield each pair of classes after their largest difference in any feature, in deviations."""
    for last in range(1, len(means)):
        spreads = np.sqrt((variances[:last] + variances[last]) / 2)
        differences = np.abs(means[:last] - means[last]) / np.where(spreads > 0, spreads, np.nan)
        gaps = np.fmax.reduce(differences, axis=1)
        yield from ((gap, first, last) for first, gap in enumerate(gaps) if gap >= 0)
