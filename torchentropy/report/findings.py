"""What a table of features shows, in sentences."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from torchentropy.archive import FeatureTable
from torchentropy.common.wording import counted, listing, sentence
from torchentropy.data.quality.flags import FLAGS
from torchentropy.monitoring.inspection.changes import (
    LEAST_DECIBELS,
    Change,
    Move,
    from_start,
)
from torchentropy.monitoring.inspection.chronology import shared_folder
from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.monitoring.inspection.series import FEWEST_POINTS
from torchentropy.monitoring.stops import STOP_DEPTH
from torchentropy.report.plots.style import spoken_names

_MOST_PAIRED_CLASSES = 200
#: So many changes get a sentence each in the answer, and so many more machines are named.
_TOLD, _NAMED = 2, 8


def feature_answer(overview: Overview) -> list[str]:
    """What happened, or how the classes differ."""
    if not overview.time_series.counts.any():
        return ["Nothing can be said of the machine: no window holds a usable signal."]
    if len(overview.time_series.series) == 1:
        return [*_course_answer(overview)]
    told = [change for change in told_changes(overview) if change.is_level][:_TOLD]
    events = [*(change_words(overview, change) for change in told), *_other_rises(overview, told)]
    events += [*_blind_ends(overview), *_uneven_levels(overview)]
    if not is_of_classes(overview):
        return [*events, *_class_answer(overview)]
    return [*_class_answer(overview), *(events or [_steadiness(overview)])]


def is_of_classes(overview: Overview) -> bool:
    """Whether the page is about how its series differ, rather than about a change.

    Labelled folders may be machines, so a lasting rise over recordings comes first even then.
    """
    is_over_time = overview.time_series.unit == "recording" or any(
        one.time for one in overview.entries
    )
    return len(overview.time_series.series) > 1 and not (overview.rises and is_over_time)


def told_changes(overview: Overview) -> list[Change]:
    """The largest of each kind. Beside two changes of level, one of a feature is left out."""
    firsts: dict[str, Change] = {}
    for change in overview.changes:
        if change.is_level or len(firsts) < 2:
            firsts.setdefault(change.kind, change)
    return [*firsts.values()]


def _course_answer(overview: Overview) -> Iterator[str]:
    told = told_changes(overview)
    sentences = [change_words(overview, change) for change in told]
    if told and (companions := companion_words(overview, told[0], 2)):
        sentences.insert(1, companions)
    if not (is_lasting := any(change.is_level and change.kind != "brief" for change in told)):
        is_sudden = any(change.kind != "drift" for change in told)
        sentences.insert(len(sentences) * is_sudden, _steadiness(overview))
    # These go first unless a lasting change does, so that "no change" never opens over them.
    overall = [*_other_rises(overview, told), *_ending(overview, told), *_uneven_levels(overview)]
    unsettled = [*overall, *_blind_ends(overview)]
    yield from sentences + unsettled if is_lasting else unsettled + sentences
    if told or overall:
        yield "A change is no diagnosis: a new speed, load or sensor can cause one too."
    else:
        yield "That does not show the machine healthy: a fault may have been there from the start."


def _other_rises(overview: Overview, told: list[Change]) -> Iterator[str]:
    """Of several runs, the others whose level has risen, so that none passes for steady."""
    course, runs = overview.time_series, [one for one in overview.running if len(one)]
    firsts = [change.first for change in told if change.is_lasting_rise]
    said = {shown[0] for shown in runs if any(shown[0] <= one <= shown[-1] for one in firsts)}
    places = []
    for point, size in (pair for pair in overview.rises if pair[0] not in said):
        entry = overview.entries[course.owners(course.edges[point])]
        name = entry.series if len(course.runs(entry.series)) == 1 else entry.name
        places.append(f"{name} (by {_decibels(size)})")
    if places and len(overview.running) > 1:
        yield f"The level {'also ' * bool(said)}rises within {listing(places, _NAMED)}."


def _uneven_levels(overview: Overview) -> Iterator[str]:
    """How far the level differs between a series' recordings, where each is a run of its own."""
    course, entries, found = overview.time_series, overview.entries, []
    for series, members in groupby(range(len(entries)), lambda at: entries[at].series):
        own = [*members]
        spans = np.nan_to_num(_span(levels := overview.mean_levels[own]))
        if spans.max() >= LEAST_DECIBELS and len(course.runs(series)) > 1:
            channel = int(spans.argmax())
            high, low = (own[pick(levels[:, channel])] for pick in (np.nanargmax, np.nanargmin))
            found.append((spans[channel], series, channel, entries[high], entries[low]))
    found.sort(key=lambda one: -one[0])
    for span, series, channel, loudest, quietest in found[:1]:
        text = f"the {overview.title(channel)} is {_decibels(span)} higher in {loudest} than in "
        yield _within(overview, series, f"{text}{quietest}")
    if others := [f"{series} ({_decibels(span)})" for span, series, *_ in found[1:]]:
        yield f"The level also differs between the recordings of {listing(others, _NAMED)}."


