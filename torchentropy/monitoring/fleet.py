"""Watch a fleet: update each machine, and rank them."""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.archive.calls import sparing_collector
from torchentropy.archive.computing import Resources
from torchentropy.archive.settings import settings_for
from torchentropy.backends.devices import Device
from torchentropy.common.options import WindowingOptions
from torchentropy.data import Source
from torchentropy.data.columns.rates import check_rate
from torchentropy.data.discovery import Input, Inputs, as_list
from torchentropy.data.sources.conditions import check_rpm
from torchentropy.data.sources.times import DATE_ORDERS, read_times, seconds_of
from torchentropy.data.spelling import plain_spelling
from torchentropy.monitoring.bearing.orders import fault_orders
from torchentropy.monitoring.bearing_check import Shaft
from torchentropy.monitoring.features import monitoring_extractor
from torchentropy.monitoring.logbook import Logbook, Request, open_logbooks
from torchentropy.monitoring.machines import MachineInput, find_machines, share_baseline
from torchentropy.monitoring.results import RANKING, Fleet, Machine
from torchentropy.monitoring.timeline import check_times
from torchentropy.monitoring.updating import MachineJob, Round, Wishes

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

    Raises:
        ValueError: The input or an option is unusable. A bad recording only gets the state "error".
        OSError: Another process is writing to `out`, or its disk is full.
    """
    out, inputs = Path(out).expanduser().resolve(), as_list(inputs)
    rate = None if rate is None else check_rate(rate)
    if dates not in (None, *DATE_ORDERS):
        raise ValueError(f"--dates must be one of {', '.join(DATE_ORDERS)}, not {dates!r}")
    options: dict[str, Any] = {"window": window, "channels": channels, "resample": resample}
    settings = settings_for(monitoring_extractor(), backend, WindowingOptions(**options))
    config = settings.to_config()
    options = {name: config[name] for name, value in options.items() if value is not None}
    shaft = Shaft(None if rpm is None else check_rpm(rpm), geometry, orders)
    fault_orders(geometry, orders)  # Impossible geometry is refused now, and not in an alarm.
    resources = Resources(device, readers, None, progress)
    resources.check(settings)
    request, healthy = _request(baseline)
    renewed = {plain_spelling(one): one for one in ([renew] if isinstance(renew, str) else renew)}
    if since is not None and not renewed:
        raise ValueError("--since says when a baseline is renewed; give --renew MACHINE too")
    deliveries = find_machines(inputs, out)
    for delivery in deliveries.values():
        check_times(delivery, dates)

    with open_logbooks(out) as known:
        books = {key: Logbook(one.name) for key, one in deliveries.items()} | known
        if not known and not any(one.sources for one in deliveries.values()):
            raise ValueError(f"{', '.join(map(_spelt, inputs)) or 'the input'} holds no recordings")
        if unknown := [name for key, name in renewed.items() if key not in books]:
            names = ", ".join(book.name for book in books.values())
            raise ValueError(f"--renew names {unknown[0]!r}, but the machines are: {names}")
        # With --renew, a --baseline leaves the other machines' baselines alone.
        concerned = {*renewed, *(key for key in deliveries if not renewed or key not in known)}
        asking = {key for key in concerned if request and books[key].is_open_to(request)}
        lent = share_baseline(healthy, {*deliveries, *renewed}, out) if asking and healthy else {}
        jobs = []
        for key, book in books.items():
            wishes = Wishes()
            if key in renewed:
                wishes = Wishes(renew=True, since=_renewal_time(since, dates or book.dates))
            if key in asking:
                wishes = wishes._replace(request=request, lent=lent.get(key, []))
            jobs.append(MachineJob(book, deliveries.get(key, MachineInput(key)), wishes))
        this_round = Round(out, settings.module, resources, options, rate, dates, shaft)
        machines = this_round.update(jobs)
    _mark_ceased(machines)
    machines.sort(key=lambda one: (RANKING.index(one.state), -(one.trend or 0), one.name))
    return Fleet(machines, this_round.failures, [*map(_spelt, inputs)])


def _request(baseline: Any) -> tuple[Request | None, list[Input]]:
    """`--baseline` as a logbook keeps it, and its inputs if it has any."""
    if baseline is None:
        return None, []
    if isinstance(baseline, Integral | float):
        if not isinstance(baseline, Integral) or int(baseline) < 1:
            raise ValueError(f"--baseline must be a number of recordings from 1, not {baseline}")
        return int(baseline), []
    if not (inputs := as_list(baseline)):
        raise ValueError("--baseline has no input")
    return sorted(map(_spelt, inputs)), inputs


def _spelt(item: Input) -> str:
    """An input, the same from whichever folder it is named."""
    if isinstance(item, Source):
        return item.name
    return os.fspath(item) if ":" in str(item)[2:8] else str(Path(item).expanduser().resolve())


def _renewal_time(since: str | datetime | None, dates: str | None) -> datetime | None:
    if since is None:
        return None
    if not (time := read_times([str(since)], dates)[0]):
        raise ValueError(
            f"--since {since!r} is no date; write it as 2024-01-31 or 2024-01-31T14:30"
        )
    return time


def _mark_ceased(machines: Sequence[Machine]) -> None:
    moments = [np.unique([seconds_of(r.time) for r in one.readings if r.time]) for one in machines]
    newest = max((own[-1] for own in moments if len(own)), default=0)
    intervals = [np.quantile(np.diff(own), 0.9) if len(own) > 1 else 0 for own in moments]
    for machine, own, interval in zip(machines, moments, intervals, strict=True):
        if len(own) and newest - own[-1] > OVERDUE * (interval or max(intervals)) > 0:
            machine.summary = (
                f"Its recordings ceased on {machine.readings[-1].moment}, "
                f"{_duration(newest - own[-1])} before the fleet's newest. {machine.summary}"
            )
            machine.has_ceased = True
            machine.state = min(machine.state, "ceased", key=RANKING.index)


def _duration(seconds: float) -> str:
    units = {"days": 86_400, "hours": 3_600, "minutes": 60}
    name = next((name for name, length in units.items() if seconds >= 2 * length), "seconds")
    return f"{seconds / units.get(name, 1):,.0f} {name}"
