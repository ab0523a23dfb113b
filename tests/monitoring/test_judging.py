import numpy as np
import pytest
import torch
from scipy import signal

import torchentropy as te
from tests.monitoring.plant import RATE, Logger, states
from torchentropy.features.bands import BandLevels
from torchentropy.monitoring.notes import MachineNote


@pytest.fixture
def pump(tmp_path):
    return Logger(tmp_path / "pump")


def watch(logger, baseline=5, **options):
    [machine] = te.monitor(
        logger.folder, logger.folder.parent / "out", baseline, **options
    ).machines
    return machine


def band_levels(x):
    x = x - x.mean()
    powers = signal.spectrogram(x, 1, "hann", 256, 192, detrend=False)[2][1:103] / 2
    return (10 * np.log10(powers)).mean(axis=1).reshape(17, 6).mean(axis=1)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_band_levels_are_scipys(backend):
    x = np.random.default_rng(0).standard_normal((3, 2, 2048)).cumsum(-1) * [[1e-3], [50]] + 7
    found = te.Extractor([BandLevels()], backend=backend)(torch.from_numpy(x))
    expected = np.apply_along_axis(band_levels, -1, x).reshape(3, -1)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_trend_is_the_mean_rise_of_the_worst_channel(tmp_path):
    pump = Logger(tmp_path / "pump", channels=2, samples=10_240)
    healthy = pump.signal()
    for number in range(5):
        pump.write(healthy * (1 + 1e-6 * number))
    pump.write(faulty := pump.signal(2)[:, ::-1])
    old, new = (
        np.mean([band_levels(window) for window in x[:, 1].reshape(5, -1)], 0)
        for x in (healthy, faulty)
    )
    last, band = watch(pump).latest, (new - old).argmax()
    assert last.trend == pytest.approx((new - old).clip(0).mean(), abs=1e-3)
    assert (last.channel, last.rise) == ("ch1", pytest.approx((new - old).max(), abs=1e-3))
    assert last.band == pytest.approx(np.array([6 * band + 0.5, 6 * band + 6.5]) * RATE / 256)
    assert last.band[0] < 0.3 * RATE < last.band[1]  # The simulator's resonance.


def test_a_growing_fault_is_watched_and_then_alarms(pump):
    pump.add(8)
    [began], [first] = pump.add(1, 0.9), pump.add(1, 3)
    pump.add(1, 0.9)
    machine = watch(pump)
    assert states(machine) == "bbbbbooowaa"
    assert (machine.first_alarm.source, machine.latest.since) == (str(first), str(began))
    assert machine.first_alarm.entropy_trend > machine.first_alarm.entropy_line
    assert "changed too" in machine.first_alarm.reason
    pump.add(1)
    machine = watch(pump)
    assert (machine.state, machine.first_alarm.source) == ("ok", str(first))
    assert first.name in machine.summary


def test_entropy_tells_a_changed_gain_from_a_changed_machine(tmp_path):
    pump = Logger(tmp_path / "pump", channels=2)
    pump.add(10)
    pump.write(same := pump.signal())
    pump.write(same * [1, 2])
    *_, before, after = watch(pump, 10).readings
    assert (after.state, after.channel, after.trend) == ("alarm", "ch1", pytest.approx(6, abs=0.3))
    assert after.entropy_trend == pytest.approx(before.entropy_trend, abs=1e-5)
    assert "check the gain" in after.reason


@pytest.mark.parametrize("outlier", [{"severity": 4}, {"decibels": 30}, {"decibels": -8}])
@pytest.mark.parametrize("place", [0, 4])
def test_one_outlier_neither_raises_the_lines_nor_hides_its_like(pump, outlier, place):
    pump.add(place), (odd := pump.add(**outlier)), pump.add(6 - place), pump.add(1, 4)
    machine = watch(pump)
    assert states(machine) == "bbbbbooa"
    assert (machine.latest.watch_line, machine.latest.alarm_line) == (1, 3)
    note = machine.notes[0]
    assert (note.kind, note.facts) == (MachineNote.BASELINE_OUTLIERS, {"sources": [str(odd[0])]})


