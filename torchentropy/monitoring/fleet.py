"""Watch a fleet: update each machine, and rank them."""

import os
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from torchentropy.archive.calls import sparing_collector
from torchentropy.archive.computing import Resources
from torchentropy.archive.settings import settings_for
from torchentropy.backends.devices import Device
from torchentropy.common.option_names import option
from torchentropy.common.options import WindowingOptions
from torchentropy.data import Source
from torchentropy.data.columns.rates import check_rate
from torchentropy.data.columns.units import unit_of
from torchentropy.data.discovery import Input, Inputs, as_list
from torchentropy.data.sources.conditions import check_rpm
from torchentropy.data.sources.times import DATE_ORDERS, read_times
from torchentropy.data.spelling import plain_spelling
from torchentropy.monitoring.bearing.orders import fault_orders
from torchentropy.monitoring.bearing.tachometer import tachometer_of
from torchentropy.monitoring.features import monitoring_extractor
from torchentropy.monitoring.health.advice import Finding
from torchentropy.monitoring.health.conclusion import conclude
from torchentropy.monitoring.health.standing import Standing, mark_ceased, standing_of
from torchentropy.monitoring.history.identity import pair_machines
from torchentropy.monitoring.history.logbook import Logbook, Request, holding, read_logbooks
from torchentropy.monitoring.history.periods import BaselineChange
from torchentropy.monitoring.machines import MachineInput, find_machines, share_baseline
from torchentropy.monitoring.migrations import upgrade_logbook
from torchentropy.monitoring.results import RANKING, Fleet, Machine
from torchentropy.monitoring.rotor.severity import check_iso_group
from torchentropy.monitoring.timeline import check_times
from torchentropy.monitoring.updating import FleetUpdater, MachineJob


@sparing_collector()
def monitor(
    inputs: Inputs,
    out: str | os.PathLike[str],
    baseline: int | Inputs | None = None,
    *,
    renew: str | Iterable[str] = (),
    since: str | datetime | None = None,
    accept: str | Iterable[str] = (),
    dates: str | None = None,
    rate: float | None = None,
    channels: Sequence[str | int] | None = None,
    resample: float | None = None,
    window: int | None = None,
    signal_unit: str | None = None,
    iso_group: str | None = None,
    rpm: float | None = None,
    geometry: Sequence[float] | None = None,
    orders: Sequence[float] | None = None,
    tacho: str | int | None = None,
    pulses: int | None = None,
    device: Device = None,
    backend: str | None = None,
    readers: int | None = None,
    progress: bool = False,
) -> Fleet:
    """Judge each machine's recordings against its own healthy ones, reading only the new files.

    Each machine keeps the options from `dates` to `pulses` for later runs.

    Args:
        inputs: A folder for each machine, files, or a manifest with a `machine` column.
        out: The folder that keeps each machine's history and baseline: new, empty or from a rerun.
        baseline: How many of a machine's first recordings are healthy, or inputs that are. By
            default as in the last run, and at first 100, or as few as five if they span 30 days.
        renew: The machines whose baseline starts again with their new recordings, as after repair.
            An alarm stays while those look like the fault.
        since: With `renew`, the time at which it starts instead.
        accept: The machines whose renewed baseline counts even if it looks like the fault.
        dates: "dmy", "mdy" or "ymd", for dates that can be read two ways.
        rate: The sampling rate in Hz of files that state none.
        channels: Names, or positions from 0. By default, every signal.
        resample: The rate in Hz to bring every recording to.
        window: Samples in a window, 2048 by default, or fewer for shorter snapshots.
        signal_unit: The unit of files that state none, such as "g", "m/s2" or "mm/s". With a unit,
            each recording gets its velocity in mm/s and its ISO 20816-3 zone.
        iso_group: "2-rigid" or "2-flexible" for 15 to 300 kW, and "1-rigid" or "1-flexible" above.
            By default the last, which is the most lenient.
        rpm, geometry, orders: As for `analyse_bearing`, which then examines every recording. A
            manifest may state them instead. A speed alone gives the orders of lines.
        tacho, pulses: As for `analyse_bearing`. That channel is never judged as vibration.
        device, backend, readers, progress: As for `extract`.

    Returns:
        Every machine that `out` knows, worst first.

    Raises:
        ValueError: An option is unusable, or all of the input is. What is wrong with one machine or
            recording only gives that the state "error".
        OSError: Another process is writing to `out`, or it cannot be written.
    """
    out, inputs = Path(out).expanduser().resolve(), as_list(inputs)
    rate = None if rate is None else check_rate(rate)
    _check_dates(dates)
    windowing = WindowingOptions(window=window, channels=channels, resample=resample)
    settings = settings_for(monitoring_extractor(windowing.window), backend, windowing)
    config = settings.to_config()  # A logbook keeps the options as plain values.
    kept = {name: config[name] for name in windowing.given()}
    if tachometer := tachometer_of(tacho, pulses):
        kept["tacho"] = tachometer.channel
        if pulses:
            kept["pulses"] = tachometer.pulses
    kept |= _bearing_options(rpm, geometry, orders) | _severity_options(signal_unit, iso_group)
    resources = Resources(device, readers, None, progress, backend)
    resources.check(settings)
    baseline_options = _baseline_options(baseline, renew, since, accept)
    machine_inputs = find_machines(inputs, out)
    spelt_inputs = [_spelt(item) for item in inputs]

    with holding(out):
        books = read_logbooks(out, upgrade_logbook)
        updater = FleetUpdater(resources, kept, rate, dates)
        pairs = pair_machines(machine_inputs, books, out, updater.digests)
        _refuse_unusable(pairs, dates)
        if not books and not any(machine.sources for machine in machine_inputs):
            raise ValueError(f"{', '.join(spelt_inputs) or 'the input'} holds no recordings")
        standings = updater.update(_plan_jobs(pairs, baseline_options, dates, out))
    return Fleet(_ranked(standings), updater.failures, spelt_inputs)