def _blind_ends(overview: Overview) -> Iterator[str]:
    """Sensors that fail and do not come back. A failing machine may have broken them."""
    course, found = overview.time_series, []
    is_seen = course.counts[:, overview.levels] > 0
    is_seen = is_seen if is_seen.any() else is_seen | course.counts.any(axis=1, keepdims=True)
    for series, points in course.series.items():
        if len(blind := np.flatnonzero(~is_seen[points.stop - 1])):
            seen = np.flatnonzero(is_seen[points, blind].any(axis=1))
            first = points.start + (seen[-1] + 1 if len(seen) else 0)
            found.append((series, first, [overview.table.channels[at] for at in blind]))
    for series, first, channels in found[:_TOLD]:
        start = place_words(overview, int(course.edges[first]))
        text = f"from {start} on, there is no usable signal in {listing(channels)}"
        yield _within(overview, series, f"{text}, so what happens there is not known")
    if others := [series for series, *_ in found[_TOLD:]]:
        yield f"The signal is also lost at the end of {listing(others, _NAMED)}."


def _within(overview: Overview, series: str, text: str) -> str:
    """A sentence about one series. It is named if there are others, unless its files name it."""
    if len(overview.time_series.series) > 1 and f" {series}{os.sep}" not in text:
        text = f"within {series}, {text}"
    return f"{text[0].upper()}{text[1:]}."


