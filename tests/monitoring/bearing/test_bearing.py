import json
import tracemalloc

import numpy as np
import pytest
import torch
from scipy import io, signal

import torchentropy as te
from tests.monitoring.bearing import oracle
from torchentropy import cli
from torchentropy.data import find_sources
from torchentropy.data.datasets import cwru
from torchentropy.data.simulate import simulate_bearing
from torchentropy.monitoring.bearing import envelope, passages
from torchentropy.monitoring.bearing.orders import fault_orders
from torchentropy.monitoring.bearing.stated import at_the_bearing, stated_orders, stated_rpm
from torchentropy.monitoring.bearing.verdict import BearingNote

RATE, RPM, GEOMETRY = 12_800, 1500, (9, 7.94, 39.04)
ORDERS = {"outer": 3.5848, "inner": 5.4152, "ball": 4.7135}
CAGE = 0.3983
OPTIONS = ["--rpm", str(RPM), "--geometry", "9,7.94,39.04", "--rate", str(RATE)]


def noise(seconds=3.0, seed=0):
    return np.random.default_rng(seed).standard_normal(round(seconds * RATE))


def impacts(order, seconds=3.0, modulation=0.0, jitter=0.01, size=6, seed=1):
    """A resonance that is struck `order` times a turn, harder once in 1/`modulation` turns."""
    turns = np.arange(0, seconds * RPM / 60, 1 / order)
    turns += np.random.default_rng(seed).normal(0, jitter / order, len(turns))
    train = np.zeros(round(seconds * RATE))
    at = (turns * 60 / RPM * RATE).astype(int).clip(0, len(train) - 1)
    train[at] = size * (1 + 0.7 * np.cos(2 * np.pi * modulation * turns)) / 1.7
    return signal.lfilter([1], [1, -1.8 * np.cos(2 * np.pi * 3500 / RATE), 0.81], train)


def shaft(seconds=3.0):
    phase = 2 * np.pi * RPM / 60 * np.arange(round(seconds * RATE)) / RATE
    return sum(np.sin(k * phase + k) / k for k in range(1, 9))


def faulty(fault, seconds=3.0):
    modulation = {"outer": 0, "inner": 1, "ball": CAGE}[fault]
    return noise(seconds) + shaft(seconds) + impacts(ORDERS[fault], seconds, modulation, size=9)


def limits(verdict):
    return {limit.kind: limit.facts for limit in verdict.limits}


@pytest.fixture
def analyse(tmp_path):
    def run(x, **options):
        np.save(tmp_path / "x.npy", x)
        given = {"rpm": RPM, "geometry": GEOMETRY, "rate": RATE} | options
        [verdict] = te.analyse_bearing(tmp_path / "x.npy", **given)
        return verdict

    return run


def test_orders_are_those_that_the_makers_publish():
    drive_end, ims = fault_orders((9, 0.3126, 1.537)), fault_orders((16, 0.331, 2.815, 15.17))
    assert vars(drive_end) == pytest.approx(ORDERS, abs=2e-4)
    assert drive_end.cage == pytest.approx(CAGE, abs=1e-4)
    assert ims.outer * 2000 / 60 == pytest.approx(236.4, abs=0.1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"geometry": (9, 39.04, 7.94)}, "under the pitch"),
        ({"geometry": (9.5, 7.94, 39.04)}, "whole number"),
        ({"geometry": (20, 7.94, 39.04)}, "do not fit"),
        ({"geometry": (9, 0.3126, 39.04)}, "one unit"),
        ({"geometry": (9, 7.94, 39.04, 120)}, "angle"),
        ({"geometry": (9, 7.94)}, "BALLS,"),
        ({"geometry": (9, np.nan, 39)}, "as numbers"),
        ({"geometry": None, "orders": (5.4, 3.6, 4.7)}, "cannot exceed"),
        ({"geometry": None, "orders": (107, 162, 141)}, "not in Hz"),
        ({"orders": (3.6, 5.4, 4.7)}, "not both"),
        ({"geometry": None}, "geometry.*orders"),
        ({"rpm": 0}, "above 0"),
        ({"rpm": None}, "stated.*rpm"),
    ],
)
def test_what_cannot_be_is_refused(analyse, options, cause):
    with pytest.raises(ValueError, match=cause):
        analyse(noise(0.1), **options)


