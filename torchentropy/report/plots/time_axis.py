"""Draw a series against time: where its points stand, where its line breaks, and its ticks."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from matplotlib.typing import ColorType

#: Points this many times further apart than usual are not joined by a line.
PAUSE = 5


@dataclass(frozen=True)
class TimeAxis:
    """The horizontal axis of a chart against time.

    Attributes:
        label: What is written under it.
        scale: What its places are: Matplotlib's dates, seconds, or a count from 1.
        places: Where each point stands.
        breaks: The points that no line joins to the one before.
    """

    label: str
    scale: Literal["date", "seconds", "count"]
    places: np.ndarray
    breaks: np.ndarray

    @classmethod
    def of_dates(cls, label: str, places: np.ndarray) -> Self:
        """Make an axis from `date_places`, on which a line breaks at each long pause."""
        steps = np.diff(places)
        usual = np.median(steps[steps > 0]) if (steps > 0).any() else np.inf
        return cls(label, "date", places, np.flatnonzero(steps > PAUSE * usual) + 1)

    def draw_line(self, axes: Axes, values: np.ndarray, colour: ColorType, width: float) -> Line2D:
        """Join a value for each point by a line, which is open at each break and at each NaN."""
        [line] = axes.plot(self._broken(self.places), self._broken(values), color=colour, lw=width)
        return line

    def draw_band(self, axes: Axes, lows: np.ndarray, highs: np.ndarray, colour: ColorType) -> None:
        """Shade the room between two values for each point, with the same breaks as a line."""
        places, lows, highs = map(self._broken, (self.places, lows, highs))
        axes.fill_between(places, lows, highs, fc=(colour, 0.25), ec=(colour, 0.5), lw=0.6)

    def draw_ticks(self, axes: Axes, is_narrow: bool, most_numbers: int) -> None:
        """Write the label, and dates or numbers that do not collide. Draw the series first."""
        axes.set_xlabel(self.label)
        if self.scale == "date":
            _draw_dates(axes, is_narrow)
            return
        locator = MaxNLocator(most_numbers, integer=self.scale == "count", min_n_ticks=1)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))

    def _broken(self, values: np.ndarray) -> np.ndarray:
        return np.insert(values, self.breaks, np.nan)


def date_places(times: Sequence[datetime | None]) -> np.ndarray:
    """Return where each time stands as its own clock shows it, or NaN for a missing one."""
    places = np.full(len(times), np.nan)
    known = {at: time.replace(tzinfo=None) for at, time in enumerate(times) if time}
    places[[*known]] = dates.date2num([*known.values()])
    return places


def distinct_dates(places: np.ndarray) -> int:
    """Count the different times among `date_places`."""
    return len(np.unique(places[~np.isnan(places)]))


def _draw_dates(axes: Axes, is_narrow: bool) -> None:
    # Round hours are easy to read, but round days would put the 29th or the 31st beside the 1st.
    is_round = bool(np.ptp(axes.get_xlim()) < 4)
    locator = dates.AutoDateLocator(None, 2, 6 if is_narrow else 8, interval_multiples=is_round)
    formatter = dates.ConciseDateFormatter(locator)
    formatter.formats[2] = formatter.zero_formats[2] = formatter.zero_formats[3] = "%d %b"
    formatter.offset_formats[2:5] = "%Y", "%d %b %Y", "%d %b %Y"
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(formatter)
