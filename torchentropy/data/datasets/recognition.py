"""Recognise a public data set's file wherever it lies, and supply what it does not state."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from torchentropy.data.columns.column import FileColumn
from torchentropy.data.columns.rates import Rate
from torchentropy.data.datasets import cwru, phm2009


def rate_by_file_name(name: str) -> Rate | None:
    """Return the rate to assume for a file that is named like a data set's."""
    if phm2009.FILE_NAME.match(name):
        return Rate(phm2009.RATE, "its name, as a PHM 2009 run", assumed=True)
    return None


def known_signals(
    path: Path, variables: Iterable[str], asked: Collection[str]
) -> dict[str, FileColumn]:
    """Return a column for each variable that is named like a data set's signal.

    Some CWRU files hold a stray copy of another record, which is left out unless it is `asked` for.
    """
    found = cwru.signal_variables(variables)
    if not found:
        return {}
    own = cwru.own_number(path, {number for number, _ in found.values()})
    columns = {}
    for name, (number, channel) in found.items():
        if number == own:
            columns[name] = FileColumn(channel, path=name)
        elif own is None or name in asked:
            # With no record of its own, each keeps to a group, and the user has to choose.
            columns[name] = FileColumn(name, path=f"{number}/{name}")
    return columns


def rate_of_known_signal(name: str, samples: Any) -> Rate | None:
    """Return the published rate of one of the variables that `known_signals` finds."""
    number, _ = cwru.signal_variables([name])[name]
    if not (record := cwru.record_for(number)):
        return None
    if cwru.is_as_published(record, samples):
        return Rate(record.rate, f"CWRU record {record.number}")
    return Rate(record.rate, f"names like those of CWRU record {record.number}", assumed=True)
