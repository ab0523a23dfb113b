"""The page of a bearing analysis: the verdicts, and the envelope spectra that they rest on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from torchentropy.common.wording import MANY, counted, listing
from torchentropy.monitoring.bearing.judging import ENOUGH_TURNS, NAMED, SUSPECT
from torchentropy.monitoring.bearing.orders import FAULTS
from torchentropy.monitoring.bearing.verdict import PARTS, BearingNote, BearingVerdict
from torchentropy.monitoring.inspection.chronology import short_paths
from torchentropy.report.pages.glossary import OF_BEARINGS, terms_table
from torchentropy.report.pages.skeleton import Page
from torchentropy.report.plots.envelope import envelope_figure, found_lines, reference_rpm
from torchentropy.report.plots.style import chart
from torchentropy.report.sections import Chart, Section, TextTable, index_table

#: So many suspects get a sentence at the top, and so many recordings in doubt get a figure.
TOLD_RECORDINGS, DRAWN_RECORDINGS = 3, 10
#: A longer table is folded away.
LISTED_RECORDINGS = 40
#: What may settle each kind of doubt, where its own note does not say.
_CHECKS = {
    BearingNote.WEAK: "Record again for longer, or nearer to the bearing.",
    BearingNote.SEVERAL_FAULTS: "Check the speed and the geometry.",
    BearingNote.LIKE_SHAFT_HARMONIC: "Record with a tachometer, or for longer.",
    BearingNote.LIKE_GEAR: "Compare the lines with the speeds of the other shafts.",
    BearingNote.LIKE_HUM: "Record while the machine coasts: hum stops with the power.",
}
_WITHOUT_FAULT = {
    "suspect": "A fault is suspected in {:,}.",
    "none": "There is no evidence in {:,}.",
    None: "{:,} could not be analysed.",
}

#: A recording's name on the page, and what was found in it.
_Named = tuple[str, BearingVerdict]


def bearing_page(verdicts: Sequence[BearingVerdict], inputs: Sequence[str]) -> Page:
    """Make the page of every verdict, with the spectra of those that most need checking."""
    names = short_paths([verdict.source for verdict in verdicts])
    in_order = [*zip(names, verdicts, strict=True)]
    ranked = sorted(in_order, key=lambda pair: _certainty(pair[1]))
    drawable = [(name, found) for name, found in ranked if found.spectrum is not None]
    drawn, shared = _to_draw(drawable), _shared_limits(verdicts)
    about = f"Input: {listing(inputs, MANY)}. Each recording is analysed at its own rate."
    if len(drawn) < len(drawable):
        about += (
            f" Of {len(drawable):,} spectra, {len(drawn)} are drawn: the most doubtful first, and "
            "the clearest of each fault. To see another, give that file alone."
        )
    charts = [_chart(*pair) for pair in drawn]
    tables = [*_tables(ranked, in_order, shared)]
    sections: list[Section] = [*charts, *tables] if len(names) == 1 else [*tables, *charts]
    thresholds = {"suspect": SUSPECT, "named": NAMED, "turns": ENOUGH_TURNS}
    sections.append(terms_table(OF_BEARINGS, thresholds))
    answer = [*_answer(ranked, in_order)]
    return Page("Bearing analysis", answer, about, sections, [*_cautions(ranked, shared)])


def _certainty(found: BearingVerdict) -> tuple[int, float]:
    """Return the key that sorts verdicts from the most doubtful.

    Suspects come first, then those at a speed in doubt, the names from the weakest, and the rest
    from the nearest to a suspicion.
    """
    score = max(found.scores.values(), default=-1)
    if found.verdict == "suspect":
        return 0, -score
    if found.is_named:
        return 2, score
    return 1 if _doubts(found) else 3, -score


def _doubts(found: BearingVerdict) -> list[str]:
    """Return why a verdict needs checking: a suspect's doubts, or else a shaft at another speed."""
    other_speed = [limit for limit in found.limits if limit.kind == BearingNote.OTHER_SPEED]
    return [*(found.doubts or other_speed)]


def _clearest(ranked: Sequence[_Named]) -> list[_Named]:
    """Return the clearest recording of each fault that is named, the clearest first."""
    clearest: dict[str | None, _Named] = {}
    for name, found in reversed(ranked):
        if found.is_named:
            clearest.setdefault(found.verdict, (name, found))
    return [*clearest.values()]


def _to_draw(ranked: Sequence[_Named]) -> list[_Named]:
    doubtful = ranked[:DRAWN_RECORDINGS]
    return [*doubtful, *(pair for pair in _clearest(ranked) if pair not in doubtful)]


def _shared_limits(verdicts: Sequence[BearingVerdict]) -> list[str]:
    """Return the limits, other than doubts, that every analysed recording has."""
    analysed = [found for found in verdicts if not found.error]
    counts = Counter(
        limit for found in analysed for limit in found.limits if limit not in found.doubts
    )
    return [limit for limit, count in counts.items() if count == len(analysed)]


def _answer(ranked: Sequence[_Named], in_order: Sequence[_Named]) -> Iterator[str]:
    if len(ranked) == 1:
        [(name, found)] = ranked
        yield _sentence(name, found)
        if checks := _checks(found):
            yield " ".join(checks)
    else:
        yield from _summary(ranked, in_order)
    if any(found.is_named for _, found in ranked):
        yield "A score does not say how bad the damage is: the monitor command shows if it grows."
    if any(found.verdict == "none" for _, found in ranked):
        yield "No evidence does not mean healthy: some damage leaves no lines."


