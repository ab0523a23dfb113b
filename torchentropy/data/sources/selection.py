"""Choose recordings, and their classes, by their conditions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from torchentropy.common.wording import listing
from torchentropy.data.sources.source import Source
from torchentropy.data.spelling import plain_spelling

#: For each condition, or "label", the value or values to keep.
Where = Mapping[str, Any]
_VALUES_SHOWN = 20


def select(
    sources: Sequence[Source], where: Where | None, label_by: str | None = None
) -> list[Source]:
    """The sources with one of the wanted values of each condition, labelled by `label_by`."""
    if not isinstance(where, Mapping | None):
        raise ValueError(f"where takes a dict such as {{'load': [0, 1]}}, not {where!r}")
    met: list[str] = []
    for name, given in (where or {}).items():
        values, found = as_texts(given), _conditions(sources, name)
        spelt = str if str(name).lower() == "label" else plain_spelling
        present = {spelt(value) for value in found if value is not None}
        if absent := [value for value in values or [""] if spelt(value) not in present]:
            among = f" with {' and '.join(met)}" * bool(met)
            known = listing(sorted(set(filter(None, found))), _VALUES_SHOWN)
            raise ValueError(
                f"no recording{among} has the {name} {absent[0]!r}; there are: {known}"
            )
        wanted = set(map(spelt, values))
        pairs = zip(sources, found, strict=True)
        sources = [source for source, value in pairs if value and spelt(value) in wanted]
        met.append(f"{name}={','.join(values)}")
    if label_by is None:
        return list(sources)
    labels = _conditions(sources, label_by)
    return [replace(source, label=label) for source, label in zip(sources, labels, strict=True)]


def as_texts(given: Any) -> list[str]:
    """One value of a condition or several, as sorted text."""
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    return sorted(set(map(str, given if is_many else [given])))


def _conditions(sources: Sequence[Source], name: str) -> list[str | None]:
    stated = [one.groups | ({"label": one.label} if one.label else {}) for one in sources]
    names = set().union(*stated)
    key = str(name)
    if (key := key if key in names else key.lower()) not in names:
        known = ", ".join(sorted(names)) or "none"
        raise ValueError(f"no recording has a {name!r}; they have: {known}")
    return [conditions.get(key) for conditions in stated]
