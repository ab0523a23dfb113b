import numpy as np
import pytest

import torchentropy as te
from tests.monitoring.bearing.machines import Machine
from torchentropy.data import find_sources
from torchentropy.monitoring.bearing.verdict import BearingNote
from torchentropy.report.pages.bearing import bearing_page

# The orders are 3.05, 4.95 and 3.98; 3.58, 5.42 and 4.71; and 4.10, 5.90 and 5.38.
NEAR_WHOLE, SKF_6205, TEN_BALLS = (8, 0.3125, 1.319), (9, 7.94, 39.04), (10, 7.1, 39.5)


def facts(notes):
    return {note.kind: note.facts for note in notes}


@pytest.mark.parametrize(
    ("tones", "wander"), [((1,), 0), ((2,), 0), ((), 0), ((1,), 0.006)], ids=str
)
@pytest.mark.parametrize(
    ("geometry", "rpm", "fault", "vanes"),
    [(NEAR_WHOLE, 1470, "outer", 3), (NEAR_WHOLE, 2950, "inner", 5), (TEN_BALLS, 980, "outer", 4)],
)
def test_vanes_are_told_from_a_race_by_any_shaft_tone(
    examine, geometry, rpm, fault, vanes, tones, wander
):
    pump = Machine(rpm, geometry, wander=wander)
    found = examine(pump, pump.tones(*tones) + pump.vanes(vanes))
    assert found.verdict == "suspect"
    assert facts(found.doubts)[BearingNote.LIKE_SHAFT_HARMONIC]["harmonic"] == vanes
    damaged = examine(pump, pump.tones(*tones) + pump.fault(fault))
    # An inner race's impacts swell once a turn, which shows the shaft too.
    assert (damaged.leading, damaged.is_named) == (fault, bool(tones) or fault == "inner")
    if tones and not wander:
        assert damaged.rpm == pytest.approx(rpm, rel=1e-3)


def test_a_race_is_named_beside_vanes_but_not_once_it_slips_onto_them(examine):
    pump = Machine(1470, NEAR_WHOLE)
    assert examine(pump, pump.tones(1) + pump.vanes(3) + pump.fault("outer")).verdict == "outer"
    slipping = pump.fault("outer", slip=1 - 3 / pump.orders.outer)
    found = examine(pump, pump.tones(1) + slipping)
    assert [*facts(found.doubts)] == [BearingNote.LIKE_SHAFT_HARMONIC]


def test_louder_hum_does_not_pass_for_the_shaft(examine):
    pump = Machine(2940, NEAR_WHOLE)
    found = examine(pump, pump.tones(1) + 2 * np.sin(100 * np.pi * pump.time) + pump.vanes(3))
    assert not found.is_named
    assert found.rpm == pytest.approx(2940, rel=1e-3)


@pytest.mark.parametrize("tones", [(), (1, 2, 3)], ids=str)
@pytest.mark.parametrize(
    ("geometry", "rpm", "apart"),
    [(NEAR_WHOLE, 1038, 70), (NEAR_WHOLE, 1187, 80), (SKF_6205, 1100, 86.4), (TEN_BALLS, 1100, 75)],
)
def test_an_inverters_side_bands_are_no_fault(examine, geometry, rpm, apart, tones):
    drive = Machine(rpm, geometry)
    found = examine(drive, drive.tones(*tones) + drive.inverter(apart))
    assert found.verdict == "suspect"
    assert facts(found.doubts)[BearingNote.LIKE_HUM]["hz"] == pytest.approx(apart, abs=0.1)


