"""The unit that stays on one side of a split: a value of a condition, or else a recording."""

from collections.abc import Sequence
from typing import NamedTuple

from torchentropy.data.curation import plain_spelling, some
from torchentropy.data.records import Record


class Units(NamedTuple):
    """What is held out.

    Attributes:
        name: A condition such as "load", "recording", or one of the caller's other ways.
        groups: If it is a condition, each recording's value, spelt alike for those of one unit.
    """

    name: str
    groups: list[str] | None


def find_units(
    records: Sequence[Record], wanted: str | None, option: str, other_ways: Sequence[str] = ()
) -> Units:
    """The units that `option` asks for: by default the `group` column, or else recordings."""
    conditions = sorted({name for record in records for name in record.groups})
    name = wanted or ("group" if "group" in conditions else "recording")
    name = name if name in conditions else name.lower()
    if name in conditions:
        if lacking := [record.name for record in records if name not in record.groups]:
            raise ValueError(
                f"no {name} is given for {some(lacking)}; fill it in, or set {option} to recording"
            )
        return Units(name, [plain_spelling(record.groups[name]) for record in records])
    if name not in ("recording", *other_ways):
        choices = ", ".join(["recording", *other_ways, *conditions])
        raise ValueError(
            f"there is no {name!r} to hold out; choose one of {choices}, or give a manifest "
            "with that column"
        )
    return Units(name, None)
