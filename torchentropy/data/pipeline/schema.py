"""The rules by which recordings come to share one rate and one set of channels."""

import logging
import math
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from itertools import zip_longest

from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.data.columns.units import unit_of
from torchentropy.data.pipeline.resampling import COMMON_BAND

logger = logging.getLogger(__name__)

# Rates worked out from time columns differ in their last digits.
RATE_TOLERANCE = 1e-3
#: A recording is odd, and fails alone, if it differs from this share of the others.
MAJORITY = 0.9
_SPELLINGS_SHOWN = 8


class MismatchError(ValueError):
    """Recordings differ in rate or channels, so their features are not comparable."""


class SchemaNote(StrEnum):
    """The kinds of note on how a recording was brought to a model's schema."""

    RESAMPLED = "resampled"
    RATE_ASSUMED = "rate_assumed"
    RATE_UNCHECKED = "rate_unchecked"
    CHANNELS_BY_POSITION = "channels_by_position"


@dataclass(frozen=True)
class Header:
    """A recording's channels and rate. Two headers are equal if these and the units are.

    Attributes:
        rate: The rate of its windows, if that is known.
        units: Each channel's unit, if the file states any apart from the names.
        file_rate: The rate before resampling.
        name: The recording's name, for messages.
        label: The recording's class.
    """

    channels: tuple[str, ...]
    rate: float | None = None
    units: tuple[str, ...] = ()
    file_rate: float | None = field(default=None, compare=False)
    name: str = field(default="", compare=False)
    label: str | None = field(default=None, compare=False)

    @property
    def named_units(self) -> tuple[tuple[str, str], ...]:
        """Each channel's name, and the unit that the file or that name states, if any."""
        return tuple(zip(self.channels, _units(self.channels, self.units), strict=True))


