"""Which recordings share samples, against the way in which the test made them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import torchentropy as te
from torchentropy.data.quality.marks import examine
from torchentropy.data.simulate import simulate_bearing
from torchentropy.data.splits.landmarks import MarkedWindows
from torchentropy.data.splits.overlaps import Overlap, find_overlaps, timelines

WINDOW, RATE = 2048, 12_000


def marks_of(x, window=WINDOW, hop=None):
    x = np.ascontiguousarray(np.atleast_2d(x), np.float32)
    starts = np.arange(0, x.shape[1] - window + 1, hop or window)
    return starts, examine(x, starts, window)[0]


def overlaps(recordings, window=WINDOW, hop=None, is_dense=False):
    starts, marks = zip(*(marks_of(x, window, hop) for x in recordings), strict=True)
    return set(find_overlaps(MarkedWindows.of(starts, window, marks), is_dense))


def noise(seed, length):
    return np.random.default_rng(seed).standard_normal(length)


def tones(*frequencies, faint):
    """Every recording starts at the same phase."""

    def make(seed, length):
        phases = 2 * np.pi * np.outer(frequencies, np.arange(length)) / RATE
        return np.sin(phases + 1).sum(axis=0) + faint * noise(seed, length)

    return make


def impacts(seed, length):
    """At the same times in every recording."""
    ringing = np.exp(-np.arange(100) / 10) * np.sin(1.6 * np.arange(100))
    return np.convolve(np.arange(length) % 173 == 50, ringing)[:length] + 0.01 * noise(seed, length)


SIGNALS = {
    "noise": noise,
    "coarse": lambda seed, length: np.round(3 * noise(seed, length)),
    "smooth": lambda seed, length: signal.lfilter(*signal.butter(4, 0.1), noise(seed, length)),
    "a bearing": lambda seed, length: simulate_bearing("outer", 3, seed=seed).samples[0, :length],
    "impacts": impacts,
    "a low tone": tones(50, faint=0.01),
    "a high tone": tones(3000, faint=0.01),
    "three tones": tones(50, 1200, 3100, faint=0.01),
}


@given(st.integers(64, 3000), st.integers(0, 99), st.sampled_from([np.float32, np.float64]))
def test_landmarks_lie_at_the_first_channels_maximum_and_the_lasts_minimum(window, seed, dtype):
    x = np.round(20 * noise(seed, (3, 4 * window))).astype(dtype)
    places = examine(x, np.arange(4) * window, window)[0]["landmarks"]["place"]
    even = x.reshape(3, 4, window)[..., : window // 2 * 2]
    ends = np.c_[even[0].argmax(axis=1), even[-1].argmin(axis=1)]
    has_room = (ends > 132) & (window % 2 == 0)
    assert (places[has_room] == ends[has_room]).all()
    assert ((places >= 48) & (places < window)).all()


@pytest.mark.parametrize("kind", SIGNALS)
@pytest.mark.parametrize(("count", "windows"), [(60, 1), (20, 6)])
def test_distinct_recordings_do_not_match(kind, count, windows):
    recordings = [SIGNALS[kind](seed, windows * WINDOW) for seed in range(count)]
    assert not overlaps(recordings)
    assert not overlaps(recordings, 256, 128, is_dense=True)


@pytest.mark.parametrize("kind", SIGNALS)
def test_a_rescaled_and_rounded_copy_is_found_whole_or_cut_short(kind):
    x, other = (SIGNALS[kind](seed, 10 * WINDOW) for seed in range(2))
    copy = np.round(7.3 * x / x.std() + 40, 3)
    assert overlaps([x, other, copy]) == {Overlap(0, 2, 0, True)}
    assert overlaps([x, other, copy[: 6 * WINDOW]]) == {Overlap(0, 2, 0, True)}


@pytest.mark.parametrize("kind", SIGNALS)
@pytest.mark.parametrize("offset", [1, 700, 4096, 9001])
def test_cuts_of_one_recording_overlap_at_their_offset(kind, offset):
    x = SIGNALS[kind](0, 16 * WINDOW)
    pair = [x[: 8 * WINDOW], x[offset:][: 8 * WINDOW]]
    assert overlaps(pair) == {Overlap(0, 1, offset, False)}
    assert overlaps(pair[::-1], hop=300) == {Overlap(0, 1, -offset, False)}


def test_an_excerpt_and_a_negative_are_copies_but_a_common_opening_is_not():
    x = noise(0, 20 * WINDOW)
    assert overlaps([x, x[777:][: 12 * WINDOW]]) == {Overlap(0, 1, 777, True)}
    assert overlaps([x, -x]) == {Overlap(0, 1, 0, True)}
    spliced = np.r_[x[: 6 * WINDOW], noise(1, 14 * WINDOW)]
    assert overlaps([x, spliced]) == {Overlap(0, 1, 0, False)}


def test_one_window_with_other_noise_is_no_copy_even_if_it_looks_alike():
    x = noise(0, WINDOW)
    assert overlaps([x, np.round(x, 3)]) == {Overlap(0, 1, 0, True)}
    assert overlaps([x, x + 0.05 * noise(1, WINDOW)]) == {Overlap(0, 1, 0, False)}


def test_a_tachometer_neither_connects_recordings_nor_hides_an_overlap():
    length = 12 * WINDOW
    tachometer = tones(30, faint=0)(0, length)
    x, y = (np.stack([tachometer, noise(seed, length)]) for seed in range(2))
    assert overlaps([x[:, : 8 * WINDOW], y, x[:, 5000:]]) == {Overlap(0, 2, 5000, False)}


def test_a_sliding_cut_gives_one_timeline_from_a_few_pairs_for_each_file():
    x, offsets = noise(0, 20 * WINDOW), np.random.default_rng(0).permutation(300) * 100
    found = overlaps([x[offset:][: 2 * WINDOW] for offset in offsets])
    assert len(found) < 10 * len(offsets)
    assert timelines(found) == {at: (0, offset - offsets[0]) for at, offset in enumerate(offsets)}


@pytest.mark.slow
@pytest.mark.parametrize("window", [512, 2048])
def test_thousands_of_short_records_of_ringing_bearings_do_not_match(real_data, window):
    runs = [te.read(path).samples[0] for path in sorted(real_data.glob("femto-runs/*.flac"))]
    records = np.concatenate(runs).reshape(-1, 2560)
    assert len(records) > 7000
    assert not overlaps(records, window)


REAL = ["cwru/**/*.mat", "hit/**/*.mat", "femto/*2_7/acc*", "ims-test2/2004*"]


@pytest.mark.parametrize("pattern", REAL)
def test_real_recordings_match_only_their_rescaled_copies(real_data, pattern):
    recordings = [te.read(path, 0).samples[0] for path in sorted(real_data.glob(pattern))]
    copies = [np.round(9.81 * x / x.std() + 1, 3) for x in recordings]
    count = len(recordings)
    assert count > 10
    assert not overlaps(recordings, 256, 128, is_dense=True)
    assert overlaps(recordings + copies) == {
        Overlap(at, count + at, 0, True) for at in range(count)
    }