@pytest.mark.parametrize(("whiten", "rpm"), [(True, RPM), (False, RPM), (True, 600)])
def test_spectra_equal_scipys(whiten, rpm):
    x = faulty("inner") - faulty("inner").mean()
    plan = envelope.BandPlan(len(x), RATE, rpm, fault_orders(GEOMETRY))
    spectrum = torch.fft.rfft(torch.tensor(x[None], dtype=torch.float32))
    ours = envelope.envelope_spectra(spectrum, plan, whiten)[0].numpy()
    plain = oracle.envelope_spectra(x, plan.turns, ORDERS["inner"], plan.bins, whiten)
    assert ours.shape == plain.shape == (len(plan.bands), plan.bins)
    # The last lines are cut off before the window is applied, and no harmonic lies there.
    used = slice(0, int(0.9 * plan.bins))
    np.testing.assert_allclose(np.log1p(ours[:, used]), np.log1p(plain[:, used]), atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("error", [-0.03, 0, 0.03])
@pytest.mark.parametrize("fault", ORDERS)
def test_a_fault_is_named_at_a_wrong_speed_with_scipys_scores(analyse, fault, error):
    x, given = faulty(fault), RPM * (1 + error)
    found = analyse(x, rpm=given)
    assert (found.verdict, found.rpm_from, found.limits) == (fault, "shaft lines", ())
    assert found.rpm == pytest.approx(RPM, rel=2e-4)
    assert found.band[0] < 3500 < found.band[1]
    assert found.evidence[fault].hz == pytest.approx(ORDERS[fault] * RPM / 60, rel=2e-3)
    scores = oracle.analyse(x, RATE, given, ORDERS, found.whitened, true_rpm=RPM)
    for name, score in scores.items():
        if found.evidence[name].sign == "lines":
            assert found.scores[name] == pytest.approx(score, abs=0.03)


def test_without_shaft_lines_the_fault_gives_the_speed(analyse):
    found = analyse(noise() + impacts(ORDERS["outer"]), rpm=1.03 * RPM)
    assert (found.verdict, found.rpm_from) == ("outer", "fault lines")
    assert found.rpm == pytest.approx(RPM, rel=2e-3)


def test_a_ball_that_strikes_once_in_a_turn_of_the_cage_is_named(analyse):
    t = np.arange(8 * RATE) / RATE * RPM / 60
    bursts = 1.5 * noise(8, seed=2) * np.exp(3 * (np.cos(2 * np.pi * CAGE * t) - 1))
    found = analyse(noise(8) + shaft(8) + bursts)
    assert (found.verdict, found.evidence["ball"].sign) == ("ball", "cage lines")


@pytest.mark.parametrize("seconds", [0.3, 0.5, 1, 4])
def test_noise_shows_nothing(analyse, seconds):
    for seed in range(5):
        assert analyse(noise(seconds, seed) + seed % 2 * shaft(seconds)).verdict == "none"


@pytest.mark.parametrize(
    "gear", [1, 0.2, CAGE, ORDERS["outer"] / 7, ORDERS["inner"] / 4, ORDERS["ball"] / 2]
)
def test_a_gearbox_with_a_damaged_tooth_gets_no_name(analyse, gear):
    phase = 2 * np.pi * RPM / 60 * np.arange(4 * RATE) / RATE
    mesh = sum(3 / k * (1 + 0.4 * np.cos(phase)) * np.sin(32 * k * phase) for k in (1, 2, 3))
    tooth = impacts(gear, 4, jitter=0, size=25)
    assert analyse(noise(4) + shaft(4) + mesh + tooth, rpm=1.01 * RPM).verdict in (
        "none",
        "suspect",
    )


def test_hum_is_not_named(analyse):
    found = analyse(noise() + impacts(100 / 25, jitter=0), rpm=60 * 100 / ORDERS["outer"])
    assert found.verdict == "suspect"
    assert limits(found)[BearingNote.LIKE_HUM] == {"fault": "outer", "hz": 100}


@pytest.mark.parametrize("seconds", [0.01, 0.1, 0.3])
def test_a_short_recording_says_so(analyse, seconds):
    found = analyse(faulty("outer", seconds))
    assert found.verdict in ("none", "suspect")
    assert not limits(found)[BearingNote.SHORT]["can_name"]
    assert found.limits[0] in str(found)


def test_the_other_limits_are_stated(analyse):
    assert limits(analyse(noise(0.3), rate=800))[BearingNote.LOW_RATE]["rate"] == 800
    assert limits(analyse(noise(0.3), rate=100))[BearingNote.LOW_RATE]["rate"] == 100
    near = analyse(noise(), geometry=None, orders=(3.02, 4.98, 3.8)).limits
    harmonics = [
        note.facts["harmonic"] for note in near if note.kind == BearingNote.NEAR_SHAFT_HARMONIC
    ]
    assert harmonics == [3, 5]
    assert BearingNote.SPIN_FOR_BALL in limits(
        analyse(noise(), geometry=None, orders=(3.585, 5.415, 2.357))
    )
    assert "does not mean healthy" in str(analyse(noise()))


@pytest.mark.parametrize(("gain", "offset"), [(1e-20, 0), (1e20, 0), (1, 1e9)])
def test_units_and_offsets_do_not_matter(analyse, gain, offset):
    x = faulty("outer")
    assert analyse(gain * x + offset).scores == pytest.approx(analyse(x).scores, abs=0.02)


def test_faulty_sensors_are_named_and_left_out(analyse):
    x = np.stack([np.zeros(3 * RATE), noise(), faulty("inner")])
    x[2, 5000:5100] = np.nan
    found = analyse(x)
    assert (found.verdict, found.channel) == ("inner", "ch2")
    assert [note.facts for note in found.notes if note.kind == BearingNote.FLAGGED] == [
        {"flag": "dead", "channel": "ch0", "share": 1, "is_kept": False},
        {
            "flag": "gap",
            "channel": "ch2",
            "share": pytest.approx(0.05, abs=0.005),
            "is_kept": False,
        },
    ]
    assert all(note in str(found) for note in found.notes)
    dead = analyse(x, channels=[0])
    assert dead.verdict is None
    assert "dead sensor" in dead.error


def test_a_long_recording_is_read_in_passages_and_a_late_fault_is_kept(analyse, monkeypatch):
    monkeypatch.setattr(passages, "PASSAGE_TURNS", 50)
    found = analyse(np.concatenate([noise(8) + shaft(8), faulty("outer", 2)]))
    assert (found.verdict, found.seconds) == ("outer", (8, 10))
    assert found.notes[0].facts == {"count": 5, "verdicts": {"none": 4, "outer": 1}}


def test_cutting_passages_holds_little_and_loses_nothing():
    tracemalloc.start()
    pieces = (np.full((1, 3000), n, np.float32) for n in range(1000))
    totals = [(cut.size, cut.sum(dtype=float)) for cut in passages._cut(pieces, 10_000)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.sum(totals, 0).tolist() == [3_000_000, 3000 * sum(range(1000))]
    assert peak < 500_000


def test_a_batch_gives_what_each_recording_gives_alone(tmp_path):
    signals = [faulty("outer"), np.stack([noise(), faulty("inner")]), noise(), faulty("ball", 2)]
    for number, x in enumerate(signals):
        np.save(tmp_path / f"{number}.npy", x)
    given = {"rpm": RPM, "geometry": GEOMETRY, "rate": RATE}
    together = te.analyse_bearing(tmp_path, **given)
    assert [found.verdict for found in together] == ["outer", "inner", "none", "ball"]
    for found in together:
        [alone] = te.analyse_bearing(found.source, **given)
        assert found.scores == pytest.approx(alone.scores, abs=0.011)


def manifest(folder, titles, cells):
    np.save(folder / "x.npy", noise(0.1))
    (folder / "list.csv").write_text(f"path,{titles}\nx.npy,{cells}\n")
    return find_sources(folder / "list.csv")[0]


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        ("RPM", "1500"),
        ("RPM", "1.50E+03"),
        ("Speed (rpm)", "1500.0"),
        ("shaft_speed_hz", "25"),
        ("Speed [Hz]", '"25,0"'),
        ("speed", "25 Hz"),
        ("speed", "1500 1/min"),
        ("speed,rpm", "high,1500"),
        ("speed,rpm", "2,1500"),
    ],
)
def test_a_manifest_gives_the_speed(tmp_path, titles, cells):
    assert stated_rpm(manifest(tmp_path, titles, cells)) == 1500


