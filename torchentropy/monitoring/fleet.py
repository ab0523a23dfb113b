"""Watch a fleet: update each machine, and rank them."""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchentropy.archive.calls import sparing_collector
from torchentropy.archive.computing import Resources
from torchentropy.archive.settings import settings_for
from torchentropy.backends.devices import Device
from torchentropy.common.option_names import option
from torchentropy.common.options import WindowingOptions
from torchentropy.data import Source
from torchentropy.data.columns.rates import check_rate
from torchentropy.data.discovery import Input, Inputs, as_list
from torchentropy.data.sources.conditions import check_rpm
from torchentropy.data.sources.times import DATE_ORDERS, read_times, seconds_of
from torchentropy.data.spelling import plain_spelling
from torchentropy.monitoring.bearing.orders import fault_orders
from torchentropy.monitoring.bearing_check import BearingOptions
from torchentropy.monitoring.features import monitoring_extractor
from torchentropy.monitoring.logbook import Logbook, Request, open_logbooks
from torchentropy.monitoring.machines import MachineInput, find_machines, share_baseline
from torchentropy.monitoring.results import RANKING, Fleet, Machine
from torchentropy.monitoring.timeline import check_times
from torchentropy.monitoring.updating import BaselineChange, FleetUpdater, MachineJob

#: Recordings have ceased after a silence of so many times the machine's longer intervals.
OVERDUE = 3


@sparing_collector()
def monitor(
    inputs: Inputs,
    out: str | os.PathLike[str],
    baseline: int | Inputs | None = None,
    *,
    renew: str | Iterable[str] = (),
    since: str | datetime | None = None,
    dates: str | None = None,
    rate: float | None = None,
    channels: Sequence[str | int] | None = None,
    resample: float | None = None,
    window: int | None = None,
    rpm: float | None = None,
    geometry: Sequence[float] | None = None,
    orders: Sequence[float] | None = None,
    device: Device = None,
    backend: str | None = None,
    readers: int | None = None,
    progress: bool = False,
) -> Fleet:
    """Judge each machine's recordings against its own healthy ones, reading only the new files.

    Each machine keeps its `dates`, `rate`, `channels`, `resample` and `window` for later runs.

    Args:
        inputs: A folder for each machine, files, or a manifest with a `machine` column.
        out: The folder that keeps each machine's history and baseline: new, empty or from a rerun.
        baseline: How many of a machine's first recordings are healthy, or inputs that are. By
            default as in the last run, and at first 100.
        renew: The machines whose baseline starts again with their new recordings, as after repair.
        since: With `renew`, the time at which it starts instead.
        dates: "dmy", "mdy" or "ymd", for dates that can be read two ways.
        rate: The sampling rate in Hz of files that state none.
        channels: Names, or positions from 0. By default, every signal.
        resample: The rate in Hz to bring every recording to.
        window: Samples in a window, 2048 by default.
        rpm, geometry, orders: As for `analyse_bearing`, which then examines the newest recording of
            each machine in watch or alarm. A manifest may state them instead.
        device, backend, readers, progress: As for `extract`.

    Returns:
        Every machine that `out` knows, worst first.

    Raises:
        ValueError: The input or an option is unusable. A bad recording only gets the state "error".
        OSError: Another process is writing to `out`, or its disk is full.
    """
    out, inputs = Path(out).expanduser().resolve(), as_list(inputs)
    rate = None if rate is None else check_rate(rate)
    _check_dates(dates)
    windowing = WindowingOptions(window=window, channels=channels, resample=resample)
    settings = settings_for(monitoring_extractor(), backend, windowing)
    config = settings.to_config()  # A logbook keeps the options as plain values.
    kept = {name: config[name] for name in windowing.given()}
    bearing = _bearing_options(rpm, geometry, orders)
    resources = Resources(device, readers, None, progress)
    resources.check(settings)
    baseline_options = _baseline_options(baseline, renew, since)
    machine_inputs = find_machines(inputs, out)
    for machine_input in machine_inputs.values():
        check_times(machine_input, dates)
    spelt_inputs = [_spelt(item) for item in inputs]

    with open_logbooks(out) as known:
        if not known and not any(machine.sources for machine in machine_inputs.values()):
            raise ValueError(f"{', '.join(spelt_inputs) or 'the input'} holds no recordings")
        jobs = _plan_jobs(machine_inputs, known, baseline_options, dates, out)
        updater = FleetUpdater(out, settings.module, resources, kept, rate, dates, bearing)
        machines = updater.update(jobs)
    _mark_ceased(machines)
    machines.sort(key=_rank)
    return Fleet(machines, updater.failures, spelt_inputs)


class _BaselineOptions(NamedTuple):
    """What `baseline`, `renew` and `since` ask of the whole fleet.

    Attributes:
        request: `baseline` as a logbook keeps it.
        healthy: Its inputs, if it is no number.
        renewed: The names in `renew`, by their plain spelling.
    """

    request: Request | None
    healthy: list[Input]
    renewed: dict[str, str]
    since: str | datetime | None


