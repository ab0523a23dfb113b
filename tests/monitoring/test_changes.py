"""Where a series is found to change, against where it was made to."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import median_filter
from scipy.signal import lfilter

from torchentropy.monitoring.changes import find_shifts, rise_start, running_median, scatter

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

T = np.arange(600)
STEP, RAMP = 10.0 * (T >= 400), ((T - 399) / 20).clip(0)
BACKGROUNDS = {
    "steady": 0 * T,
    "small bump": 2 * ((T >= 120) & (T < 160)),
    "large bump": 20 * ((T >= 120) & (T < 160)),
    "run-in": 12 * np.exp(-T / 50),
    "warm-up": -4 * np.exp(-T / 5),
    "stop": -40 * ((T >= 100) & (T < 160)),
    "outliers": 20 * (T % 97 == 50),
    "smaller step": 4 * (T >= 60),
    "creep": T / 400,
}


def noise(seed, count=600, memory=0.0):
    """Of unit variance, with this correlation between neighbours."""
    white = np.random.default_rng(seed).standard_normal(count + 200)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], white)[200:]


@pytest.mark.parametrize("background", BACKGROUNDS)
@pytest.mark.parametrize(("rise", "error"), [(STEP, 0), (RAMP, 25)], ids=["step", "ramp"])
def test_a_rise_is_dated_whatever_came_before(background, rise, error):
    for seed in range(5):
        values = BACKGROUNDS[background] + rise + 0.3 * noise(seed)
        assert rise_start(values, 3) == pytest.approx(400, abs=error)


def test_a_slow_rise_of_little_more_than_the_least_is_seldom_missed():
    starts = [rise_start(4 * T / 600 + 0.4 * noise(seed), 3) for seed in range(40)]
    assert starts.count(None) <= 4


def test_a_small_step_is_reached_at_once():
    for seed in range(20):
        [step] = find_shifts(0.4 * STEP + 0.4 * noise(seed), 3)
        assert (step.first, step.reached) == (400, 400)


def test_growth_that_speeds_up_is_dated_before_a_fifth_of_it():
    growth = 20 * np.expm1(RAMP / 3) / np.expm1(10 / 3)
    assert 0 < growth[rise_start(growth + 0.3 * noise(0), 3)] < 4


def test_a_long_pause_parts_two_rises_and_what_goes_away_does_not_count():
    values = np.interp(T, [100, 150, 250, 300, 500, 550], [0, 12, 12, 7, 7, 16])
    later, earlier = (shift for shift in find_shifts(values, 3) if shift.after > shift.before)
    assert (later.first, earlier.first) == (501, 101)
    assert (later.after, earlier.after) == pytest.approx((16, 12), abs=0.5)


def test_a_repaired_rise_does_not_last_to_the_end():
    values = 20 * ((T >= 100) & (T < 400)) + 5 * (T >= 550) + 0.3 * noise(0)
    assert rise_start(values, 3) == 100
    assert rise_start(values, 3, to_the_end=True) == 550
    assert rise_start(values[:500], 3, to_the_end=True) is None


@pytest.mark.parametrize("stop", [470, 585])
def test_a_rise_lasts_through_a_stop(stop):
    values = STEP + 0.3 * noise(0)
    values[stop : stop + 10] -= 40
    rises = [(shift.first, shift.last) for shift in find_shifts(values, 3) if shift.after > 0]
    assert rises == [(400, 599)]


def test_a_fall_mirrors_a_rise():
    values = RAMP + 0.3 * noise(0)
    [rise], [fall] = find_shifts(values, 3), find_shifts(-values, 3)
    assert fall == rise._replace(
        base=-rise.base, before=-rise.before, after=-rise.after, held=-rise.held
    )
    assert rise_start(-values, 3) is None


def test_gaps_keep_their_places():
    values = STEP + 0.3 * noise(0)
    values[::2], values[-5:] = np.nan, -np.inf
    assert rise_start(values, 3, to_the_end=True) == 401


@pytest.mark.parametrize(
    ("values", "start"),
    [
        ([], None),
        ([5], None),
        ([np.nan] * 3, None),
        ([3] * 9, None),
        ([0, 0, 0, 9], 3),
        ([0, 0, 9, 9, 9], 2),
        ([0, 0, 0, 0, 9, 0, 0], None),
        ([-9, 0, 0, 0, 0, 0, 0], None),
        ([0, 0, 0, 2, 2, 2, 2], None),
    ],
)
def test_short_series(values, start):
    assert rise_start(values, 3) == start


@pytest.mark.parametrize(("memory", "most"), [(0, 0), (0.5, 0), (0.9, 4)])
def test_noise_seldom_changes_however_loud(memory, most):
    assert sum(bool(find_shifts(10 * noise(seed, 1000, memory))) for seed in range(40)) <= most


@given(st.lists(st.integers(-20, 20) | st.just(np.nan), max_size=12), st.integers(1, 9))
def test_any_series_gives_shifts_in_order(levels, length):
    values = np.repeat(np.array(levels, float), length)
    for shift in find_shifts(values):
        assert 0 < shift.first <= shift.reached <= shift.last < len(values)
        assert shift.after != shift.before


def test_the_scatter_is_the_noises_whatever_changes():
    values = np.c_[STEP, RAMP] + noise(0)[:, None] * [0.3, 2]
    values[::10, 1] = np.nan
    np.testing.assert_allclose(scatter(values), [0.3, 2], rtol=0.15)


def test_the_running_median_is_scipys():
    values = noise(0).reshape(-1, 3)
    expected = median_filter(values, (7, 1), mode="nearest")
    np.testing.assert_array_equal(running_median(values)[3:], expected[3:])


def test_hundreds_of_bursts_do_not_hide_a_smaller_rise_that_lasts():
    t = np.arange(20_000)
    values = 15 * (t % 100 < 5) + 6 * (t >= 12_345) + 0.3 * noise(0, len(t))
    assert rise_start(values, 3) == 12_345


@pytest.mark.parametrize("jump", [30, -40], ids=["failure", "stop"])
def test_a_ramp_is_measured_apart_from_the_jump_that_ends_it(jump):
    values = np.append(RAMP, [10 + jump] * 8) + 0.1 * noise(0, 608)
    shifts = {shift.first: shift.after - shift.before for shift in find_shifts(values, 3)}
    assert shifts.pop(600) == pytest.approx(jump, abs=1)
    assert [*shifts.items()] == [(pytest.approx(400, abs=10), pytest.approx(10, abs=1))]


@pytest.mark.parametrize("swing", [2 * np.sin(T / 4), 2 * noise(1)], ids=["cycle", "noise"])
def test_a_step_that_holds_is_found_in_a_level_that_swings(swing):
    values = swing + 0.3 * noise(0)
    assert rise_start(values, 3) is None
    assert rise_start(values + 0.8 * STEP, 3) == pytest.approx(400, abs=10)
