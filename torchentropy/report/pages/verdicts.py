"""The page of `diagnose`: which recordings to look at, and why."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from torchentropy.common.wording import counted, listing, sentence
from torchentropy.data import Source
from torchentropy.data.pipeline.schema import SchemaNote
from torchentropy.diagnosis.verdicts import (
    LEVEL_ADVICE,
    Verdict,
    decibels_of,
    label_words,
    level_only_words,
)
from torchentropy.monitoring.inspection.chronology import (
    SeriesEntry,
    dated,
    shared_folder,
    short_paths,
)
from torchentropy.report.pages.glossary import OF_VERDICTS, terms_table
from torchentropy.report.pages.skeleton import Page
from torchentropy.report.plots.outcomes import (
    DRAWN_OUTCOMES,
    ERROR,
    OTHER_LEVEL,
    UNKNOWN,
    outcomes_figure,
)
from torchentropy.report.plots.style import chart
from torchentropy.report.sections import Chart, Section, TextTable, index_table

if TYPE_CHECKING:
    from torchentropy.diagnosis.model import Model

TOLD_RECORDINGS, EXPLAINED_RECORDINGS = 2, 40
TOLD_CLASSES, COUNTED_CLASSES = 3, 5
TOLD_REASONS = 3
_WITHOUT_CLASS = (UNKNOWN, OTHER_LEVEL, ERROR)

_Pair = tuple[SeriesEntry, Verdict]
#: The recordings of each outcome: a class, or one of `_WITHOUT_CLASS`.
_Groups = dict[str, list[_Pair]]


def verdicts_page(verdicts: Sequence[Verdict], model: "Model | None") -> Page:
    """Make the page of some verdicts, on which those that need a look come first."""
    if not verdicts:
        raise ValueError("there is nothing to show: no verdict")
    pairs = _in_time_order(verdicts)
    groups = _by_outcome(pairs, model)
    sections: list[Section] = [_chart(pairs, groups)] if len(pairs) > 2 else []
    sections += [_reasons_table(pairs, groups), _recordings_table(pairs), terms_table(OF_VERDICTS)]
    return Page(
        "Diagnosis", [*_answer(groups)], _about(verdicts, model), sections, _cautions(model)
    )


def _in_time_order(verdicts: Sequence[Verdict]) -> list[_Pair]:
    sources = [
        Source(Path(verdict.source), verdict.source, groups=verdict.conditions)
        for verdict in verdicts
    ]
    names = short_paths([verdict.source for verdict in verdicts])
    # By identity, since one file may have been given twice.
    positions = {id(source): at for at, source in enumerate(sources)}
    pairs = []
    for source, time in dated(sources):
        at = positions[id(source)]
        pairs.append((SeriesEntry(source.name, names[at], None, "", time), verdicts[at]))
    return pairs


def _by_outcome(pairs: list[_Pair], model: "Model | None") -> _Groups:
    """Group the recordings: the unknown by their largest rise, the errors, and each class."""
    groups: _Groups = {outcome: [] for outcome in (*_WITHOUT_CLASS, *_loudest_first(model))}
    for entry, verdict in pairs:
        groups.setdefault(_outcome(verdict), []).append((entry, verdict))
    for outcome in (UNKNOWN, OTHER_LEVEL):
        groups[outcome].sort(key=lambda pair: -_largest_rise(pair[1]))
    return {outcome: members for outcome, members in groups.items() if members}


def _largest_rise(verdict: Verdict) -> float:
    """Return the highest dB among the reasons. Faults add vibration, so a fall is less urgent."""
    return max(map(decibels_of, verdict.reasons), default=0)


def _loudest_first(model: "Model | None") -> list[str]:
    """Order a model's classes by level: no name says which is healthy, but faults add vibration."""
    if model is None:
        return []
    loudness = np.nan_to_num(model.levels.typical).sum(axis=1)
    return [model.classes[at] for at in np.argsort(-loudness, kind="stable")]


def _outcome(verdict: Verdict) -> str:
    if verdict.error:
        return ERROR
    if verdict.known_shape:
        return OTHER_LEVEL
    return verdict.label if verdict.known and verdict.label else UNKNOWN


def _answer(groups: _Groups) -> Iterator[str]:
    total = sum(map(len, groups.values()))
    if total == 1:
        [[pair]] = groups.values()
        yield _sentence(*pair)
        if OTHER_LEVEL in groups:
            yield sentence(LEVEL_ADVICE.capitalize())
        return
    classes = [outcome for outcome in groups if outcome not in _WITHOUT_CLASS]
    counts = [f"{len(groups[label]):,} as {label}" for label in classes[:COUNTED_CLASSES]]
    if rest := sum(len(groups[label]) for label in classes[COUNTED_CLASSES:]):
        counts.append(f"{rest:,} as other classes")
    found = f"the model names {listing(counts, len(counts))}" if counts else "none has a class"
    yield " ".join([f"Of {total:,} recordings, {found}.", *_counts_without_class(groups)])
    for outcome in _WITHOUT_CLASS:
        yield from (_sentence(*pair) for pair in groups.get(outcome, [])[:TOLD_RECORDINGS])
        if outcome == OTHER_LEVEL and outcome in groups:
            yield sentence(LEVEL_ADVICE.capitalize())
    for label in classes[:TOLD_CLASSES]:
        yield f"Diagnosed as {label}: {listing(str(entry) for entry, _ in groups[label])}."