@dataclass(frozen=True)
class Schema:
    """The channels and rate that recordings need, to stand in one table or be judged by one model.

    Attributes:
        channels: The names in the columns.
        rate: None until a recording states one.
        names: What recordings must call their channels, in the order of the columns. None where
            no recording has named them yet.
        positional: The user matched the channels up, so their names are not compared.
        units: Each channel's unit, or "" until a recording states it.
        is_fixed: Recordings have no say in it, as in a model's. Each is brought to it, where that
            loses nothing that it relies on, and fails otherwise.
        file_rate: The rate that a fixed schema takes for a file that states none.
        band: The frequency above which a fixed schema relies on nothing, if there is one.
        picks_by_name: Look for `channels` by name, among any others that the file has.
        has_closing_window: One more window ends with a recording's last sample, since a failure
            may begin in the samples that fill no whole one.
    """

    channels: tuple[str, ...]
    rate: float | None = None
    names: tuple[str, ...] | None = None
    positional: bool = False
    units: tuple[str, ...] = ()
    is_fixed: bool = False
    file_rate: float | None = None
    band: float | None = None
    picks_by_name: bool = False
    has_closing_window: bool = False

    @classmethod
    def of(cls, headers: Iterable[Header], positional: bool) -> "Schema | None":
        """Make the schema of the first header, completed by those of the rest that fit it."""
        schema = None
        for header in dict.fromkeys(headers):
            schema = schema or cls(header.channels, positional=positional)
            if schema.fits(header):
                schema = schema.completed_by(header)
        return schema

    def completed_by(self, header: Header) -> "Schema":
        """Take the rate, names and units of a header that fits, where this schema has none."""
        names = self.names
        if not names and not are_unnamed(header.channels):
            names = header.channels
        found = _units(header.channels, header.units)
        order = self.order(header.channels, header.units) or ()
        units = tuple(own or found[at] for own, at in zip_longest(self.units, order))
        return replace(self, rate=self.rate or header.rate, names=names, units=units)

    def order(
        self, channels: tuple[str, ...], units: tuple[str, ...] = ()
    ) -> tuple[int, ...] | None:
        """Find each column's channel among `channels`, or give None if they are other channels."""
        if len(channels) != len(self.channels):
            return None
        return _order(None if self.positional else self.names, self.units, channels, units)

    def has_rate(self, rate: float | None) -> bool:
        """Tell whether windows at this rate are comparable. An unknown rate is taken to be."""
        return not (rate and self.rate) or math.isclose(rate, self.rate, rel_tol=RATE_TOLERANCE)

    def fits(self, header: Header) -> bool:
        """Tell whether a recording with this header can be read to the schema."""
        return self.has_rate(header.rate) and self.order(header.channels, header.units) is not None

    def difference(self, header: Header, other: str) -> str:
        """Say how a header that does not fit differs from `other`, in words to follow its name."""
        if not self.has_rate(header.rate):
            return f"is at {header.rate:g} Hz, against {self.rate:g} Hz in {other}"
        found = _described(header.channels, header.units)
        own = _described(self.names or self.channels, self.units)
        return f"has the channels {found}, against {own} in {other}"

    def remedy(self, header: Header) -> str:
        """Say what would make this schema's recordings and one with this header alike."""
        if header.rate and self.rate and not self.has_rate(header.rate):
            return f"add {_rate_option(min(header.rate, self.rate))} to bring them to one rate"
        if replace(self, units=()).fits(header):
            return "their units differ, so convert them to one unit, or keep them apart"
        own = self.names or self.channels
        common = [channel for channel in own if channel in header.channels]
        positions = list(range(min(len(own), len(header.channels))))
        example = option("channels", common or positions)
        return f"choose the ones to use by name or position, such as {example}"

    def plan_rate(self, stated: float | None) -> tuple[float | None, float | None, list[Note]]:
        """Decide how a file comes to a fixed schema's rate.

        Returns:
            The rate to take for the file, the rate to resample it to if any, and notes on both.

        Raises:
            ValueError: It was recorded too slowly to hold what the schema relies on.
        """
        rate, target, notes = stated or self.file_rate, None, []
        if stated and not self.rate:
            text = f"It is at {stated:g} Hz, but the model's rate is unknown: not checked"
            notes.append(Note(SchemaNote.RATE_UNCHECKED, text, rate=stated))
        elif rate and self.rate and not self.has_rate(rate):
            enough = 2 * (self.band or math.inf) / COMMON_BAND
            if rate < min(self.rate, self.file_rate or math.inf, enough) * (1 - RATE_TOLERANCE):
                raise ValueError(
                    f"it is at {rate:g} Hz and lacks the upper frequencies that the model, at "
                    f"{self.rate:g} Hz, relies on; record faster, or train with "
                    f"{_rate_option(rate)}"
                )
            target = self.rate
            text = f"Resampled from {rate:g} Hz to the model's {target:g} Hz"
            notes.append(Note(SchemaNote.RESAMPLED, text, from_rate=rate, to_rate=target))
        if rate and not stated:
            text = f"It states no rate, and is taken to be at {rate:g} Hz (see {option('rate')})"
            notes.append(Note(SchemaNote.RATE_ASSUMED, text, rate=rate))
        return rate, target, notes

    def match_channels(self, channels: tuple[str, ...], units: tuple[str, ...] = ()) -> list[Note]:
        """Check a file's channels against a fixed schema, and note any that match by position.

        Raises:
            ValueError: They are other channels, or are in other units.
        """
        own, found = ", ".join(self.channels), ", ".join(channels)
        order = self.order(channels, units)
        if order is None and replace(self, units=()).order(channels):
            raise ValueError(
                f"the model needs {_described(self.channels, self.units)} but this has "
                f"{_described(channels, units)}; convert it to the model's units"
            )
        if order is None:
            raise ValueError(
                f"the model needs the channels {own} but this has {found}; "
                f"if they are there under other names, give those with {option('channels')}"
            )
        if _folded(channels[at] for at in order) == _folded(self.channels):
            return []
        text = f"Read {found} as the model's {own}"
        facts = {"channels": list(channels), "read_as": list(self.channels)}
        return [Note(SchemaNote.CHANNELS_BY_POSITION, text, **facts)]


def are_unnamed(channels: Iterable[str | int]) -> bool:
    """Tell whether channels are positions, or the names that readers make up from positions."""
    return all(re.fullmatch(r"ch\d+", name) for name in channels if isinstance(name, str))


def majority_schema(headers: Sequence[Header], positional: bool) -> Schema | None:
    """Find the schema that most recordings fit. The first of them names the columns."""
    if not headers:
        return None
    count = statistics.mode(len(header.channels) for header in headers)
    headers = [header for header in headers if len(header.channels) == count]
    rates = [header.rate for header in headers if header.rate]
    rate = statistics.median_low(rates) if rates else None
    votes = Counter(replace(header, rate=rate) for header in headers)
    usual = Schema.of((header for header, _ in votes.most_common()), positional)
    assert usual
    return Schema.of([header for header in headers if usual.fits(header)] or headers, positional)


