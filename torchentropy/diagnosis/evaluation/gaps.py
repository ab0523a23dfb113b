"""Whether the gap between two recipes' accuracies is more than chance.

Windows of one recording are not independent, so the evidence is counted in *units*: the held-out
groups, or else the recordings.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from torchentropy.common.wording import counted
from torchentropy.data.splits.folds import MAX_GROUP_FOLDS

#: How often a table of equal recipes may have any of them called different.
ERROR_RATE = 0.05
# Each unit also trains the models that test the others, so a gap varies so many times as much as
# it would if their errors were independent. Both cover the worst that simulation shows: features
# with no signal. Few units are held out one at a time, which turns a model against their class.
_INFLATION, _INFLATION_OF_FEW = 2.5, 12


@dataclass(frozen=True)
class Gap:
    """How far one recipe's window accuracy lies above another's, on the same windows.

    The interval and the p-value allow for every pair of the rows that were compared.

    Attributes:
        difference: The difference of the accuracies, as a share. It is negative if behind.
        low: The lower end of its 95% interval. None if there are too few units to tell.
        high: The upper end, or None.
        p_value: How often chance alone gives such a gap among so many rows, or None.
        units: How many independent units were tested.
        unit: What they are, such as "recording" or "load". It is "" if no groups were given.
        needed: The fewest units that could show any gap among so many rows.
    """

    difference: float
    low: float | None
    high: float | None
    p_value: float | None
    units: int
    unit: str
    needed: int

    @property
    def significant(self) -> bool | None:
        """Whether the gap is more than chance. None if there are too few units to tell."""
        return None if self.p_value is None else self.p_value < ERROR_RATE

    def interval(self) -> str:
        """Write the gap in percentage points, with its interval if it has one.

        Returns:
            Text such as "-2.4 (-4.0 to -0.8)".
        """
        text = f"{100 * self.difference:+.1f}"
        if self.low is None or self.high is None:
            return text
        return f"{text} ({100 * self.low:+.1f} to {100 * self.high:+.1f})"

    def __str__(self) -> str:
        if self.significant is None:
            return f"{100 * self.difference:+.1f} points, but {too_few_words(self)}"
        verdict = "is significant" if self.significant else "may be chance"
        return (
            f"{self.interval()} points, as a 95% interval over {_units_words(self)}, "
            f"which {verdict}"
        )


def too_few_words(gap: Gap) -> str:
    """Say that a gap cannot be judged, and what it would take."""
    return (
        f"there are too few units to tell a gap from chance: {_units_words(gap)}, and it takes "
        f"{gap.needed}"
    )


def _units_words(gap: Gap) -> str:
    if not gap.unit:
        return "no groups were given"
    if gap.unit in ("recording", "group"):
        return counted(gap.units, gap.unit)
    return f"{counted(gap.units, 'value')} of {gap.unit}"


def measure_gap(leads: np.ndarray, sizes: np.ndarray, rows: int, unit: str) -> Gap:
    """Test a paired difference in accuracy, by a t-test on its jackknife over the units.

    Args:
        leads: For each unit, how many more of its windows one recipe got right than the other.
        sizes: For each unit, how many windows its accuracy is a share of.
        rows: How many recipes were compared. The best is known only afterwards, so the p-value
            is multiplied by the number of their pairs.
        unit: What a unit is.
    """
    count, pairs = len(sizes), rows * (rows - 1) // 2
    difference = float(leads.sum() / sizes.sum())
    needed = int(np.log2(2 * pairs / ERROR_RATE)) + 1
    if count < needed:
        return Gap(difference, None, None, None, count, unit, needed)

    inflation = _INFLATION if count > MAX_GROUP_FOLDS else _INFLATION_OF_FEW
    without_each = (leads.sum() - leads) / (sizes.sum() - sizes)
    swings = (count - 1) * (without_each.mean() - without_each) * np.sqrt(inflation)
    p_value, low, high = 0.0, difference, difference
    if np.ptp(swings) > 1e-9:
        test = stats.ttest_1samp(difference + swings, 0)
        p_value, (low, high) = test.pvalue, test.confidence_interval(1 - ERROR_RATE / pairs)
    # However alike their leads are, a few units may all fall to one side by chance.
    differing = int(np.count_nonzero(leads))
    by_signs = stats.binomtest(differing, differing).pvalue if differing else 1
    p_value = min(1.0, float(pairs * max(p_value, by_signs)))
    if p_value >= ERROR_RATE:
        low, high = min(low, 0), max(high, 0)
    return Gap(difference, float(max(low, -1)), float(min(high, 1)), p_value, count, unit, needed)
