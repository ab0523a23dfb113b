import numpy as np
import pytest
from scipy import ndimage, signal

import torchentropy as te
from torchentropy.features.companions import SpectralShape
from torchentropy.features.ripple import Ripple

NOISE = np.random.default_rng(0).standard_normal((3, 2, 8192))


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize(("segment", "reach"), [(256, 6), (16, 9)])
def test_it_is_the_shape_less_a_triangular_mean(backend, segment, reach):
    shapes = te.Extractor([SpectralShape(segment)])(NOISE).numpy().reshape(3, 2, -1)
    weights = np.bartlett(2 * reach + 3)
    expected = shapes - ndimage.convolve1d(shapes, weights / weights.sum(), mode="nearest")
    extractor = te.Extractor([Ripple(segment, reach=reach)], backend=backend)
    np.testing.assert_allclose(extractor(NOISE), expected.reshape(3, -1), atol=1e-6)


def test_a_tilt_goes_and_a_resonance_stays():
    extractor = te.Extractor([SpectralShape(), Ripple()])
    tilted = signal.lfilter([1], [1, -0.6], NOISE)
    ringing = NOISE + 4 * signal.lfilter(*signal.iirpeak(50 / 128, 30), NOISE)
    plain, tilt, ring = (extractor(x[:, :1]).mean(0).view(2, -1) for x in (NOISE, tilted, ringing))
    assert (tilt - plain)[0].abs().max() > 1
    assert (tilt - plain)[1].abs().max() < 0.1
    assert ring[1].argmax() == 50