@pytest.mark.parametrize("tones", [(1,), (1, 2, 3, 4, 5, 6)], ids=str)
@pytest.mark.parametrize("rpm", [1772, 3000])
@pytest.mark.parametrize(("fault", "ratio"), [("outer", 2 / 3), ("inner", 3 / 2)])
def test_a_wrong_speed_gets_no_name_and_the_right_one_is_told(examine, fault, ratio, rpm, tones):
    motor = Machine(rpm, SKF_6205)
    found = examine(motor, motor.tones(*tones) + motor.fault(fault), rpm=ratio * rpm)
    assert found.verdict == "suspect"
    assert facts(found.doubts)[BearingNote.OTHER_SPEED]["rpm"] == pytest.approx(rpm, rel=2e-3)


def test_half_the_speed_makes_no_ball_fault_of_a_race(examine):
    motor = Machine(3055, (7, 0.1637, 1))  # The ball's order is nearly twice the outer race's.
    ratio = motor.orders.outer / motor.orders.ball
    found = examine(motor, motor.tones(1, 2) + motor.fault("outer"), rpm=ratio * 3055)
    assert facts(found.doubts)[BearingNote.OTHER_SPEED]["rpm"] == pytest.approx(3055, rel=2e-3)


def test_hum_is_no_other_shaft(examine):
    motor = Machine(1130, SKF_6205)
    assert examine(motor, np.sin(100 * np.pi * motor.time) + motor.fault("outer")).is_named


def test_a_healthy_machine_at_a_wrong_speed_is_told_so_too(examine):
    motor = Machine(1772, SKF_6205)
    found = examine(motor, motor.tones(1, 2, 3), rpm=1300)
    assert found.verdict == "none"
    assert facts(found.limits)[BearingNote.OTHER_SPEED]["rpm"] == pytest.approx(1772, rel=2e-3)


def test_every_suspect_says_why_and_so_does_the_page(examine):
    motor = Machine(1772, SKF_6205)
    verdicts = [
        examine(motor, motor.tones(1) + motor.fault("outer", size)) for size in (1.1, 1.3, 2)
    ]
    brief = Machine(1772, SKF_6205, 0.3)
    verdicts.append(examine(brief, brief.fault("outer", 20)))
    verdicts.append(examine(motor, motor.fault("outer") + motor.fault("inner", 12.5)))
    kinds = {doubt.kind for found in verdicts for doubt in found.doubts}
    assert {BearingNote.WEAK, BearingNote.SHORT, BearingNote.SEVERAL_FAULTS} <= kinds
    for found in verdicts:
        opening = " ".join(bearing_page([found], ["x.npy"]).answer)
        assert all(doubt in opening and doubt in str(found) for doubt in found.doubts)


@pytest.mark.parametrize("side", [0.98, 1.02])
def test_the_loudest_of_several_plain_tones_is_the_shaft(examine, side):
    pump = Machine(2460, NEAR_WHOLE, 6)
    beside = 0.5 * np.sin(2 * np.pi * side * pump.turns)
    found = examine(pump, pump.tones(1, size=4) + beside + pump.fault("outer"), rpm=2460)
    assert found.verdict == "outer"
    assert found.rpm == pytest.approx(2460, rel=1e-3)


@pytest.mark.parametrize(("rpm", "hz"), [(1980, 1.3), (2780, 1.5)])
def test_a_speed_that_sways_quickly_is_followed(examine, rpm, hz):
    pump = Machine(rpm, NEAR_WHOLE, 6)
    pump.turns += 0.005 * rpm / 60 * np.sin(2 * np.pi * hz * pump.time) / (2 * np.pi * hz)
    found = examine(pump, pump.tones(1, size=2) + pump.fault("inner", 4))
    assert found.verdict == "inner"
    assert found.rpm_range
    assert found.rpm == pytest.approx(rpm, rel=1e-3)
    assert not examine(pump, pump.tones(1, size=2) + pump.vanes(5)).is_named


def test_a_steady_shaft_is_not_left_for_another_tone(real_data):
    sources = find_sources(f"cwru:{real_data / 'cwru'}")
    [found] = te.analyse_bearing([item for item in sources if item.path.stem == "121"], rpm=1735)
    assert found.rpm == pytest.approx(1722, rel=2e-3)
