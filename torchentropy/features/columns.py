"""What each column of features is, so that nothing has to parse its name."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torchentropy.methods.views import Position


class Column(NamedTuple):
    """The description of one feature: its name, its channel and its frequency band.

    Attributes:
        name: Its name in a table, such as `mhde.DE.node0`.
        block: The start of that name, which the columns of one block share.
        channel: Its channel. None for a value of all channels together.
        label: The end of its name, such as "node0" or "log-rms"; empty for a whole window.
        kind: "node", "scale", "mode", "part" or "bin", if it is of a single numbered family.
        number: Its number in that family.
        relative_band: The frequencies that it stands for, `(low, high)`, as shares of the sampling
            rate. A tone in a node's or a bin's band is stronger there than in any other. A scale's
            band ends at half the coarse series' rate. The filters of nodes and scales are gentle,
            so much comes through from outside the band.
        rate: The sampling rate in Hz, if known.
        path: For a view with an `each`, which has no single `kind`: the `(kind, number)` of each
            step from the outermost view inward. The band is then the first step's.
        band: `relative_band` in Hz, or None if that or the rate is unknown.
    """

    name: str
    block: str = ""
    channel: str | None = None
    label: str = ""
    kind: str | None = None
    number: int | None = None
    relative_band: tuple[float, float] | None = None
    rate: float | None = None
    path: tuple[tuple[str, int], ...] = ()

    @property
    def band(self) -> tuple[float, float] | None:
        if self.relative_band is None or self.rate is None:
            return None
        low, high = self.relative_band
        return low * self.rate, high * self.rate


def channel_columns(
    channels: Iterable[str | None], labels: Sequence[str], paths: Sequence[Sequence[Position]]
) -> list[Column]:
    """List a block's columns: the `labels` of each channel in turn, where None is all of them."""
    columns = []
    for channel in channels:
        group = "all" if channel is None else channel
        for label, path in zip(labels, paths, strict=True):
            column = Column(f"{group}.{label}" if label else group, channel=channel, label=label)
            if len(path) == 1:
                column = column._replace(**path[0]._asdict())
            elif path:
                steps = tuple((position.kind, position.number) for position in path)
                column = column._replace(relative_band=path[0].relative_band, path=steps)
            columns.append(column)
    return columns


def band_words(first: Column, last: Column) -> str:
    """Word the frequencies from the start of one column's band to the end of another's."""
    assert first.relative_band
    assert last.relative_band
    low, high = first.relative_band[0], last.relative_band[1]
    if first.rate is None:
        return f"{low:.3g} to {high:.3g} of the sampling rate"
    scale, unit = (1000, "kHz") if high * first.rate >= 1000 else (1, "Hz")
    return f"{low * first.rate / scale:.3g} to {high * first.rate / scale:.3g} {unit}"
