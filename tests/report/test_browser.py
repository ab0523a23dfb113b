"""Every kind of page in a real browser, on a desk and on a phone, with awkward names."""

import shutil
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import torchentropy as te
from tests.diagnosis.rig import samples, save
from tests.monitoring.plant import Logger
from torchentropy.cli import main
from torchentropy.report import publish, publish_fleet, publish_verdicts

pytestmark = pytest.mark.slow

KINDS = ("run", "classes", "evaluation", "model", "verdicts", "fleet", "bearing", "comparison")
LONG = "Pump_station_NORTH_drive_end_bearing_{}_at_full_load_and_speed_after_the_overhaul"
CLASSES = 22
SMALLEST_TEXT = 10  # Pixels.
SMALLEST_PRINT = 7  # Points.
FEWEST_LETTERS = 16

OVERFLOWING = """() => [...document.querySelectorAll("body, body *")]
    .filter(item => item.checkVisibility())
    .filter(item => item.getBoundingClientRect().right > innerWidth
        || (item.clientWidth && item.scrollWidth > item.clientWidth + 1))
    .map(item => item.outerHTML.slice(0, 100))"""
NUMBER_CORNERS = """() => [...document.querySelectorAll(".numeric")].map(table =>
    [...table.rows].map(row => [...row.cells].slice(1).map(cell => cell.getBoundingClientRect())
        .map(box => [box.right, box.y]))
)"""
BROKEN_NUMBERS = """() => [...document.querySelectorAll(".numeric td:not(:first-child)")]
    .filter(cell => {
        const number = new Range();
        number.selectNode(cell.firstChild);
        return new Set([...number.getClientRects()].map(box => box.y)).size > 1;
    }).map(cell => cell.textContent)"""