@pytest.mark.parametrize(
    ("titles", "cells", "cause"),
    [
        ("speed", "1500", "in rpm or in Hz"),
        ("rpm,speed (Hz)", "1500,30", "differ"),
        ("rpm", '"1,500"', "thousands"),
        ("rpm", "fast", "number"),
    ],
)
def test_an_ambiguous_speed_is_refused(tmp_path, titles, cells, cause):
    with pytest.raises(ValueError, match=cause):
        stated_rpm(manifest(tmp_path, titles, cells))


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        ("geometry", '"9,7.94,39.04"'),
        ("Geometry", '"9; 7,94; 39,04"'),
        ("orders", "3.5848 5.4152 4.7135"),
        ("Balls,Ball diameter (mm),pitch_diameter_mm,Contact angle", "9,7.94,39.04,0"),
    ],
)
def test_a_manifest_gives_the_bearing(tmp_path, titles, cells):
    assert vars(stated_orders(manifest(tmp_path, titles, cells))) == pytest.approx(ORDERS, abs=1e-3)


def test_data_sets_give_their_speeds_and_bearings(tmp_path):
    drive_end, fan_end, other = (cwru.RECORDS[n].source(tmp_path) for n in (106, 278, 3001))
    assert stated_rpm(drive_end) == 1772
    assert stated_orders(drive_end).inner == pytest.approx(5.4152, abs=1e-4)
    assert stated_orders(fan_end).inner == pytest.approx(4.9469, abs=1e-4)
    assert at_the_bearing(fan_end).channels == ("FE",)
    with pytest.raises(ValueError, match="another maker"):
        stated_orders(other)
    for name in ("spur 1_35hz_High_1.txt", "normal880.txt"):
        (tmp_path / name).write_text("1\n")
    phm, qpzz = find_sources([f"phm2009:{tmp_path}", f"qpzz:{tmp_path}"])
    assert (stated_rpm(phm), stated_rpm(qpzz), stated_orders(qpzz)) == (2100, 880, None)
    assert stated_orders(phm).outer == pytest.approx(3.052, abs=1e-3)


