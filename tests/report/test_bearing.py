"""Which spectra the page of a bearing analysis draws, and what it marks in them."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import torchentropy as te
from tests.report.pages import opening, read_page
from torchentropy.common.notes import Note
from torchentropy.monitoring.bearing.verdict import BearingNote, BearingVerdict
from torchentropy.report.pages import bearing
from torchentropy.report.plots.envelope import envelope_figure
from torchentropy.report.plots.style import NARROW_INCHES, WIDTH_INCHES, drawing
from torchentropy.report.publishing import publish_bearings

RATE, RPM, ORDERS = 12_000, 1800, (3.585, 5.415, 4.714)
EXPECTED_HZ = 3.585 * 30


def lagging(folder, tone):
    """The verdict on an outer race that strikes 2% less often than its geometry says."""
    random = np.random.default_rng(0)
    x = random.standard_normal(3 * RATE) + tone * np.sin(
        2 * np.pi * 30 * np.arange(3 * RATE) / RATE
    )
    strikes = np.arange(0.01, 2.99, 1 / (0.98 * EXPECTED_HZ))
    x[(RATE * strikes + random.normal(0, 1, len(strikes))).astype(int)] += 12
    np.save(folder / "pump.npy", x)
    [found] = te.analyse_bearing(folder / "pump.npy", rpm=RPM, orders=ORDERS, rate=RATE)
    return found


@pytest.mark.slow
@pytest.mark.parametrize(("tone", "origin"), [(1, "shaft lines"), (0, "fault lines")])
def test_lines_are_marked_where_expected_and_where_found(tmp_path, tone, origin):
    found = lagging(tmp_path, tone)
    assert (found.verdict, found.rpm_from) == ("outer", origin)
    publish_bearings([found], tmp_path / "page.html", ["pump.npy"])
    page = read_page(tmp_path / "page.html")
    assert "2.0% lower" in " ".join(page.texts)
    for texts in page.figures:
        legend = dict(re.findall(r"(outer, expected|found) ([\d.]+) Hz", "\n".join(texts)))
        assert float(legend["outer, expected"]) == pytest.approx(EXPECTED_HZ, abs=0.15)
        assert float(legend["found"]) == pytest.approx(0.98 * EXPECTED_HZ, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("width", [WIDTH_INCHES, NARROW_INCHES])
def test_marks_and_orders_stand_at_their_frequencies_inside_the_figure(tmp_path, width):
    with drawing():
        figure = envelope_figure(lagging(tmp_path, 1), width)
        figure.draw_without_rendering()
        assert all(
            figure.bbox_inches.contains(*point) for point in figure.get_tightbbox().corners()
        )
        whole, close = figure.axes
        boxes = [part.get_tightbbox() for part in (whole, close, *figure.legends)]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    for marks, order in zip(whole.lines[1:], ORDERS, strict=True):
        assert marks.get_xdata() == pytest.approx(30 * order * np.arange(1, 6), rel=1e-3)
    orders = [float(label.get_text()) for label in whole.get_xticklabels(minor=True)[1:]]
    assert len(orders) >= 3
    assert whole.get_xticks(minor=True)[1:] == pytest.approx(np.multiply(orders, 30), rel=1e-3)


@pytest.mark.slow
def test_the_doubtful_are_drawn_first_and_listed_in_the_open(tmp_path, monkeypatch):
    monkeypatch.setattr(bearing, "DRAWN_RECORDINGS", 3)
    found, weak = lagging(tmp_path, 1), Note(BearingNote.WEAK, "They are weak.")

    def like(name, verdict, score, **changes):
        scores = found.scores | {"outer": score}
        return replace(found, source=name, verdict=verdict, scores=scores, **changes)

    verdicts = [like(f"clear{number}", "outer", 5 + number / 100) for number in range(45)]
    verdicts += [like("quiet", "none", 2.3), like("faint", "outer", 3.4)]
    verdicts.append(like("doubtful", "suspect", 3, doubts=(weak,), limits=(weak,)))
    elsewhere = Note(BearingNote.OTHER_SPEED, "It turns at 900 rpm.")
    verdicts += [like("slow", "none", 1.2, limits=(elsewhere,)), BearingVerdict("torn", error="no")]
    publish_bearings(verdicts, tmp_path / "page.html", ["many"])
    html = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.findall(r"<h2>(\w+): ", html) == ["doubtful", "slow", "faint", "clear44"]
    assert re.findall(r"<tr><td[^>]*>(\w+)<", html)[:4] == ["torn", "doubtful", "slow", "faint"]
    assert re.search(r"<h2>slow: .*\s*<p>It turns at 900 rpm", html)
    assert "doubtful may show damage" in opening(tmp_path / "page.html")
    assert "They are weak. Record again" in html