def common_band(rates: Iterable[tuple[float | None, float | None]]) -> float | None:
    """Choose where to cut off recordings, given each one's rate before and after resampling.

    Recorders and resampling filters all fall off near their own Nyquist frequency, and a classifier
    would learn those edges. None if the recordings share one rate, and so one edge.
    """
    known = [(before, after) for before, after in rates if before and after]
    befores = [before for before, _ in known]
    if not known or math.isclose(min(befores), max(befores), rel_tol=RATE_TOLERANCE):
        return None
    return COMMON_BAND * min(map(min, known)) / 2


def require_majority(headers: Sequence[Header], schema: Schema, share: float = MAJORITY) -> None:
    """Refuse recordings of which some do not fit, and yet are not few enough to be called odd."""
    counts = Counter(headers)
    usual = {header: count for header, count in counts.items() if schema.fits(header)}
    for odd in counts:
        if odd in usual:
            continue
        own = Schema(odd.channels, positional=schema.positional).completed_by(odd)
        unlike = sum(count for header, count in usual.items() if not own.fits(header))
        if unlike < share * (len(headers) - 1) or 2 * unlike <= len(headers):
            other = next((header.name for header in counts if not own.fits(header)), "the others")
            raise _mismatch(odd.name, odd, schema, other)


def unmatched_labels(
    headers: Sequence[Header], schema: Schema, stored: Collection[str | None]
) -> dict[str | None, Header]:
    """Find the labels that no fitting or `stored` recording has, each with its first header."""
    fitting = {None, *stored, *(header.label for header in headers if schema.fits(header))}
    return {header.label: header for header in reversed(headers) if header.label not in fitting}


def require_every_label(
    headers: Sequence[Header], schema: Schema, stored: Collection[str | None]
) -> None:
    """Refuse to lose a whole class to the rule for odd recordings."""
    for label, odd in unmatched_labels(headers, schema, stored).items():
        subject = f"no recording of {label!r} is like the others: {odd.name}"
        raise _mismatch(subject, odd, schema, "the rest")


def warn_of_names(headers: Iterable[Header], schema: Schema) -> None:
    """Log a warning if channels of different names were taken to be the same."""
    spellings: dict[tuple[str, ...], str] = {}
    for channels in dict.fromkeys([schema.channels, *(header.channels for header in headers)]):
        spellings.setdefault(_folded(channels), ",".join(channels))
    if len(spellings) > 1:
        names = " | ".join(list(spellings.values())[:_SPELLINGS_SHOWN])
        logger.warning("Channels with different names were matched by position: %s", names)


def _mismatch(subject: str, header: Header, schema: Schema, other: str) -> MismatchError:
    return MismatchError(
        f"{subject} {schema.difference(header, other)}, and such features are not comparable; "
        f"{schema.remedy(header)}"
    )


def _rate_option(rate: float) -> str:
    """Spell the option that resamples to a rate, without the last digits of an inferred one."""
    return option("resample", float(f"{rate:g}"))


@lru_cache(maxsize=256)
def _order(
    names: tuple[str, ...] | None,
    units: tuple[str, ...],
    channels: tuple[str, ...],
    stated_units: tuple[str, ...],
) -> tuple[int, ...] | None:
    order = _order_by_name(names, channels)
    if order is None:
        return None
    found = _units(channels, stated_units)
    for unit, at in zip(units, order, strict=False):
        if unit and found[at] not in ("", unit):
            return None
    return order


def _order_by_name(
    names: tuple[str, ...] | None, channels: tuple[str, ...]
) -> tuple[int, ...] | None:
    # Names cannot disagree where one side has none, or where there is only one signal.
    if names is None or len(names) == 1 or are_unnamed(channels):
        return tuple(range(len(channels)))
    for wanted, found in ((names, channels), (_folded(names), _folded(channels))):
        if sorted(wanted) == sorted(found) and len(set(found)) == len(found):
            return tuple(map(found.index, wanted))
    return None


def _folded(channels: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(str.casefold, channels))


def _units(channels: tuple[str, ...], stated: tuple[str, ...]) -> list[str]:
    return [unit_of(name, unit) for name, unit in zip_longest(channels, stated, fillvalue="")]


def _described(channels: tuple[str, ...], units: tuple[str, ...]) -> str:
    pairs = zip_longest(channels, units)
    return ", ".join(
        f"{name} ({unit})" if unit and not unit_of(name) else name for name, unit in pairs
    )
