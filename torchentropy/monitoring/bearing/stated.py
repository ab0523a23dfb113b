"""The shaft's speed and the bearing, as a manifest, a data set or the file states them."""

from dataclasses import replace

from torchentropy.data.datasets import mfpt, rigs
from torchentropy.data.formats.opening import open_recording
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.sources.conditions import bearing_geometry, bearing_orders, shaft_rpm
from torchentropy.data.sources.source import Source
from torchentropy.monitoring.bearing.orders import FaultOrders, fault_orders


def stated_rpm(source: Source) -> float | None:
    """Return the speed in rpm that the recording's data set or manifest states.

    Raises:
        ValueError: The manifest's speed is unreadable, or has no unit.
    """
    rpm = rigs.shaft_rpm(source)
    return shaft_rpm(source.groups) if rpm is None else rpm


def rpm_in_file(source: Source, windowing: Windowing) -> float | None:
    """Return the speed in rpm that a header line, a variable or an attribute of the file gives."""
    channels, rate = windowing.channels or source.channels, source.rate or windowing.rate
    with open_recording(source.path, channels, rate) as opened:
        paths = opened.settings()
    settings = {path.rpartition("/")[2]: str(value) for path, value in paths.items()}
    # Loggers write 0 where they had no tachometer.
    filled = {name: value for name, value in settings.items() if value.strip("0.,")}
    return mfpt.shaft_rpm(settings) or shaft_rpm(filled)


def stated_orders(source: Source) -> FaultOrders | None:
    """Return the bearing's fault orders, from a manifest's columns or else from the data set."""
    listed = fault_orders(bearing_geometry(source.groups), bearing_orders(source.groups))
    return listed or fault_orders(rigs.bearing_geometry(source))


def at_the_bearing(source: Source) -> Source:
    """Return the source at its own rate, with its data set's sensor that is nearest the bearing."""
    return replace(source, resample=None, channels=rigs.bearing_channels(source))
