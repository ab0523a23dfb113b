"""The page of `diagnose`: which recordings to look at, and why."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from torchentropy.common.outputs import PAGE
from torchentropy.common.wording import counted, listing, sentence
from torchentropy.data import Source
from torchentropy.monitoring.inspection.chronology import (
    SeriesEntry,
    dated,
    shared_folder,
    short_paths,
)
from torchentropy.report.pages.glossary import OF_VERDICTS, terms_table
from torchentropy.report.pages.skeleton import Page, Section
from torchentropy.report.plots.style import (
    NARROW_INCHES,
    WIDTH_INCHES,
    Chart,
    drawing,
    figure_names,
)
from torchentropy.report.tables import TextTable, index_table

if TYPE_CHECKING:
    from torchentropy.diagnosis.model import Model
    from torchentropy.diagnosis.verdicts import Verdict

TOLD_RECORDINGS, EXPLAINED_RECORDINGS = 2, 40
TOLD_CLASSES, COUNTED_CLASSES, DRAWN_CLASSES = 3, 5, 20
# No class's name has a line break.
_UNKNOWN, _ERROR = "unknown\n", "no diagnosis\n"

_Pair = tuple[SeriesEntry, "Verdict"]


def publish_verdicts(
    verdicts: Sequence["Verdict"], report: str | Path, model: "Model | None" = None
) -> None:
    """Write the page of `diagnose`'s verdicts.

    Args:
        verdicts: From `diagnose`.
        report: The HTML file to write.
        model: The one that gave them. The page then describes it, and lists loud classes first.
    """
    PAGE.check(report)
    if not verdicts:
        raise ValueError("there is nothing to show: no verdict")
    pairs = _in_order(verdicts)
    groups: dict[str, list[_Pair]] = {name: [] for name in (_UNKNOWN, _ERROR, *_by_level(model))}
    for pair in pairs:
        groups.setdefault(_outcome(pair[1]), []).append(pair)
    groups = {name: own for name, own in groups.items() if own}
    groups.get(_UNKNOWN, []).sort(key=lambda pair: -max(pair[1].level.values(), default=0))
    with drawing():
        sections = [*_sections(pairs, groups)]
        page = Page("Diagnosis", [*_answer(groups)], _about(verdicts, model), sections)
        page.cautions += [
            f"A verdict is the best fit among the classes of training"
            f"{f': {listing(model.classes, 6)}' if model else ''}. A new fault may resemble one, "
            "and the evaluate command measures how often the model is right.",
            *map(sentence, model.notes if model else ()),
        ]
        page.write(Path(report))


def _in_order(verdicts: Sequence["Verdict"]) -> list[_Pair]:
    sources = [Source(Path(one.source), one.source, groups=one.conditions) for one in verdicts]
    names = short_paths([one.source for one in verdicts])
    known = dict(zip(map(id, sources), zip(names, verdicts, strict=True), strict=True))
    return [
        (SeriesEntry(source.name, name, None, "", time), verdict)
        for source, time in dated(sources)
        for name, verdict in [known[id(source)]]
    ]


def _by_level(model: "Model | None") -> list[str]:
    """No name says which class is healthy, but faults add vibration."""
    if model is None:
        return []
    loudness = np.nan_to_num(model.levels.typical).sum(axis=1)
    return [model.classes[at] for at in np.argsort(-loudness, kind="stable")]


def _outcome(verdict: "Verdict") -> str:
    return (
        _ERROR if verdict.error else verdict.label if verdict.known and verdict.label else _UNKNOWN
    )


def _answer(groups: dict[str, list[_Pair]]) -> Iterator[str]:
    total = sum(map(len, groups.values()))
    if total == 1:
        yield _sentence(*next(iter(groups.values()))[0])
        return
    named = {name: own for name, own in groups.items() if name not in (_UNKNOWN, _ERROR)}
    counts = [f"{len(own):,} as {name}" for name, own in named.items()]
    if rest := [*named.values()][COUNTED_CLASSES:]:
        counts[COUNTED_CLASSES:] = [f"{sum(map(len, rest)):,} as other classes"]
    words = {_UNKNOWN: "No trained class fits {}.", _ERROR: "{} could not be diagnosed."}
    opening = [text.format(f"{len(groups[one]):,}") for one, text in words.items() if one in groups]
    found = f"the model names {listing(counts, len(counts))}" if counts else "none has a class"
    yield " ".join([f"Of {total:,} recordings, {found}.", *opening])
    for name in words:
        yield from (_sentence(*pair) for pair in groups.get(name, ())[:TOLD_RECORDINGS])
    for name, own in [*named.items()][:TOLD_CLASSES]:
        yield f"Diagnosed as {name}: {listing(str(entry) for entry, _ in own)}."


def _sentence(entry: SeriesEntry, verdict: "Verdict") -> str:
    if verdict.error:
        return sentence(f"{entry} has no diagnosis: {verdict.error}")
    why = f": {'; '.join(verdict.reasons[:2])}" * bool(verdict.reasons)
    if verdict.known:
        return sentence(f"{entry} is diagnosed as {verdict.label}, by {_votes(verdict)}{why}")
    return sentence(f"{entry} fits no trained class, and needs a look{why}")


def _votes(verdict: "Verdict") -> str:
    votes = verdict.votes
    return f"{votes.get(verdict.label or '', 0):,} of {counted(sum(votes.values()), 'window')}"


def _about(verdicts: Sequence["Verdict"], model: "Model | None") -> str:
    sources = [one.source for one in verdicts]
    several = f"{len(sources):,} recordings in {shared_folder(sources) or 'several folders'}"
    text = f"Input: {several if sources[1:] else sources[0]}."
    if model:
        rate = f" at {model.rate:g} Hz" if model.rate else ""
        text += f" Model: {model.recipe}, reading {', '.join(model.channels)}{rate}."
    notes = Counter(note for one in verdicts for note in one.notes if note.startswith("Resampled"))
    return " ".join([text, *(f"{note}: {counted(n, 'recording')}." for note, n in notes.items())])


def _sections(pairs: list[_Pair], groups: dict[str, list[_Pair]]) -> Iterator[Section]:
    if len(pairs) > 2:
        title = "Verdicts in order"
        caption = "A mark is a recording. Red ones fit no class, and grey ones have no diagnosis."
        if len(groups) > DRAWN_CLASSES:
            caption += f" These are the first {DRAWN_CLASSES} of {len(groups)} kinds of verdict."
        wide, narrow = (_figure(pairs, [*groups], one) for one in (WIDTH_INCHES, NARROW_INCHES))
        yield Chart(title, caption, wide, Chart(title, caption, narrow))
    share = max(3, EXPLAINED_RECORDINGS // len(groups)) if pairs[EXPLAINED_RECORDINGS:] else None
    rows = [
        (str(entry), _verdict_words(one), _votes(one) if one.known else "", _why(one))
        for own in groups.values()
        for entry, one in own[:share]
    ]
    more = f", for the first {share} of each verdict" * (len(rows) < len(pairs))
    yield TextTable(f"Reasons{more}", rows, ("Recording", "Verdict", "Votes", "Why"), True)
    lines = [
        (number, entry.name, entry.moment, _verdict_words(one), "" if one.known else _why(one))
        for number, (entry, one) in enumerate(pairs, 1)
    ]
    yield index_table("Recordings", lines, ("Recording number", "File", "Time", "Verdict", "Why"))
    yield terms_table(*OF_VERDICTS)


def _verdict_words(verdict: "Verdict") -> str:
    outcome = _outcome(verdict)
    return f"unknown (nearest: {verdict.label})" if outcome == _UNKNOWN else outcome.strip()


def _why(verdict: "Verdict") -> str:
    reasons = verdict.error or "; ".join(verdict.reasons)
    return " ".join(map(sentence, filter(None, [reasons, *verdict.notes])))


def _figure(pairs: list[_Pair], outcomes: list[str], width: float) -> Figure:
    own, shown = np.array([_outcome(one) for _, one in pairs]), outcomes[:DRAWN_CLASSES]
    figure = Figure((width, 0.8 + 0.25 * len(shown)))
    axes = figure.subplots()
    for row, outcome in enumerate(shown):
        numbers = np.flatnonzero(own == outcome) + 1
        colour = {_UNKNOWN: "#c62828", _ERROR: "0.5"}.get(outcome, "C0")
        axes.plot(
            numbers,
            [row] * len(numbers),
            "|",
            ms=11,
            mew=2,
            color=colour,
            rasterized=len(own) > 300,
        )
    names = figure_names(outcomes, 22 if width == NARROW_INCHES else 44)
    axes.set_yticks(range(len(shown)), [names[outcome].strip() for outcome in shown])
    axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel="Recording number", ylabel="Verdict")
    axes.xaxis.set_major_locator(MaxNLocator(int(width), integer=True))
    return figure
