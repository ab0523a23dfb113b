"""When a line counts as crossed, and when an alarm is over."""

from enum import IntEnum

import numpy as np

from torchentropy.monitoring.health.baseline import SHORT

#: The states in which a machine needs a look.
RAISED = ("watch", "alarm")
#: A value of `SUDDEN` times the alarm line needs only so many windows in a row.
SUDDEN, SUDDEN_WINDOWS = 2.0, 2


class Grade(IntEnum):
    """The highest line that a recording is above."""

    LOW, WATCH, ALARM, SUDDEN = range(4)


def grades_of(
    values: np.ndarray, watch_line: float | np.ndarray, alarm_line: float | np.ndarray
) -> np.ndarray:
    """Return the `Grade` of each value. NaN is low."""
    return np.sum([values > line for line in (watch_line, alarm_line, SUDDEN * alarm_line)], axis=0)


class Tracker:
    """Follows a machine's grades. A line is crossed, either way, once `SHORT` windows agree.

    Attributes:
        state: "ok", "watch" or "alarm". An alarm lasts until all is under the watch line.
    """

    def __init__(self) -> None:
        self.state = "ok"
        # How many windows in a row have been above each line, and under the watch line.
        self._above = [0, 0, 0]
        self._under = 0

    def step(self, grade: int, windows: int, is_decisive: bool, is_noisy: bool) -> str:
        """Take in the next recording of a running machine, and return its state.

        One that `is_decisive` begins or ends a watch, however few its windows. One that
        `is_noisy` may be over the alarm line by chance, so a single such window is not watched.
        """
        self._above = [run + windows if grade > line else 0 for line, run in enumerate(self._above)]
        watched, alarming, sudden = self._above
        self._under = 0 if watched else self._under + windows
        if alarming >= SHORT or sudden >= SUDDEN_WINDOWS:
            self.state = "alarm"
        elif self._under >= SHORT:
            self.state = "ok"
        elif self.state != "alarm" and (watched >= SHORT or is_decisive):
            self.state = "watch" if watched else "ok"
        # Too brief for an alarm as yet, but too high to vouch for.
        is_doubtful = alarming >= (SUDDEN_WINDOWS if is_noisy else 1)
        return "watch" if is_doubtful and self.state == "ok" else self.state
