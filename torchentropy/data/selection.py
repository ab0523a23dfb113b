"""Choose recordings, and their classes, by their conditions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from torchentropy.data.curation import plain_spelling
from torchentropy.data.recording import Source


def select(
    sources: Sequence[Source], where: Mapping[str, Collection[str]], label_by: str | None = None
) -> list[Source]:
    """The sources with one of the wanted values of each condition, labelled by `label_by`."""
    for name, values in where.items():
        found = _conditions(sources, name)
        spelt = str if name == "label" else plain_spelling
        present = {spelt(value) for value in found if value is not None}
        if absent := [value for value in values if spelt(value) not in present]:
            known = ", ".join(sorted(set(filter(None, found))))
            raise ValueError(f"no recording has the {name} {min(absent)!r}; there are: {known}")
        wanted = set(map(spelt, values))
        pairs = zip(sources, found, strict=True)
        sources = [source for source, value in pairs if value and spelt(value) in wanted]
    if label_by is None:
        return list(sources)
    labels = _conditions(sources, label_by)
    return [replace(source, label=label) for source, label in zip(sources, labels, strict=True)]


def _conditions(sources: Sequence[Source], name: str) -> list[str | None]:
    stated = [one.groups | ({"label": one.label} if one.label else {}) for one in sources]
    if not any(name in conditions for conditions in stated):
        names = ", ".join(sorted(set().union(*stated))) or "none"
        raise ValueError(f"no recording has a {name!r}; they have: {names}")
    return [conditions.get(name) for conditions in stated]
