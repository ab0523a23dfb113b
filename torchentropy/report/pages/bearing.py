"""The page of a bearing analysis: the verdicts, and the envelope spectra that they rest on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from torchentropy.common.wording import MANY, counted, listing
from torchentropy.monitoring.bearing.judging import ENOUGH_TURNS, NAMED, SUSPECT
from torchentropy.monitoring.bearing.orders import FAULTS
from torchentropy.monitoring.bearing.verdict import PARTS, BearingVerdict
from torchentropy.monitoring.inspection.chronology import short_paths
from torchentropy.report.pages.skeleton import Page, Section
from torchentropy.report.plots.style import NARROW_INCHES, WIDTH_INCHES, Chart, drawing
from torchentropy.report.tables import TextTable, index_table

#: The clearest findings get a sentence at the top, and more of them get a figure.
NAMED_RECORDINGS, DRAWN_RECORDINGS = 3, 8
#: A longer table is folded away.
LISTED_RECORDINGS = 40
# Shapes too, for readers who cannot tell the colours apart.
_MARKS = {"outer": ("#d55e00", "v"), "inner": ("#0072b2", "o"), "ball": ("#009e73", "D")}
_TERMS = [
    (
        "Envelope spectrum",
        "How often the vibration in one band swells. A damaged part strikes at its own rate, which "
        "shows as a comb: lines at that rate and at its multiples.",
    ),
    ("Order", "The impacts in one turn of the shaft, which follow from the bearing's geometry."),
    ("Race", "A ring on which the balls roll. The cage keeps the balls apart."),
    ("Whitened", "With every frequency made equally strong first, which removes steady tones."),
    (
        "Score",
        f"The height of a fault's lines. Noise gives about 1.3, and from {SUSPECT} a fault is "
        f"suspect. A name takes about {NAMED} and a clear lead over the other faults.",
    ),
    ("Suspect", "Lines show, but they are weak or could have another cause. Record again later."),
    (
        "None",
        "No evidence, which does not mean healthy. Spread-out wear, many ball faults and "
        f"recordings of under {ENOUGH_TURNS} turns often show no lines.",
    ),
]

_Named = tuple[str, BearingVerdict]


def write_bearing_page(
    path: Path, verdicts: Sequence[BearingVerdict], inputs: Sequence[str]
) -> None:
    """Write every verdict, and the spectra of the clearest findings."""
    names = short_paths([one.source for one in verdicts])
    in_order = [*zip(names, verdicts, strict=True)]
    ranked = sorted(in_order, key=lambda pair: pair[1].clarity, reverse=True)
    drawable = [(name, one) for name, one in ranked if one.spectrum is not None]
    about = f"Input: {listing(inputs, MANY)}. Each recording is analysed at its own rate."
    if len(drawable) > DRAWN_RECORDINGS:
        about += f" The {DRAWN_RECORDINGS} clearest of {len(drawable):,} spectra are drawn."
    with drawing():
        charts = [_chart(*pair) for pair in drawable[:DRAWN_RECORDINGS]]
        table = _table(in_order)
        sections: list[Section] = [*charts, table] if len(names) == 1 else [table, *charts]
        answer = [*_answer(ranked, in_order)]
        terms, cautions = TextTable("Terms", _TERMS), [*_cautions(ranked)]
        Page("Bearing analysis", answer, about, [*sections, terms], cautions).write(path)


def _table(in_order: Sequence[_Named]) -> TextTable:
    title, rows = "Verdicts and scores", [_row(*pair) for pair in in_order]
    header = ("Recording", "Verdict", "Outer", "Inner", "Ball", "rpm", "Limits and notes")
    if len(rows) <= LISTED_RECORDINGS:
        return TextTable(title, rows, header, is_wordy=True)
    return index_table(title, [(at, *row) for at, row in enumerate(rows, 1)], ("Number", *header))


def _cautions(ranked: Sequence[_Named]) -> Iterator[str]:
    if len(ranked) == 1:
        yield from ranked[0][1].limits
    elif limited := [(name, one.limits[0]) for name, one in ranked if one.limits]:
        (name, first), count = limited[0], counted(len(limited), "recording")
        yield f"The table gives limits of the analysis for {count}. For {name}: {first}"


def _answer(ranked: Sequence[_Named], in_order: Sequence[_Named]) -> Iterator[str]:
    counts = Counter(one.verdict for _, one in ranked)
    if len(ranked) == 1:
        yield _sentence(*ranked[0])
    else:
        named = [f"{PARTS[fault]} in {counts[fault]:,}" for fault in FAULTS if counts[fault]]
        total = sum(counts[fault] for fault in FAULTS)
        opening = f"A fault is named in {total or 'none'} of {len(ranked):,} recordings"
        rest = {
            "suspect": "A fault is suspected in {:,}.",
            "none": "There is no evidence in {:,}.",
            None: "{:,} could not be analysed.",
        }
        others = (words.format(counts[key]) for key, words in rest.items() if counts[key])
        yield " ".join([f"{opening}: {listing(named)}." if named else f"{opening}.", *others])
        for name, one in ranked[:NAMED_RECORDINGS]:
            if one.is_named or one.verdict == "suspect":
                yield _sentence(name, one)
        for fault in (one for one in FAULTS if counts[one] and total > NAMED_RECORDINGS):
            own = (name for name, one in in_order if one.verdict == fault)
            yield f"The {PARTS[fault]} is named in {listing(own)}."
    if counts["none"]:
        yield "No evidence does not mean healthy: some damage leaves no lines."


def _sentence(name: str, one: BearingVerdict) -> str:
    if one.error:
        return f"{name} could not be analysed: {one.error}."
    if one.verdict == "none" or one.leading is None:
        return f"{name} shows no evidence of a bearing fault."
    found = one.evidence[one.leading]
    part = "a ball" if one.leading == "ball" else f"the {PARTS[one.leading]}"
    part += " or the cage" * (found.sign == "cage lines")
    return (
        f"{name} {'shows' if one.is_named else 'may show'} damage to {part}: {found.channel} has "
        f"{found.sign} every {found.hz:.1f} Hz, with the shaft at {one.rpm:.0f} rpm."
    )


def _row(name: str, one: BearingVerdict) -> tuple[str, ...]:
    scores = (f"{one.scores[fault]:.1f}" if one.evidence else "" for fault in FAULTS)
    verdict = f"suspect ({one.leading})" if one.verdict == "suspect" else one.verdict or "error"
    remarks = one.error or " ".join((*one.limits, *one.notes))
    return name, verdict, *scores, f"{one.rpm:.0f}" if one.rpm else "", remarks


def _chart(name: str, one: BearingVerdict) -> Chart:
    assert one.band
    title = f"{name}: {'no evidence' if one.verdict == 'none' else one.verdict}"
    scores = ", ".join(f"{PARTS[fault]} {score:.1f}" for fault, score in one.scores.items())
    caption = (
        f"The envelope spectrum of {one.channel} from {one.band[0]:,.0f} to {one.band[1]:,.0f} Hz"
        f"{', whitened' if one.whitened else ''}, over {one.turns:.0f} turns at {one.rpm:.0f} rpm. "
        f"Scores: {scores}. A fault's lines stand under its marks."
    )
    narrow = Chart(title, caption, _spectrum(one, NARROW_INCHES))
    return Chart(title, caption, _spectrum(one, WIDTH_INCHES), narrow)


def _spectrum(one: BearingVerdict, width: float) -> Figure:
    assert one.spectrum is not None
    assert one.rpm
    (hertz, decibels), shaft = one.spectrum, one.rpm / 60
    figure = Figure((width, 3.1))
    axes = figure.subplots()
    axes.plot(hertz, decibels, color="#333a42", linewidth=0.6, zorder=3)
    top = max(20, 1.05 * float(decibels.max()))
    for row, (fault, found) in enumerate(one.evidence.items()):
        (colour, marker), height = _MARKS[fault], top * (1.19 - 0.07 * row)
        is_found = fault == one.leading and one.verdict != "none"
        spacing = found.hz if is_found else found.order * shaft
        lines = spacing * np.arange(1, 1 + (len(found.harmonics) if is_found else 5))
        part = "cage" if is_found and found.sign == "cage lines" else fault
        label = f"{part} {spacing:.1f} Hz"
        axes.plot(lines, [height] * len(lines), marker, color=colour, markersize=5, label=label)
        style = {"linewidth": 4, "alpha": 0.3} if is_found else {"linewidth": 0.6, "alpha": 0.5}
        axes.vlines(lines, 0, height, color=colour, **style)  # type: ignore[arg-type]
    axes.set(xlim=(0, hertz[-1]), ylim=(0, 1.25 * top))
    axes.set(xlabel="Frequency (Hz)", ylabel="Above the noise floor (dB)")
    orders = axes.twiny()
    orders.set_xlim(0, hertz[-1] / shaft)
    orders.spines["top"].set_visible(True)
    orders.set_xlabel("Order (multiples of the shaft's speed)")
    figure.legend(
        loc="outside lower center", ncols=3, frameon=False, columnspacing=0.6, handletextpad=0
    )
    return figure