# An image hides its text, so each is put into the page itself, as wide as it was.
FIGURE_TEXTS = """() => [...document.images].filter(item => item.checkVisibility()).map(image => {
    const bytes = Uint8Array.from(atob(image.currentSrc.split(",")[1]), item => item.charCodeAt(0));
    const source = new TextDecoder().decode(bytes), {width, height} = image.getBoundingClientRect();
    const svg = new DOMParser().parseFromString(source, "image/svg+xml").documentElement;
    Object.assign(svg.style, {width: `${width}px`, height: `${height}px`, display: "block"});
    image.replaceWith(svg);
    const {x, y} = svg.getBoundingClientRect();
    return [width, height, [...svg.querySelectorAll("text")].map(text => {
        const box = text.getBoundingClientRect();
        return {
            text: text.textContent,
            size: parseFloat(getComputedStyle(text).fontSize) * width / svg.viewBox.baseVal.width,
            box: [box.left - x, box.top - y, box.right - x, box.bottom - y],
        };
    })];
})"""
# The pixels across an A4 and a Letter sheet, inside the page's margins.
SHEETS = {"A4": 703, "Letter": 725}
# The width in letters of each cell that has a sentence.
SENTENCE_WIDTHS = """() => [...document.querySelectorAll("td")]
    .filter(cell => cell.checkVisibility() && cell.textContent.split(" ").length > 5)
    .map(cell => cell.clientWidth / parseFloat(getComputedStyle(cell).fontSize) * 2)"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if not (path := next(found, None)):
        pytest.skip("there is no Chromium or Chrome on the PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=path, args=["--disable-background-networking"]
        )
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def pages(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    page = {kind: folder / f"{kind}.html" for kind in KINDS}
    for number in range(2 * CLASSES):
        x = samples(["inner", "outer", "normal"][number // 2 % 3], number, 4)
        name = LONG.format(f"state{number // 2}")
        save(folder / "classes" / name / f"{LONG.format(number)}.csv", {LONG.format("x"): x})
    table = te.compute_features(folder / "classes", rate=12_000)
    model = te.train(table)
    publish(table, report=page["classes"])
    publish(table, model=model, report=page["model"])
    evaluation = te.evaluate(table)
    folds = {LONG.format(name): share for name, share in evaluation.folds.items()}
    large = replace(evaluation, confusion=evaluation.confusion * 30_001, folds=folds, baseline=None)
    publish(table, large, report=page["evaluation"])
    presets = {LONG.format(name): name for name in ("mhde", "mde")}
    te.compare(folder / "classes", presets, snr=[None, 0], rate=12_000).publish(
        report=page["comparison"]
    )

    pump = Logger(folder / LONG.format("pump"), name=LONG.format("{time:%Y-%m-%d_%H%M}"))
    pump.add(10), pump.write(np.zeros(12_000)), pump.add(4)
    *_, last = pump.add(3, severity=4)
    pump.add()[0].write_bytes(b"RIFF and no more")
    publish(te.compute_features(pump.folder, "imvmaape"), report=page["run"])
    bearing = {"rpm": 1772, "geometry": (9, 7.94, 39.04), "signal_unit": "g"}
    fleet = te.monitor(pump.folder, folder / "monitoring", 8, **bearing)
    publish_fleet(fleet, report=page["fleet"])
    publish_verdicts(te.diagnose(model, [folder / "classes", pump.folder]), page["verdicts"], model)
    options = ["--rpm", "1797", "--geometry", "9,7.94,39.04", "--report", str(page["bearing"])]
    assert main(["bearing", str(last), *options]) == 0
    return page


@pytest.mark.parametrize("width", [1280, 768, 390])
@pytest.mark.parametrize("kind", KINDS)
def test_nothing_overflows_is_cut_off_or_is_fetched(browser, pages, kind, width):
    requests = []
    with browser.new_context(viewport={"width": width, "height": 800}, offline=True) as context:
        tab = context.new_page()
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(pages[kind].as_uri())
        tab.evaluate("document.querySelectorAll('details').forEach(item => item.open = true)")
        assert tab.evaluate(OVERFLOWING) == []
        assert min(tab.evaluate(SENTENCE_WIDTHS), default=99) >= FEWEST_LETTERS
        assert tab.evaluate(BROKEN_NUMBERS) == []
        figures = tab.evaluate(FIGURE_TEXTS)
    assert [url for url in requests if not url.startswith("data:")] == [pages[kind].as_uri()]
    assert figures
    for right, bottom, texts in figures:
        assert texts
        for text in texts:
            assert text["size"] >= SMALLEST_TEXT, text
            assert np.less_equal(
                [-1, -1, *text["box"][2:]], [*text["box"][:2], right + 1, bottom + 1]
            ).all(), text
        for text, other in combinations(texts, 2):
            shared = np.minimum(text["box"][2:], other["box"][2:]) - np.maximum(
                text["box"][:2], other["box"][:2]
            )
            assert shared[0] <= 0 or shared[1] < 3, (text, other)


def test_a_comparisons_columns_line_up_on_a_phone(browser, pages):
    with browser.new_context(viewport={"width": 390, "height": 800}, offline=True) as context:
        tab = context.new_page()
        tab.goto(pages["comparison"].as_uri())
        accuracies, scores = map(np.array, tab.evaluate(NUMBER_CORNERS))
    for header, *rows in (accuracies, scores):
        assert rows
        for corners in rows:
            assert corners[:, 0] == pytest.approx(header[:, 0], abs=1)
    assert np.ptp(accuracies[..., 1], axis=1).max() < 1


@pytest.mark.parametrize("sheet", SHEETS)
@pytest.mark.parametrize("kind", KINDS)
def test_print_is_legible(browser, pages, kind, sheet):
    with browser.new_context(viewport={"width": SHEETS[sheet], "height": 1000}) as context:
        tab = context.new_page()
        tab.emulate_media(media="print")
        tab.goto(pages[kind].as_uri())
        assert tab.evaluate(OVERFLOWING) == []
        assert min(tab.evaluate(SENTENCE_WIDTHS), default=99) >= FEWEST_LETTERS
        figures = tab.evaluate(FIGURE_TEXTS)
    assert min(0.75 * text["size"] for *_, texts in figures for text in texts) >= SMALLEST_PRINT
