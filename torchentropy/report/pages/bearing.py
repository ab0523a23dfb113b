"""The page of a bearing analysis: the verdicts, and the envelope spectra that they rest on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from torchentropy.common.wording import MANY, counted, listing
from torchentropy.monitoring.bearing.judging import ENOUGH_TURNS, NAMED, SUSPECT
from torchentropy.monitoring.bearing.orders import FAULTS
from torchentropy.monitoring.bearing.verdict import PARTS, BearingVerdict
from torchentropy.monitoring.inspection.chronology import short_paths
from torchentropy.report.pages.glossary import OF_BEARINGS, terms_table
from torchentropy.report.pages.skeleton import Page
from torchentropy.report.plots.envelope import envelope_figure
from torchentropy.report.plots.style import chart
from torchentropy.report.sections import Chart, Section, TextTable, index_table

#: The clearest findings get a sentence at the top, and more of them get a figure.
NAMED_RECORDINGS, DRAWN_RECORDINGS = 3, 8
#: A longer table is folded away.
LISTED_RECORDINGS = 40
_WITHOUT_FAULT = {
    "suspect": "A fault is suspected in {:,}.",
    "none": "There is no evidence in {:,}.",
    None: "{:,} could not be analysed.",
}

#: A recording's name on the page, and what was found in it.
_Named = tuple[str, BearingVerdict]


def bearing_page(verdicts: Sequence[BearingVerdict], inputs: Sequence[str]) -> Page:
    """Make the page of every verdict, with the spectra of the clearest findings."""
    names = short_paths([verdict.source for verdict in verdicts])
    in_order = [*zip(names, verdicts, strict=True)]
    ranked = sorted(in_order, key=lambda pair: pair[1].clarity, reverse=True)
    drawable = [(name, found) for name, found in ranked if found.spectrum is not None]
    about = f"Input: {listing(inputs, MANY)}. Each recording is analysed at its own rate."
    if len(drawable) > DRAWN_RECORDINGS:
        about += f" The {DRAWN_RECORDINGS} clearest of {len(drawable):,} spectra are drawn."
    charts = [_chart(*pair) for pair in drawable[:DRAWN_RECORDINGS]]
    table = _table(in_order)
    sections: list[Section] = [*charts, table] if len(names) == 1 else [table, *charts]
    thresholds = {"suspect": SUSPECT, "named": NAMED, "turns": ENOUGH_TURNS}
    sections.append(terms_table(OF_BEARINGS, thresholds))
    answer = [*_answer(ranked, in_order)]
    return Page("Bearing analysis", answer, about, sections, [*_cautions(ranked)])


def _answer(ranked: Sequence[_Named], in_order: Sequence[_Named]) -> Iterator[str]:
    if len(ranked) == 1:
        yield _sentence(*ranked[0])
    else:
        yield from _summary(ranked, in_order)
    if any(found.verdict == "none" for _, found in ranked):
        yield "No evidence does not mean healthy: some damage leaves no lines."


def _summary(ranked: Sequence[_Named], in_order: Sequence[_Named]) -> Iterator[str]:
    """Count each verdict, tell the clearest findings, and list each fault's recordings."""
    counts = Counter(found.verdict for _, found in ranked)
    faults = [fault for fault in FAULTS if counts[fault]]
    total = sum(counts[fault] for fault in faults)
    opening = f"A fault is named in {total or 'none'} of {len(ranked):,} recordings"
    if faults:
        opening += ": " + listing(f"{PARTS[fault]} in {counts[fault]:,}" for fault in faults)
    others = (words.format(counts[key]) for key, words in _WITHOUT_FAULT.items() if counts[key])
    yield " ".join([f"{opening}.", *others])
    for name, found in ranked[:NAMED_RECORDINGS]:
        if found.is_named or found.verdict == "suspect":
            yield _sentence(name, found)
    if total > NAMED_RECORDINGS:
        for fault in faults:
            names = (name for name, found in in_order if found.verdict == fault)
            yield f"The {PARTS[fault]} is named in {listing(names)}."


def _sentence(name: str, found: BearingVerdict) -> str:
    if found.error:
        return f"{name} could not be analysed: {found.error}."
    if found.verdict == "none" or found.leading is None:
        return f"{name} shows no evidence of a bearing fault."
    evidence = found.evidence[found.leading]
    part = "a ball" if found.leading == "ball" else f"the {PARTS[found.leading]}"
    if evidence.sign == "cage lines":
        part += " or the cage"
    verb = "shows" if found.is_named else "may show"
    speed = f"{found.rpm:.0f} rpm"
    if found.rpm_range:
        speed += f" on average ({found.rpm_range[0]:.0f} to {found.rpm_range[1]:.0f})"
    finding = (
        f"{name} {verb} damage to {part}: {evidence.channel} has {evidence.sign} every "
        f"{evidence.hz:.1f} Hz, with the shaft at {speed}."
    )
    return " ".join([finding, *found.doubts])


def _cautions(ranked: Sequence[_Named]) -> Iterator[str]:
    if len(ranked) == 1:
        [(_, found)] = ranked
        yield from (limit for limit in found.limits if limit not in found.doubts)
    elif limited := [(name, found.limits[0]) for name, found in ranked if found.limits]:
        (name, first), count = limited[0], counted(len(limited), "recording")
        yield f"The table gives limits of the analysis for {count}. For {name}: {first}"


def _table(in_order: Sequence[_Named]) -> TextTable:
    title, rows = "Verdicts and scores", [_row(*pair) for pair in in_order]
    header = ("Recording", "Verdict", "Outer", "Inner", "Ball", "rpm", "Limits and notes")
    if len(rows) <= LISTED_RECORDINGS:
        return TextTable(title, rows, header, is_wordy=True)
    numbered = [(number, *row) for number, row in enumerate(rows, 1)]
    return index_table(title, numbered, ("Number", *header))


def _row(name: str, found: BearingVerdict) -> tuple[str, ...]:
    scores = (f"{found.scores[fault]:.1f}" if found.evidence else "" for fault in FAULTS)
    verdict = found.verdict or "error"
    if verdict == "suspect":
        verdict += f" ({found.leading})"
    remarks = found.error or " ".join((*found.limits, *found.notes))
    return name, verdict, *scores, f"{found.rpm:.0f}" if found.rpm else "", remarks


def _chart(name: str, found: BearingVerdict) -> Chart:
    assert found.band
    low, high = found.band
    title = f"{name}: {'no evidence' if found.verdict == 'none' else found.verdict}"
    whitened = ", whitened" if found.whitened else ""
    scores = ", ".join(f"{PARTS[fault]} {score:.1f}" for fault, score in found.scores.items())
    caption = (
        f"The envelope spectrum of {found.channel} from {low:,.0f} to {high:,.0f} Hz{whitened}, "
        f"over {found.turns:.0f} turns at {found.rpm:.0f} rpm. Scores: {scores}. A fault's lines "
        "stand under its marks."
    )
    return chart(title, " ".join([caption, *found.doubts]), partial(envelope_figure, found))