def _span(levels: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(levels) - np.fmin.reduce(levels)


def _steadiness(overview: Overview) -> str:
    """What did not happen, and how far the level varies all the same."""
    course = overview.time_series
    shown = overview.running
    levels = [course.means[points][:, overview.levels] for points in shown if len(points) > 1]
    span = np.fmax.reduce([np.fmax.reduce(_span(one)) for one in levels], initial=np.nan)
    varies = (
        f" The level varies by {_decibels(span)} between {course.unit}s."
        if np.isfinite(span)
        else ""
    )
    if max(map(len, shown)) < FEWEST_POINTS:
        windows = counted(overview.examined, "window")
        return f"With {windows}, there is too little to tell a change from scatter.{varies}"
    what = "lasting change of level" if overview.changes else "change"
    noun = "recording" if len(shown) > len(course.series) else overview.noun
    where = f"within any {noun}" if len(shown) > 1 else f"in {_extent(overview)}"
    if span >= 2 * LEAST_DECIBELS and not any(change.is_level for change in overview.changes):
        return f"{varies.strip()} Against so much scatter, no {what} stands out {where}."
    return f"No {what} stands out {where}.{varies}"


def _extent(overview: Overview) -> str:
    entries = overview.entries
    return entries[0].name if len(entries) == 1 else f"these {len(entries):,} recordings"


def _ending(overview: Overview, told: list[Change]) -> Iterator[str]:
    """How the level of one run ends and where it peaks, if far from its start and not yet said."""
    if len(overview.running) > 1:
        return
    course, [shown] = overview.time_series, overview.running
    moves = from_start(course.means[shown][:, overview.levels])
    said = [change for change in told if change.is_level]

    channel = int(moves[-1].argmax() if moves[-1].max() >= LEAST_DECIBELS else moves[-1].argmin())
    end = moves[-1, channel]
    is_said = any(one.is_final and abs(one.lead.size - end) < LEAST_DECIBELS for one in said)
    if abs(end) >= LEAST_DECIBELS and not is_said:
        where = overview.entries[course.owners(course.edges[shown[-1] + 1] - 1)]
        how = f"{_decibels(end)} {'above' if end > 0 else 'below'}"
        yield f"At the end, in {where}, the {overview.title(channel)} is {how} its start."

    point, channel = divmod(int(moves.argmax()), moves.shape[1])
    if moves.max() >= max(0, end, *(one.lead.size for one in said)) + 2 * LEAST_DECIBELS:
        place, how = place_words(overview, int(course.edges[shown[point]])), _decibels(moves.max())
        yield f"The {overview.title(channel)} is highest at {place}, {how} above its start."


def change_words(overview: Overview, change: Change) -> str:
    """One change, with its files."""
    course, lead = overview.time_series, change.lead
    what = "the " * change.is_level + overview.title(lead.column)
    size = _move_words(overview, lead)
    start = place_words(overview, int(course.edges[change.first]))
    start = start if course.width == 1 or course.unit == "window" else f"about {start}"
    peak = place_words(overview, change.window, change.is_partial)
    verb = "rises" if lead.size > 0 else "falls"
    if change.kind == "drift":
        text = f"from {start}, {what} {verb} gradually {size}, which it reaches at {peak}"
    elif change.kind == "brief":
        text = f"at {peak}, {what} {verb} briefly {size}"
    else:
        end = "the end" if change.is_final else place_words(overview, course.edges[change.last])
        is_last = change.is_final and change.first == change.last
        stays = "and nothing follows" if is_last else f"and stays so until {end}"
        whose = "in some windows " * change.is_partial
        taken = (course.points(change.window) - change.first) * course.width + 1
        over = f" over {counted(int(taken), course.unit)}" * bool(taken > 1)
        text = f"at {start}, {what} {verb} {whose}{size}{over}, {stays}"
    return _within(overview, overview.entries[course.owners(change.window)].series, text)


def companion_words(overview: Overview, change: Change, most: int = 3) -> str:
    """The features that moved most with a change, or ""."""
    moves = [
        f"{overview.title(move.column)} {'rises' if move.size > 0 else 'falls'} by "
        f"{abs(move.deviations):,.0f} times its scatter"
        for move in change.features
        if move.column != change.lead.column
    ]
    return f"With it, {listing(moves[:most])}." if moves else ""


def place_words(overview: Overview, window: int, is_exact: bool = False) -> str:
    """A window's file and date and, if points are windows or it `is_exact`, its place in that."""
    course, table = overview.time_series, overview.table
    owner = int(course.owners(window))
    entry, sample = overview.entries[owner], (window - course.firsts[owner]) * table.settings.step
    if course.unit == "recording" and not is_exact:
        return str(entry)
    place = f"{sample / table.rate:,.2f} s" if table.rate else f"sample {sample:,}"
    return f"{place if sample else 'the start'} of {entry}"


def _move_words(overview: Overview, move: Move) -> str:
    if move.column not in overview.levels:
        scatter = f"{abs(move.deviations):.0f} times its scatter"
        return f"from {move.before:.3g} to {move.after:.3g} ({scatter})"
    factor = 10 ** (move.size / 20)
    amplitude = f"{factor:,.{int(factor < 10)}f} times" if factor > 1 else f"{100 * factor:.2g}% of"
    return f"by {_decibels(move.size)} (to {amplitude} the amplitude)"


def _decibels(size: float) -> str:
    return f"{abs(size):.{int(abs(size) < 10)}f} dB"


def _class_answer(overview: Overview) -> Iterator[str]:
    by_class = overview.sample.groupby(overview.labels, sort=False)
    means, variances = by_class.mean(), by_class.var()
    recordings = counted(len(overview.table.recordings), "recording")
    if len(means) < 2:
        yield f"These {recordings} are of {listing(overview.time_series.series)}."
        return
    names = spoken_names(overview.classes)
    opening = f"These {recordings} are in {counted(len(overview.classes), overview.noun)}."
    if len(loudness := means[[*overview.levels]].max(axis=1).dropna()) > 1:
        opening += (
            f" The loudest, {names[loudness.idxmax()]}, is {_decibels(np.ptp(loudness))} above "
            f"the quietest, {names[loudness.idxmin()]}."
        )
    yield opening
    text = f"The feature that differs most between them is {overview.title(overview.ranking[0])}."
    centres, spreads = (one[overview.ranking].to_numpy() for one in (means, variances))
    if len(means) <= _MOST_PAIRED_CLASSES and (pair := min(_gaps(centres, spreads), default=None)):
        gap, first, second = pair[0], *(names[means.index[at]] for at in pair[1:])
        text += (
            f" The most alike are {first} and {second}: even the feature that parts them best "
            f"does so by {gap:.1f} times its scatter."
        )
    is_labelled = overview.noun == "class"
    yield text + " This is no accuracy: the evaluate command measures that." * is_labelled


def _gaps(means: np.ndarray, variances: np.ndarray) -> Iterator[tuple[float, int, int]]:
    """For each pair of classes, their largest difference in any feature, in its deviations."""
    for last in range(1, len(means)):
        spreads = np.sqrt((variances[:last] + variances[last]) / 2)
        differences = np.abs(means[:last] - means[last]) / np.where(spreads > 0, spreads, np.nan)
        gaps = np.fmax.reduce(differences, axis=1)
        yield from ((gap, first, last) for first, gap in enumerate(gaps) if gap >= 0)


def data_cautions(overview: Overview) -> Iterator[str]:
    """What the page could not see: dead sensors, files that failed, and the like."""
    table, course = overview.table, overview.time_series
    undated = [one.name for one in overview.entries if not one.time]
    if 0 < len(undated) < len(overview.entries):
        yield f"These have no date, so they may be out of order: {listing(undated)}."
    if stops := np.count_nonzero(course.counts.any(axis=1)) - sum(map(len, overview.running)):
        yield (
            f"The level keeps dropping by {STOP_DEPTH:.0f} dB or more, as when a machine stops. "
            f"No change was sought in those {stops / len(course.counts):.0%} of the {course.unit}s."
        )
    for flag, cause in FLAGS.items():
        own = [one for one in overview.entries if one.record and one.record.count(flag)]
        if count := sum(one.record.count(flag) for one in own if one.record):
            names = listing(one.name for one in own)
            yield f"{counted(count, 'window')} with {cause}, in {names}."
    if failed := [one.name for one in overview.entries if one.source in table.failures]:
        yield f"{counted(len(failed), 'file')} could not be read: {listing(failed)}."
    if withdrawn := [one.name for one in overview.entries if one.source in table.withdrawn]:
        yield f"Deleted from their folder, and still shown: {listing(withdrawn)}."
    if np.isnan(overview.mean_levels).all() and course.counts.any():
        yield "The store holds no levels, which may hide a failure. Extract into a new store."
    yield from map(sentence, filter(None, [table.unfinished, *table.notes]))
    if overview.examined < overview.total:
        yield (
            f"Only {overview.examined:,} of {overview.total:,} windows were given, so a brief "
            "event may be missing. Give publish() the store's path to have them all examined."
        )


def input_words(overview: Overview) -> str:
    """Where the features come from, and any resampling."""
    table, records = overview.table, overview.table.recordings.values()
    store = f", through the store {overview.store}" if overview.store else ""
    count = f"{len(records):,} recordings in " * (len(records) > 1)
    text = f"Input: {count}{_data_place(table)}{store}"
    if dated := [one for one in overview.entries if one.time]:
        first, last = (pick(one.moment for one in dated) for pick in (min, max))
        text += f", from {first} to {last}" if first != last else f", of {first}"
    elif len(records) > 1:
        text += ", undated and so in the order of the input"
    if not table.rate:
        return f"{text}. No sampling rate is stated, so there are no frequencies in Hz."
    rates = Counter(one.file_rate for one in records if one.file_rate not in (None, one.rate))
    moved = [f"{count:,} from {rate:g} Hz" for rate, count in rates.items()]
    text += (
        f". Resampled to {table.rate:g} Hz: {listing(moved, 6)}."
        if moved
        else (f". At {table.rate:g} Hz, not resampled.")
    )
    return text + (f" Cut off above {table.settings.band:g} Hz." if table.settings.band else "")


def data_name(table: FeatureTable) -> str:
    """The name of the one recording, or of the folder of them all."""
    return Path(place := _data_place(table)).name or place


def _data_place(table: FeatureTable) -> str:
    paths = [record.path for record in table.recordings.values()]
    return paths[0] if len(paths) == 1 else shared_folder(paths) or "several folders"
