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
    """Return the sources that have one of the wanted values of each condition.

    Args:
        sources: Those to choose from.
        where: The wanted values.
        label_by: A condition whose values replace the labels.

    Raises:
        ValueError: No source has such a condition or value.
    """
    if not isinstance(where, Mapping | None):
        raise ValueError(f"where takes a dict such as {{'load': [0, 1]}}, not {where!r}")
    met: list[str] = []
    for name, given in (where or {}).items():
        values = as_texts(given)
        sources = _with_values(sources, name, values, met)
        met.append(f"{name}={','.join(values)}")
    if label_by is None:
        return list(sources)
    labels = _values_of(sources, label_by)
    return [replace(source, label=label) for source, label in zip(sources, labels, strict=True)]


def as_texts(given: Any) -> list[str]:
    """Return one value of a condition, or several, as a sorted list of texts."""
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    return sorted(set(map(str, given if is_many else [given])))


def _with_values(
    sources: Sequence[Source], name: str, values: list[str], met: list[str]
) -> list[Source]:
    """Keep the sources with these values of one condition. `met` are the earlier conditions."""
    found = _values_of(sources, name)
    spelt = str if str(name).lower() == "label" else plain_spelling
    present = {spelt(value) for value in found if value is not None}
    if absent := [value for value in values or [""] if spelt(value) not in present]:
        among = f" with {' and '.join(met)}" if met else ""
        known = listing(sorted(set(filter(None, found))), _VALUES_SHOWN)
        raise ValueError(f"no recording{among} has the {name} {absent[0]!r}; there are: {known}")
    wanted = set(map(spelt, values))
    pairs = zip(sources, found, strict=True)
    return [source for source, value in pairs if value and spelt(value) in wanted]


def _values_of(sources: Sequence[Source], name: str) -> list[str | None]:
    """Return each source's value of a condition, or its label."""
    stated = [
        source.groups | {"label": source.label} if source.label else source.groups
        for source in sources
    ]
    titles = set().union(*stated)
    title = str(name) if str(name) in titles else str(name).lower()
    if title not in titles:
        known = ", ".join(sorted(titles)) or "none"
        raise ValueError(f"no recording has a {name!r}; they have: {known}")
    return [conditions.get(title) for conditions in stated]