def logged_fleet(out: Path) -> Fleet:
    """Return how the machines in an output folder stand by their logbooks, reading no recording."""
    books = read_logbooks(out.expanduser(), upgrade_logbook)
    return Fleet(_ranked([standing_of(book) for book in books if book.entries]), {}, [])


def _refuse_unusable(pairs: list[tuple[Logbook, MachineInput | None]], dates: str | None) -> None:
    """Check the times of new machines, and refuse the run if it has only unusable new ones."""
    given = [(book, machine) for book, machine in pairs if machine]
    troubles = []
    for book, machine in given:
        if book.entries or book.damage:
            continue
        try:
            check_times(machine, dates)
        except ValueError as error:
            machine.trouble = error
        if machine.trouble:
            troubles.append(machine.trouble)
    if troubles and len(troubles) == len(given):
        raise troubles[0]


class _BaselineOptions(NamedTuple):
    """What `baseline`, `renew`, `since` and `accept` ask of the whole fleet.

    Attributes:
        request: `baseline` as a logbook keeps it.
        healthy: Its inputs, if it is no number.
        renewed, accepted: The names in `renew` and in `accept`, by their plain spelling.
    """

    request: Request | None
    healthy: list[Input]
    renewed: dict[str, str]
    since: str | datetime | None
    accepted: dict[str, str]


def _check_dates(dates: str | None) -> None:
    if dates not in (None, *DATE_ORDERS):
        raise ValueError(
            f"{option('dates')} must be one of {', '.join(DATE_ORDERS)}, not {dates!r}"
        )


def _bearing_options(
    rpm: float | None, geometry: Sequence[float] | None, orders: Sequence[float] | None
) -> dict[str, Any]:
    """Check the bearing's options, and return those that were given as a logbook keeps them."""
    options: dict[str, Any] = {} if rpm is None else {"rpm": check_rpm(rpm)}
    if fault_orders(geometry, orders):  # Either takes the place of the other.
        options["geometry"] = None if geometry is None else [*map(float, geometry)]
        options["orders"] = None if orders is None else [*map(float, orders)]
    return options