@pytest.mark.parametrize(("samples", "size", "run"), [(12_000, 6, 1), (2048, 40, 5)])
def test_a_baseline_holds_several_loads(tmp_path, samples, size, run):
    pump = Logger(tmp_path / "pump", samples=samples)
    for _ in range(size // 2 + 3):
        pump.add(1), pump.add(1, decibels=8)
    pump.add(run, 3)
    found = states(watch(pump, size))
    assert (found[size:-run], found[-1]) == ("oooooo", "a")


def test_an_unseen_speed_may_be_as_far_off_as_the_known_ones_but_a_fault_may_not(pump):
    pump.add(3), pump.add(3, decibels=6)
    pump.add(1, decibels=-4), pump.add(1, decibels=3), pump.add(1, decibels=11)
    pump.add(1, 2), pump.add(1, 2, decibels=6), pump.add(1, decibels=14)
    assert states(watch(pump, 6)) == "bbbbbboooaaa"


@pytest.mark.parametrize(("steps", "state"), [(2.3, "o"), (-1.3, "o"), (3.2, "a")])
def test_a_rise_that_goes_on_from_the_known_speeds_is_no_watch_but_may_be_an_alarm(
    pump, steps, state
):
    def at_speed(step):
        spectrum = np.fft.rfft(pump.signal(), axis=0)
        spectrum[: len(spectrum) // 2] *= 10 ** (step * 3 / 20)
        pump.write(np.fft.irfft(spectrum, axis=0))

    for step in (0, 0, 0, 1, 1, 1, steps):
        at_speed(step)
    pump.add(1), pump.add(1, 1.1)
    assert states(watch(pump, 6)) == f"bbbbbb{state}ow"


def test_a_lone_recording_of_a_stated_speed_is_no_outlier(pump, tmp_path):
    files = [*pump.add(4), *pump.add(2, decibels=6)]
    rows = [f"{path},{900 if at < 4 else 1800}" for at, path in enumerate(files)]
    (tmp_path / "list.csv").write_text("\n".join(["path,speed", *rows]))
    assert states(te.monitor(tmp_path / "list.csv", tmp_path / "out", 5).machines[0]) == "bbbbbo"


@pytest.mark.parametrize("size", [1, 2, 4])
def test_too_small_a_baseline_never_gives_ok(pump, size):
    pump.add(size + 1), pump.add(1, 4)
    machine = watch(pump, size)
    assert states(machine) == "b" * size + "ea"
    assert "small" in machine.readings[size].reason
    assert MachineNote.BASELINE_TOO_SMALL in [note.kind for note in machine.notes]


def test_an_unfinished_baseline_judges_nothing_and_says_if_it_rises(pump):
    pump.add(8), pump.add(4, 4)
    machine = watch(pump, None)
    assert (machine.state, states(machine)) == ("baseline", "b" * 12)
    assert "12 of 100" in machine.summary
    assert machine.notes[-1].kind == MachineNote.BASELINE_RISES
    assert machine.notes[-1].facts["rise"] > 3


def test_clipping_within_a_baseline_counts_until_a_valid_recording_follows(pump):
    pump.add(6), pump.write(pump.signal(5).clip(-4, 4))
    assert watch(pump, 20).state == "alarm"
    pump.add(1)
    assert watch(pump, 20).state == "baseline"


def test_short_recordings_must_agree(tmp_path):
    pump = Logger(tmp_path / "pump", samples=2560)
    pump.add(22), pump.add(1, decibels=12), pump.add(2), pump.add(5, decibels=4.5), pump.add(6)
    pump.add(2, decibels=12)
    assert states(watch(pump, 20))[20:] == "oowoowwwwaaaaaoowa"


def test_what_is_not_a_running_machine_is_not_ok_nor_learnt(pump):
    def spoil():
        pump.add(2, decibels=-35)
        pump.write(np.zeros(12_000))
        pump.write(np.full(12_000, np.nan))
        pump.write(pump.signal()[:100])
        pump.add()[0].write_bytes(b"RIFF")
        pump.write(pump.signal().clip(-1, 1))

    spoil(), pump.add(6), spoil()
    machine = watch(pump)
    assert states(machine) == "sseeeew" + "bbbbbo" + "sseeeew"
    assert all(
        reading.reason for reading in machine.readings if reading.state not in ("ok", "baseline")
    )


def test_mostly_stopped_first_recordings_do_not_become_the_baseline(pump):
    for _ in range(11):
        pump.add(4, decibels=-30), pump.add(1)
    assert states(watch(pump, 10)) == "ssssb" * 10 + "sssso"


def test_a_stop_does_not_clear_an_alarm(pump):
    pump.add(5), pump.add(1, 4), pump.add(2, decibels=-30)
    machine = watch(pump)
    assert (machine.state, states(machine)) == ("alarm", "bbbbbass")
    pump.add(1, 0.9)
    assert states(watch(pump))[-1] == "a"


def test_clipping_or_another_sensor_does_not_hide_an_alarm(tmp_path):
    pump = Logger(tmp_path / "pump", channels=2)
    pump.add(5)
    pump.write(pump.signal(5).clip(-4, 4))
    pump.write(pump.signal(5) * [1, 0])
    pump.write(pump.signal() * [1, 0])
    pump.write(pump.signal() * [1, 0.01])
    pump.write(np.concatenate([pump.signal(), pump.signal()[:2500] * 0]))
    machine = watch(pump)
    assert (machine.state, states(machine)) == ("alarm", "bbbbbaaeee")
    assert "clipping" in machine.readings[5].reason
    assert all("ch1" in reading.reason for reading in machine.readings[6:])


def test_the_natural_fault_of_ims(real_data, tmp_path):
    files = sorted((real_data / "ims-test2").iterdir())
    stop = real_data / "ims" / "2004.02.19.06.22.39"
    (tmp_path / "list.csv").write_text(
        "\n".join(["path", *map(str, [*files[:10], *files[40:62], stop])])
    )
    [machine] = te.monitor(tmp_path / "list.csv", tmp_path / "out", 8, rate=20_480).machines
    found = states(machine)
    assert 45 <= found.index("w") + 31 <= 51
    assert (found.index("a") + 31, found[-1], machine.state) == (60, "s", "alarm")
    assert (machine.latest.channel, str(machine.latest.time)) == ("ch0", "2004-02-17 13:22:39")
