import numpy as np
import pytest
from scipy import stats

from experiments.equal_methods import (
    SETTINGS,
    is_called_different,
    is_different_by_windows,
    study,
)
from torchentropy.diagnosis.evaluation.gaps import measure_gap


@pytest.mark.parametrize(("rows", "pairs"), [(2, 1), (4, 6)])
def test_units_of_one_size_give_a_paired_t_test_with_wider_variance(rows, pairs):
    random = np.random.default_rng(0)
    ours, theirs = random.integers(30, 50, 20), random.integers(25, 45, 20)
    gap = measure_gap(ours - theirs, np.full(20, 50), rows, "recording")
    plain = stats.ttest_rel(ours / 50, theirs / 50)
    t = plain.statistic / np.sqrt(2.5)
    assert gap.difference == pytest.approx(np.mean(ours - theirs) / 50)
    assert gap.p_value == pytest.approx(min(1, pairs * 2 * stats.t.sf(abs(t), 19)))
    reach = stats.t.isf(0.025 / pairs, 19) * gap.difference / t
    assert (gap.low, gap.high) == pytest.approx((gap.difference - reach, gap.difference + reach))


@pytest.mark.parametrize(("rows", "needed"), [(2, 6), (3, 7), (6, 10), (12, 12)])
def test_too_few_units_tell_nothing_however_many_windows_they_have(rows, needed):
    few, enough = (
        measure_gap(np.full(count, 900), np.full(count, 1000), rows, "group")
        for count in (needed - 1, needed)
    )
    assert (few.significant, few.low, few.needed, enough.significant) == (None, None, needed, True)


def test_equal_results_and_a_lead_in_few_units_may_be_chance():
    assert measure_gap(np.zeros(30), np.full(30, 10), 2, "group").p_value == 1
    gap = measure_gap(np.r_[np.full(5, 10), 0], np.r_[np.full(5, 10), 1e-3], 2, "group")
    assert gap.significant is False
    assert gap.low <= 0


@pytest.mark.parametrize("units", [8, 30])
@pytest.mark.parametrize("rows", [2, 6])
def test_the_best_of_equal_rows_is_rarely_called_better_than_any(units, rows):
    random, calls = np.random.default_rng(units), 0
    sizes = np.geomspace(5, 200, units).astype(int)
    for _ in range(100):
        right = random.binomial(sizes, random.beta(2, 0.5, (rows, units)))
        best, worst = right[right.sum(1).argmax()], right[right.sum(1).argmin()]
        calls += bool(measure_gap(worst - best, sizes, rows, "group").significant)
    assert calls <= 5


@pytest.mark.slow
def test_whole_studies_of_equal_methods_fool_a_test_of_windows_but_not_compare():
    results = [study(SETTINGS["8 recordings, no signal"], seed) for seed in range(40)]
    assert sum(map(is_called_different, results)) <= 2
    assert sum(map(is_different_by_windows, results)) > 15
    assert is_called_different(study(SETTINGS["12 recordings, one method far better"], 0))