def _severity_options(signal_unit: str | None, iso_group: str | None) -> dict[str, Any]:
    """Check the options of the zones, and return those that were given."""
    options = {} if iso_group is None else {"iso_group": check_iso_group(iso_group)}
    if signal_unit is not None:
        if not (unit := unit_of("", str(signal_unit))):
            raise ValueError(
                f"{option('signal_unit')} must be a unit such as g, m/s2, mm/s, in/s or um, "
                f"not {signal_unit!r}"
            )
        options["signal_unit"] = unit
    return options


def _baseline_options(
    baseline: int | Inputs | None,
    renew: str | Iterable[str],
    since: str | datetime | None,
    accept: str | Iterable[str],
) -> _BaselineOptions:
    request, healthy = _request(baseline)
    renewed = _by_plain_spelling(renew)
    if since is not None and not renewed:
        raise ValueError(
            f"{option('since')} says when a baseline is renewed; name the machine with "
            f"{option('renew')}"
        )
    return _BaselineOptions(request, healthy, renewed, since, _by_plain_spelling(accept))


def _by_plain_spelling(names: str | Iterable[str]) -> dict[str, str]:
    return {plain_spelling(name): name for name in ([names] if isinstance(names, str) else names)}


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
    pairs: list[tuple[Logbook, MachineInput | None]],
    options: _BaselineOptions,
    dates: str | None,
    out: Path,
) -> list[MachineJob]:
    """Return a job for each machine that is in the input or has a logbook."""
    request, healthy, renewed, since, accepted = options
    books = {plain_spelling(book.name): book for book, _ in pairs}
    _check_names(books, options)
    given = {plain_spelling(book.name) for book, machine in pairs if machine}
    # With a renewal, `baseline` leaves alone the other machines that have one.
    concerned = {*renewed, *(key for key in given if not books[key].entries)} if renewed else given
    asking = {key for key in concerned if request and books[key].is_open_to(request)}
    lent = share_baseline(healthy, {*given, *renewed}, out) if asking and healthy else {}
    jobs = []
    for book, machine in pairs:
        key = plain_spelling(book.name)
        change = BaselineChange(renew=key in renewed, accept=key in accepted)
        if change.renew:
            change = change._replace(since=_renewal_time(since, dates or book.dates))
        if key in asking:
            change = change._replace(request=request, lent=lent.get(key, []))
        jobs.append(MachineJob(book, machine, change))
    return jobs


def _check_names(books: dict[str, Logbook], options: _BaselineOptions) -> None:
    """Refuse a renewal or an acceptance that does not fit the machine that it names."""
    for keyword, named in (("renew", options.renewed), ("accept", options.accepted)):
        if unknown := [name for key, name in named.items() if key not in books]:
            names = ", ".join(book.name for book in books.values())
            raise ValueError(
                f"{option(keyword)} names {unknown[0]!r}, but the machines are: {names}"
            )
    for key, name in options.accepted.items():
        if key not in options.renewed and len(books[key].periods) == 1:
            raise ValueError(f"{name} has no renewal to accept; give {option('renew', name)} too")
    for key, name in options.renewed.items():
        entries = books[key].entries
        if options.since and entries and not any(entry.time for entry in entries):
            raise ValueError(f"the recordings of {name} have no times; leave {option('since')} out")


def _spelt(item: Input) -> str:
    """Spell an input the same way from whichever folder it is named."""
    if isinstance(item, Source):
        return item.name
    names_data_set = ":" in str(item)[2:8]  # As "cwru:" does, and a drive's letter does not.
    return os.fspath(item) if names_data_set else str(Path(item).expanduser().resolve())


def _renewal_time(since: str | datetime | None, dates: str | None) -> datetime | None:
    if since is None:
        return None
    if not (start := read_times([str(since)], dates)[0]):
        raise ValueError(
            f"{option('since', since)} is no date; write it as 2024-01-31 or 2024-01-31T14:30"
        )
    return start


def _ranked(standings: Sequence[Standing]) -> list[Machine]:
    now = time.time()
    mark_ceased(standings, now)
    for standing in standings:
        conclude(standing, now)
    return sorted((standing.machine for standing in standings), key=_rank)


def _rank(machine: Machine) -> tuple[int, bool, float, str]:
    is_plain = machine.finding.kind in (Finding.HEALTHY, Finding.LEARNING)
    return RANKING.index(machine.state), is_plain, -(machine.rise or 0), machine.name