def _counts_without_class(groups: _Groups) -> Iterator[str]:
    unknown, other_level, errors = (len(groups.get(outcome, [])) for outcome in _WITHOUT_CLASS)
    if unknown or other_level:
        yield f"No trained class fits {unknown + other_level:,}."
    if other_level:
        yield f"In {other_level:,} of those, the shape is known and only the level is off."
    if errors:
        yield f"{errors:,} could not be diagnosed."


def _sentence(entry: SeriesEntry, verdict: Verdict) -> str:
    if verdict.error:
        return sentence(f"{entry} has no diagnosis: {verdict.error}")
    if verdict.known:
        text = f"{entry} is diagnosed as {verdict.label}, by {_votes(verdict)}"
    elif verdict.known_shape:
        text = f"{entry} needs a look, though {level_only_words(verdict.known_shape)}"
    else:
        text = f"{entry} fits no trained class, and needs a look"
    if verdict.reasons:
        text += f": {'; '.join(verdict.reasons[:TOLD_REASONS])}"
    return sentence(text)


def _votes(verdict: Verdict) -> str:
    votes = verdict.votes
    return f"{votes.get(verdict.label or '', 0):,} of {counted(sum(votes.values()), 'vote')}"


def _cautions(model: "Model | None") -> list[str]:
    classes = f": {listing(model.classes, 6)}" if model else ""
    limit = (
        f"A verdict is the best fit among the classes of training{classes}. A new fault may "
        "resemble one, and the evaluate command measures how often the model is right."
    )
    return [limit, *map(sentence, model.notes)] if model else [limit]


def _about(verdicts: Sequence[Verdict], model: "Model | None") -> str:
    sources = [verdict.source for verdict in verdicts]
    if len(sources) == 1:
        text = f"Input: {sources[0]}."
    else:
        folder = shared_folder(sources) or "several folders"
        text = f"Input: {len(sources):,} recordings in {folder}."
    if model:
        rate = f" at {model.rate:g} Hz" if model.rate else ""
        text += f" Model: {model.recipe}, reading {', '.join(model.channels)}{rate}."
    notes = (note for verdict in verdicts for note in verdict.notes)
    for note, count in Counter(note for note in notes if note.kind == SchemaNote.RESAMPLED).items():
        text += f" {note}: {counted(count, 'recording')}."
    return text


def _chart(pairs: list[_Pair], groups: _Groups) -> Chart:
    caption = "A mark is a recording. Red ones fit no class, and grey ones have no diagnosis."
    if len(groups) > DRAWN_OUTCOMES:
        caption += f" These are the first {DRAWN_OUTCOMES} of {len(groups)} kinds of verdict."
    outcomes = [_outcome(verdict) for _, verdict in pairs]
    return chart("Verdicts in order", caption, partial(outcomes_figure, outcomes, [*groups]))


def _reasons_table(pairs: list[_Pair], groups: _Groups) -> TextTable:
    most = len(pairs)
    if most > EXPLAINED_RECORDINGS:
        most = max(3, EXPLAINED_RECORDINGS // len(groups))
    rows = [
        (
            str(entry),
            f"{verdict.label}, by {_votes(verdict)}" if verdict.known else _verdict_words(verdict),
            _why(verdict),
        )
        for members in groups.values()
        for entry, verdict in members[:most]
    ]
    title = "Reasons"
    if len(rows) < len(pairs):
        title += f", for the first {most} of each verdict"
    return TextTable(title, rows, ("Recording", "Verdict", "Why"), is_wordy=True)


def _recordings_table(pairs: list[_Pair]) -> TextTable:
    rows = []
    for number, (entry, verdict) in enumerate(pairs, 1):
        why = "" if verdict.known else _why(verdict)
        rows.append((number, entry.name, entry.moment, _verdict_words(verdict), why))
    return index_table("Recordings", rows, ("Recording number", "File", "Time", "Verdict", "Why"))


def _verdict_words(verdict: Verdict) -> str:
    if verdict.error:
        return ERROR.strip()
    if verdict.stretches:
        return "unknown as a whole"
    if verdict.known_shape:
        return f"unknown: {level_only_words(verdict.known_shape)}"
    return label_words(verdict.label, verdict.known)


def _why(verdict: Verdict) -> str:
    reasons = verdict.error or "; ".join(verdict.reasons)
    return " ".join(map(sentence, filter(None, [reasons, *verdict.notes])))
