"""What the public data sets' test rigs tell of a recording: shaft speed, bearing and sensor."""

from torchentropy.data.datasets import cwru, phm2009, qpzz
from torchentropy.data.sources.source import Source


def shaft_rpm(source: Source) -> float | None:
    """Return the shaft's speed if the recording is of a data set that states it."""
    for data_set in (cwru, qpzz, phm2009):
        if (rpm := data_set.shaft_rpm(source)) is not None:
            return rpm
    return None


def bearing_geometry(source: Source) -> tuple[float, ...] | None:
    """Return the geometry of the rig's bearing if the recording is of a data set that gives it.

    Raises:
        ValueError: The recording is of a bearing whose geometry its data set withholds.
    """
    return cwru.bearing_geometry(source) or phm2009.bearing_geometry(source)


def bearing_channels(source: Source) -> tuple[str | int, ...] | None:
    """Return the channels that are nearest to the bearing under test: by default, the source's."""
    return cwru.bearing_channels(source) or source.channels
