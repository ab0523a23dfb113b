"""The rules by which recordings come to share one rate and one set of channels."""

import logging
import math
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from torchentropy.data.columns.units import unit_of
from torchentropy.data.pipeline.resampling import COMMON_BAND

logger = logging.getLogger(__name__)

# Rates worked out from time columns differ in their last digits.
RATE_TOLERANCE = 1e-3
#: A recording is odd, and fails alone, if it differs from this share of the others.
MAJORITY = 0.9


class MismatchError(ValueError):
    """Recordings differ in rate or channels, so their features are not comparable."""


class Form(NamedTuple):
    """A recording's channels, and the rate of its windows if that is known."""

    channels: tuple[str, ...]
    rate: float | None
    #: Those that the file states apart from the names, if any.
    units: tuple[str, ...] = ()


class Header(NamedTuple):
    """The form of one recording."""

    name: str
    label: str | None
    form: Form
    file_rate: float | None = None


@dataclass(frozen=True)
class Schema:
    """The form that recordings must have to stand in one table, or to be judged by one model.

    Attributes:
        channels: The names in the columns.
        rate: None until a recording states one.
        names: What recordings must call their channels, in the order of the columns. None where
            no recording has named them yet.
        positional: The user matched the channels up, so their names are not compared.
        units: Each channel's unit, or "" until a recording states it.
    """

    channels: tuple[str, ...]
    rate: float | None = None
    names: tuple[str, ...] | None = None
    positional: bool = False
    units: tuple[str, ...] = ()

    @classmethod
    def of(cls, forms: Iterable[Form], positional: bool) -> "Schema | None":
        """The schema of the first form, completed by those of the rest that fit it."""
        schema = None
        for form in dict.fromkeys(forms):
            schema = schema or cls(form.channels, positional=positional)
            schema = schema.completed_by(form) if schema.fits(form) else schema
        return schema

    def completed_by(self, form: Form) -> "Schema":
        """With the rate, names and units of a form that fits, where there were none."""
        names = self.names or (None if are_unnamed(form.channels) else form.channels)
        found = _units(form.channels, form.units)
        order = self.order(form.channels, form.units) or ()
        units = tuple(own or found[at] for own, at in zip_longest(self.units, order))
        return replace(self, rate=self.rate or form.rate, names=names, units=units)

    def order(
        self, channels: tuple[str, ...], units: tuple[str, ...] = ()
    ) -> tuple[int, ...] | None:
        """Where each column's channel is among `channels`, or None if they are other channels."""
        if len(channels) != len(self.channels):
            return None
        return _order(None if self.positional else self.names, self.units, channels, units)

    def has_rate(self, rate: float | None) -> bool:
        """Whether windows at this rate are comparable. One that is not stated is taken to be."""
        return not (rate and self.rate) or math.isclose(rate, self.rate, rel_tol=RATE_TOLERANCE)

    def fits(self, form: Form) -> bool:
        """Whether such a recording can be read to this schema."""
        return self.has_rate(form.rate) and self.order(form.channels, form.units) is not None

    def difference(self, form: Form, other: str) -> str:
        """How a form that does not fit differs, to follow its recording's name."""
        if not self.has_rate(form.rate):
            return f"is at {form.rate:g} Hz, against {self.rate:g} Hz in {other}"
        own = _described(self.names or self.channels, self.units)
        return f"has the channels {_described(form.channels, form.units)}, against {own} in {other}"

    def remedy(self, form: Form) -> str:
        """The option that makes this schema's recordings and such a form alike."""
        if form.rate and self.rate and not self.has_rate(form.rate):
            return f"add --resample {min(form.rate, self.rate):g} to bring them to one rate"
        if replace(self, units=()).fits(form):
            return "their units differ, so convert them to one unit, or keep them apart"
        own = self.names or self.channels
        common = [channel for channel in own if channel in form.channels]
        positions = map(str, range(min(len(own), len(form.channels))))
        choice = ",".join(common or positions)
        return f"choose the ones to use by name or position, such as --channels {choice}"