def test_the_command_fails_a_bad_file_alone(tmp_path, capsys):
    np.save(tmp_path / "a.npy", faulty("outer"))
    (tmp_path / "b.npy").write_bytes(b"\x93NUMPY damaged")
    np.save(tmp_path / "c.npy", noise())
    assert cli.main(["bearing", str(tmp_path), *OPTIONS, "--json"]) == 1
    out, err = capsys.readouterr()
    rows = [json.loads(line) for line in out.splitlines()]
    assert [row["verdict"] for row in rows] == ["outer", None, "none"]
    assert set(rows[0]["scores"]) == set(ORDERS)
    assert "b.npy: not analysed" in err
    assert cli.main(["bearing", str(tmp_path / "a.npy"), *OPTIONS]) == 0
    assert "a.npy: outer (lines at 89.6 Hz" in capsys.readouterr().out


def test_real_faults_are_named(real_data):
    records = {97: "none", 105: "inner", 188: "ball", 222: "ball", 234: "outer"}
    sources = [cwru.RECORDS[n].source(real_data / "cwru" / f"{n}.mat") for n in records]
    assert [found.verdict for found in te.analyse_bearing(sources)] == list(records.values())
    files = sorted((real_data / "ims-test2").iterdir())
    early, late = te.analyse_bearing(
        [files[41], files[49]], rpm=2020, geometry=(16, 0.331, 2.815, 15.17), rate=20_480
    )
    assert (early.verdict, late.verdict, late.channel) == ("none", "outer", "ch0")


