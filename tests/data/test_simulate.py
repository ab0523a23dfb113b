import numpy as np
import pytest
from scipy import signal, stats

from torchentropy.data.simulate import Bearing, simulate_bearing

# The multiples of the shaft speed that Case Western Reserve University gives for its SKF 6205.
PUBLISHED = {"inner": 5.4152, "outer": 3.5848, "ball": 4.7135, "cage": 0.39828}
SHAFT = 30.0


def envelope_spectrum(state, **options):
    """The envelope's spectrum in the band of the resonances, against multiples of shaft speed."""
    recording = simulate_bearing(state, 4, rpm=60 * SHAFT, seed=0, **options)
    band = signal.sosfilt(signal.butter(4, 0.15, "high", output="sos"), recording.samples[0])
    envelope = np.abs(signal.hilbert(band))
    hertz, power = signal.welch(envelope, recording.rate, nperseg=12_000)
    return hertz / SHAFT, power


def line(orders, power, at):
    """The height of the line near an order, over the median of its surroundings."""
    return power[abs(orders - at) < 0.05].max() / np.median(power[abs(orders - at) < 1.5])


def test_geometry_gives_the_published_defect_frequencies():
    assert Bearing().orders() == pytest.approx(PUBLISHED, rel=2e-4)


@pytest.mark.parametrize("state", ["inner", "outer", "ball"])
def test_the_envelope_shows_the_defect_frequency(state):
    orders, power = envelope_spectrum(state)
    near = (orders > 3) & (orders < 6)
    assert orders[near][power[near].argmax()] == pytest.approx(PUBLISHED[state], rel=0.01)


@pytest.mark.parametrize(("state", "spacing"), [("inner", 1), ("ball", PUBLISHED["cage"])])
def test_a_travelling_defect_has_sidebands(state, spacing):
    spectrum = envelope_spectrum(state)
    assert min(line(*spectrum, PUBLISHED[state] + side * spacing) for side in (-1, 1)) > 20
    assert line(*envelope_spectrum("outer"), PUBLISHED["outer"] + spacing) < 5


def test_slip_smears_the_higher_harmonics():
    heights = [line(*envelope_spectrum("outer", slip=s), 4 * PUBLISHED["outer"]) for s in (0, 0.05)]
    assert heights[0] > 10 * heights[1]


def test_a_healthy_bearing_has_no_impacts():
    healthy, damaged = (
        simulate_bearing(state, 2, seed=0).samples[0] for state in ("normal", "outer")
    )
    assert abs(stats.kurtosis(healthy)) < 0.2
    assert stats.kurtosis(damaged) > 2
    assert damaged.var() - healthy.var() == pytest.approx(1.5**2, rel=0.05)


def test_the_seed_decides_the_samples():
    first, again, other = (simulate_bearing("ball", 0.5, rate=8_000, seed=s) for s in (1, 1, 2))
    assert (first.samples.shape, first.rate) == ((1, 4_000), 8_000)
    np.testing.assert_array_equal(first.samples, again.samples)
    assert not np.array_equal(first.samples, other.samples)


@pytest.mark.parametrize("bad", [{"state": "cage"}, {"seconds": 0}, {"rpm": -1}, {"slip": 0.5}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        simulate_bearing(**bad)