def _check_dates(dates: str | None) -> None:
    if dates not in (None, *DATE_ORDERS):
        raise ValueError(
            f"{option('dates')} must be one of {', '.join(DATE_ORDERS)}, not {dates!r}"
        )


def _bearing_options(
    rpm: float | None, geometry: Sequence[float] | None, orders: Sequence[float] | None
) -> BearingOptions:
    """Check the bearing's options now, so that they are not first refused in an alarm."""
    rpm = None if rpm is None else check_rpm(rpm)
    fault_orders(geometry, orders)
    return BearingOptions(rpm, geometry, orders)


def _baseline_options(
    baseline: int | Inputs | None, renew: str | Iterable[str], since: str | datetime | None
) -> _BaselineOptions:
    request, healthy = _request(baseline)
    names = [renew] if isinstance(renew, str) else renew
    renewed = {plain_spelling(name): name for name in names}
    if since is not None and not renewed:
        raise ValueError(
            f"{option('since')} says when a baseline is renewed; name the machine with "
            f"{option('renew')}"
        )
    return _BaselineOptions(request, healthy, renewed, since)


def _request(baseline: Any) -> tuple[Request | None, list[Input]]:
    """Return `baseline` as a logbook keeps it, and its inputs if it has any."""
    if baseline is None:
        return None, []
    if isinstance(baseline, Integral | float):
        if not isinstance(baseline, Integral) or int(baseline) < 1:
            raise ValueError(
                f"{option('baseline')} must be a number of recordings from 1, not {baseline}"
            )
        return int(baseline), []
    if not (inputs := as_list(baseline)):
        raise ValueError(f"{option('baseline')} has no input")
    return sorted(map(_spelt, inputs)), inputs


def _plan_jobs(
    inputs: dict[str, MachineInput],
    known: dict[str, Logbook],
    options: _BaselineOptions,
    dates: str | None,
    out: Path,
) -> list[MachineJob]:
    """Return a job for each machine that is in the input or has a logbook."""
    request, healthy, renewed, since = options
    books = {key: Logbook(machine.name) for key, machine in inputs.items()} | known
    if unknown := [name for key, name in renewed.items() if key not in books]:
        names = ", ".join(book.name for book in books.values())
        raise ValueError(f"{option('renew')} names {unknown[0]!r}, but the machines are: {names}")
    # With a renewal, `baseline` leaves alone the other machines that have one.
    concerned = {*renewed, *(inputs.keys() - known)} if renewed else set(inputs)
    asking = {key for key in concerned if request and books[key].is_open_to(request)}
    lent = share_baseline(healthy, {*inputs, *renewed}, out) if asking and healthy else {}
    jobs = []
    for key, book in books.items():
        change = BaselineChange()
        if key in renewed:
            change = BaselineChange(renew=True, since=_renewal_time(since, dates or book.dates))
        if key in asking:
            change = change._replace(request=request, lent=lent.get(key, []))
        jobs.append(MachineJob(book, inputs.get(key, MachineInput(key)), change))
    return jobs


def _spelt(item: Input) -> str:
    """Spell an input the same way from whichever folder it is named."""
    if isinstance(item, Source):
        return item.name
    names_data_set = ":" in str(item)[2:8]  # As "cwru:" does, and a drive's letter does not.
    return os.fspath(item) if names_data_set else str(Path(item).expanduser().resolve())


def _renewal_time(since: str | datetime | None, dates: str | None) -> datetime | None:
    if since is None:
        return None
    if not (time := read_times([str(since)], dates)[0]):
        raise ValueError(
            f"{option('since', since)} is no date; write it as 2024-01-31 or 2024-01-31T14:30"
        )
    return time


def _mark_ceased(machines: Sequence[Machine]) -> None:
    """Point out each machine whose recordings are overdue, by the fleet's newest one."""
    moments = [
        np.unique([seconds_of(reading.time) for reading in machine.readings if reading.time])
        for machine in machines
    ]
    newest = max((own[-1] for own in moments if len(own)), default=0)
    intervals = [np.quantile(np.diff(own), 0.9) if len(own) > 1 else 0 for own in moments]
    for machine, own, interval in zip(machines, moments, intervals, strict=True):
        patience = OVERDUE * (interval or max(intervals))
        if len(own) and newest - own[-1] > patience > 0:
            machine.summary = (
                f"Its recordings ceased on {machine.readings[-1].moment}, "
                f"{_duration(newest - own[-1])} before the fleet's newest. {machine.summary}"
            )
            machine.has_ceased = True
            machine.state = min(machine.state, "ceased", key=RANKING.index)


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:,.0f} seconds"


def _rank(machine: Machine) -> tuple[int, float, str]:
    return RANKING.index(machine.state), -(machine.trend or 0), machine.name