@pytest.mark.parametrize("seed", range(3))
def test_side_bands_of_a_nearly_whole_order_do_not_pass_for_the_shaft(analyse, seed):
    geometry = (8, 0.2656, 1.122)
    load_zone = np.maximum(np.cos(2 * np.pi * RPM / 60 * np.arange(3 * RATE) / RATE), 0) ** 1.5
    x = noise(seed=seed) + load_zone * impacts(fault_orders(geometry).inner, size=20, seed=seed)
    found = analyse(x, geometry=geometry, rpm=0.99 * RPM)
    assert found.verdict == "inner"
    assert found.rpm == pytest.approx(RPM, rel=3e-3)


@pytest.mark.parametrize("fault", ORDERS)
def test_impacts_that_never_waver_are_named(analyse, fault):
    assert analyse(noise() + shaft() + impacts(ORDERS[fault], jitter=0, size=9)).verdict == fault


def test_the_page_opens_with_its_answer_and_keeps_names_as_text(tmp_path):
    (folder := tmp_path / "in").mkdir()
    np.save(folder / "<b>$x$&.npy", faulty("inner"))
    np.save(folder / "dead.npy", np.zeros(RATE))
    np.save(folder / "short.npy", noise(0.1))
    assert cli.main(["bearing", str(folder), *OPTIONS, "--report", str(tmp_path / "r.html")]) == 1
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    opening = page.partition("<nav>")[0]
    assert "A fault is named in 1 of 3 recordings: inner race in 1." in opening
    assert "&lt;b&gt;$x$&amp;.npy shows damage to the inner race" in opening
    assert "does not mean healthy" in opening
    assert page.count("<img") == 2  # The one spectrum with lines, and its close-up.
    assert "a dead sensor" in page
    assert "too few to name" in page
    assert "<b>" not in page


@pytest.mark.parametrize("hertz", [48, 50, 1000])
def test_the_rounding_of_a_pure_tone_is_no_evidence(analyse, hertz):
    tone = np.sin(2 * np.pi * hertz * np.arange(3 * RATE) / RATE)
    assert analyse(tone, rpm=1440).verdict == "none"
    assert not analyse(np.round(30_000 * tone).astype(np.int16), rpm=1440).is_named


@pytest.mark.parametrize(
    "stated",
    [
        "# Shaft speed: 1500 rpm",
        "Speed (Hz),25.0",
        "RPM\t1500",
        "Motor speed = 25 Hz",
        {"rpm": 1500},
        {"X105RPM": 1500, "name": "X105_DE_time"},
        {"sr": RATE, "rate": 25},
    ],
    ids=str,
)
def test_a_file_gives_its_speed(tmp_path, stated):
    if isinstance(stated, str):
        np.savetxt(path := tmp_path / "x.csv", noise(0.1), header=stated, comments="")
    else:
        io.savemat(path := tmp_path / "x.mat", stated | {stated.get("name", "gs"): noise(0.1)})
    [found] = te.analyse_bearing(path, geometry=GEOMETRY, rate=RATE)
    assert found.given_rpm == RPM
    assert te.analyse_bearing(path, rpm=900, geometry=GEOMETRY, rate=RATE)[0].given_rpm == 900


def test_a_files_speed_without_a_unit_is_refused(tmp_path):
    np.savetxt(tmp_path / "x.csv", noise(0.1), header="Speed: 25")
    with pytest.raises(ValueError, match="in rpm or in Hz"):
        te.analyse_bearing(tmp_path / "x.csv", geometry=GEOMETRY, rate=RATE)


@pytest.mark.parametrize("state", ["normal", *ORDERS])
def test_the_simulators_states_are_named(analyse, state):
    x = simulate_bearing(state, 10, rate=RATE, rpm=RPM, slip=0.005, seed=0).samples
    assert analyse(x, rpm=1.02 * RPM).verdict == state.replace("normal", "none")