@dataclass(frozen=True)
class Expectation(Schema):
    """A model's schema. A recording is brought to it, where that loses nothing it relies on.

    Attributes:
        file_rate: The rate taken for a file that states none.
        band: The frequency above which the model sees nothing, if there is one.
        picks: Look for `channels` by name, among any others that the file has.
    """

    file_rate: float | None = None
    band: float | None = None
    picks: bool = False

    def rates(self, stated: float | None) -> tuple[float | None, float | None, list[str]]:
        """The rate to take for a file, the rate to bring it to, and notes on both."""
        rate, target, notes = stated or self.file_rate, None, []
        if stated and not self.rate:
            notes.append(f"It is at {stated:g} Hz, but the model's rate is unknown: not checked")
        elif rate and self.rate and not self.has_rate(rate):
            enough = 2 * (self.band or math.inf) / COMMON_BAND
            if rate < min(self.rate, self.file_rate or math.inf, enough) * (1 - RATE_TOLERANCE):
                raise ValueError(
                    f"it is at {rate:g} Hz and lacks the upper frequencies that the model, at "
                    f"{self.rate:g} Hz, relies on; record faster, or train with --resample {rate:g}"
                )
            target = self.rate
            notes.append(f"Resampled from {rate:g} Hz to the model's {self.rate:g} Hz")
        if rate and not stated:
            notes.append(f"It states no rate, and is taken to be at {rate:g} Hz (see --rate)")
        return rate, target, notes

    def channel_notes(self, channels: tuple[str, ...], units: tuple[str, ...] = ()) -> list[str]:
        """A note on channels that are matched by position. Other channels are refused."""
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
                "if they are there under other names, give those with --channels"
            )
        is_same = _folded([channels[at] for at in order]) == _folded(self.channels)
        return [] if is_same else [f"Read {found} as the model's {own}"]


def are_unnamed(channels: Iterable[str | int]) -> bool:
    """Whether these are positions, or the names that readers make up from positions."""
    return all(re.fullmatch(r"ch\d+", name) for name in channels if isinstance(name, str))


def majority_schema(headers: Sequence[Header], positional: bool) -> Schema | None:
    """The schema that most recordings fit. The first of them names the columns."""
    forms = [header.form for header in headers]
    if not forms:
        return None
    count = statistics.mode(len(form.channels) for form in forms)
    forms = [form for form in forms if len(form.channels) == count]
    rates = [form.rate for form in forms if form.rate]
    rate = statistics.median_low(rates) if rates else None
    votes = Counter(form._replace(rate=rate) for form in forms)
    usual = Schema.of((form for form, _ in votes.most_common()), positional)
    assert usual
    return Schema.of([form for form in forms if usual.fits(form)] or forms, positional)


def common_band(rates: Iterable[tuple[float | None, float | None]]) -> float | None:
    """Where to cut off recordings, given each one's rate before and after resampling.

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
    forms = Counter(header.form for header in headers)
    usual = {form: count for form, count in forms.items() if schema.fits(form)}
    for form in forms:
        if form not in usual:
            own = Schema(form.channels, positional=schema.positional).completed_by(form)
            others = sum(count for other, count in usual.items() if not own.fits(other))
            if others < share * (len(headers) - 1) or 2 * others <= len(headers):
                odd = next(header for header in headers if header.form == form)
                other = next((s.name for s in headers if not own.fits(s.form)), "the others")
                raise _mismatch(odd.name, form, schema, other)


def unmatched_labels(
    headers: Sequence[Header], schema: Schema, stored: Collection[str | None]
) -> dict[str | None, Header]:
    """The labels of which no recording fits, here or `stored`, each with one that differs."""
    fitting = {None, *stored, *(one.label for one in headers if schema.fits(one.form))}
    return {one.label: one for one in reversed(headers) if one.label not in fitting}


def require_every_label(
    headers: Sequence[Header], schema: Schema, stored: Collection[str | None]
) -> None:
    """Refuse to lose a whole class to the rule for odd recordings."""
    for label, odd in unmatched_labels(headers, schema, stored).items():
        subject = f"no recording of {label!r} is like the others: {odd.name}"
        raise _mismatch(subject, odd.form, schema, "the rest")


def warn_of_names(forms: Iterable[Form], schema: Schema) -> None:
    """Say so if channels of different names were taken to be the same."""
    spellings: dict[tuple[str, ...], str] = {}
    for channels in dict.fromkeys([schema.channels, *(form.channels for form in forms)]):
        spellings.setdefault(_folded(channels), ",".join(channels))
    if len(spellings) > 1:
        names = " | ".join([*spellings.values()][:8])
        logger.warning("Channels with different names were matched by position: %s", names)


def _mismatch(subject: str, form: Form, schema: Schema, other: str) -> MismatchError:
    return MismatchError(
        f"{subject} {schema.difference(form, other)}, and such features are not comparable; "
        f"{schema.remedy(form)}"
    )


@lru_cache(maxsize=256)
def _order(
    names: tuple[str, ...] | None,
    units: tuple[str, ...],
    channels: tuple[str, ...],
    stated: tuple[str, ...],
) -> tuple[int, ...] | None:
    order, found = _order_by_name(names, channels), _units(channels, stated)
    pairs = zip(units, order or (), strict=False)
    return None if any(unit and found[at] not in ("", unit) for unit, at in pairs) else order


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
    return [unit_of(*pair) for pair in zip_longest(channels, stated, fillvalue="")]


def _described(channels: tuple[str, ...], units: tuple[str, ...]) -> str:
    pairs = zip_longest(channels, units)
    return ", ".join(
        f"{name} ({unit})" if unit and not unit_of(name) else name for name, unit in pairs
    )
