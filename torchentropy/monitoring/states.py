"""When a line counts as crossed, and when an alarm is over."""

from torchentropy.monitoring.baseline import SHORT

#: The states in which a machine needs a look.
RAISED = ("watch", "alarm")
#: A trend of `SUDDEN` times the alarm line needs only so many windows in a row.
SUDDEN, SUDDEN_WINDOWS = 2.0, 2


class Tracker:
    """Follows a trend. A line is crossed, either way, once `SHORT` windows in a row agree.

    Attributes:
        state: "ok", "watch" or "alarm". An alarm lasts until the trend is under the watch line.
    """

    def __init__(self, watch_line: float, alarm_line: float) -> None:
        self.state = "ok"
        self._lines = watch_line, alarm_line, SUDDEN * alarm_line
        # How many windows in a row have been above each line, and under the watch line.
        self._above = [0, 0, 0]
        self._under = 0

    def step(self, trend: float, windows: int) -> str:
        """Take in the next recording of a running machine, and return its state."""
        pairs = zip(self._above, self._lines, strict=True)
        self._above = [run + windows if trend > line else 0 for run, line in pairs]
        watched, alarming, sudden = self._above
        self._under = 0 if watched else self._under + windows
        if alarming >= SHORT or sudden >= SUDDEN_WINDOWS:
            self.state = "alarm"
        elif self._under >= SHORT:
            self.state = "ok"
        elif watched >= SHORT and self.state == "ok":
            self.state = "watch"
        # Too brief for an alarm as yet, but too high to vouch for.
        return "watch" if alarming and self.state == "ok" else self.state