def _summary(ranked: Sequence[_Named], in_order: Sequence[_Named]) -> Iterator[str]:
    """Count each verdict, tell each fault's clearest recording, and then the first suspects."""
    counts = Counter(found.verdict for _, found in ranked)
    faults = [fault for fault in FAULTS if counts[fault]]
    total = sum(counts[fault] for fault in faults)
    opening = f"A fault is named in {total or 'none'} of {len(ranked):,} recordings"
    if faults:
        opening += ": " + listing(f"{PARTS[fault]} in {counts[fault]:,}" for fault in faults)
    others = (words.format(counts[key]) for key, words in _WITHOUT_FAULT.items() if counts[key])
    yield " ".join([f"{opening}.", *others])
    for name, found in _clearest(ranked):
        alike = (own for own, other in in_order if other.verdict == found.verdict and own != name)
        text = _sentence(name, found)
        if names := listing(alike):
            text += f" It is also named in {names}."
        yield text
    for name, found in ranked[:TOLD_RECORDINGS]:
        if found.verdict == "suspect":
            yield _sentence(name, found)


def _checks(found: BearingVerdict) -> list[str]:
    kinds = {doubt.kind for doubt in found.doubts}
    return [check for kind, check in _CHECKS.items() if kind in kinds]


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


def _cautions(ranked: Sequence[_Named], shared: Sequence[str]) -> Iterator[str]:
    yield from shared
    limited = [
        (name, limits[0])
        for name, found in ranked
        if (limits := [limit for limit in found.limits if limit not in (*shared, *found.doubts)])
    ]
    if limited:
        (name, first), count = limited[0], counted(len(limited), "recording")
        yield f"The table gives limits of the analysis for {count}. For {name}: {first}"


def _tables(
    ranked: Sequence[_Named], in_order: Sequence[_Named], shared: Sequence[str]
) -> Iterator[TextTable]:
    """List every verdict. If they are many, those to act on stand before the folded list."""
    header = ("Recording", "Verdict", "Outer, inner, ball", "rpm", "Limits and notes")
    title, rows = "Verdicts and scores", [_row(*pair, shared) for pair in in_order]
    if len(rows) <= LISTED_RECORDINGS:
        yield TextTable(title, rows, header, is_wordy=True)
        return
    errors = [(name, found) for name, found in in_order if found.error]
    findings = [(name, found) for name, found in ranked if found.is_named or _doubts(found)]
    # Many errors must not crowd the findings out.
    listed = [*errors[:TOLD_RECORDINGS], *findings[:LISTED_RECORDINGS]]
    if listed:
        heading, total = "Errors, doubts and faults", len(errors) + len(findings)
        if len(listed) < total:
            heading += f", {len(listed)} of {total:,}"
        yield TextTable(heading, [_row(*pair, shared) for pair in listed], header, is_wordy=True)
    numbered = [(number, *row) for number, row in enumerate(rows, 1)]
    yield index_table(title, numbered, ("Number", *header))


def _row(name: str, found: BearingVerdict, shared: Sequence[str]) -> tuple[str, ...]:
    scores = ", ".join(f"{found.scores[fault]:.1f}" for fault in FAULTS) if found.evidence else ""
    own_limits = (limit for limit in found.limits if limit not in shared)
    remarks = found.error or " ".join((*own_limits, *found.notes))
    return name, _verdict_words(found), scores, f"{found.rpm:.0f}" if found.rpm else "", remarks


def _verdict_words(found: BearingVerdict) -> str:
    if found.verdict == "suspect":
        return f"suspect ({found.leading})"
    return found.verdict or "error"


def _chart(name: str, found: BearingVerdict) -> Chart:
    title = f"{name}: {'no evidence' if found.verdict == 'none' else _verdict_words(found)}"
    return chart(title, envelope_caption(found), partial(envelope_figure, found))


def envelope_caption(found: BearingVerdict) -> str:
    """Explain the figure of a verdict that has a spectrum, its doubts first."""
    assert found.band
    low, high = found.band
    whitened = ", whitened" if found.whitened else ""
    scores = ", ".join(f"{PARTS[fault]} {score:.1f}" for fault, score in found.scores.items())
    spectrum = (
        f"The envelope spectrum of {found.channel} from {low:,.0f} to {high:,.0f} Hz{whitened}, "
        f"over {found.turns:.0f} turns. Scores: {scores}."
    )
    return " ".join([*_doubts(found), *_checks(found), spectrum, _marks_words(found)])


def _marks_words(found: BearingVerdict) -> str:
    """Say what the figure marks, and how far the found lines lie from the expected ones."""
    speed = "given" if found.rpm_from in ("given", "fault lines") else "measured"
    text = (
        "Marks show where the geometry puts each part's lines at the "
        f"{speed} {reference_rpm(found):.0f} rpm"
    )
    if (lines := found_lines(found)) is None:
        return f"{text}."
    offset = lines.hz / lines.expected_hz - 1
    side = "higher" if offset > 0 else "lower"
    place = f"{abs(offset):.1%} {side}" if round(offset, 3) else "at the same place"
    return f"{text}, and shading where they were found: {place}."
