"""An extractor's settings by scikit-learn's nested names, such as `measure__dimension`.

`blocks__2__segment` is a setting of one block. A name that starts with `view` or `measure` reaches
every `(view, measure)` pair that has it.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import fields
from typing import Any

from torchentropy.features.blocks import Block, Entropy
from torchentropy.features.extractor import Extractor
from torchentropy.methods import Configurable

_OPTIONS = ("center", "denoise", "backend")


def settings_of(extractor: Extractor) -> dict[str, Any]:
    """List each setting once, under the shortest name that means it alone."""
    pairs = sum(isinstance(block, Entropy) for block in extractor.blocks)
    found = {name: getattr(extractor, name) for name in _OPTIONS}
    for place, block in enumerate(extractor.blocks):
        if pairs == 1 and isinstance(block, Entropy):
            found |= _fields(block)
        else:
            found[f"blocks__{place}"] = block
    return _with_nested(found)


def with_settings(extractor: Extractor, changes: Mapping[str, Any]) -> Extractor:
    """Copy an extractor with these changes. It keeps its name if its blocks keep their classes."""
    options = {name: _changed(getattr(extractor, name), name, changes) for name in _OPTIONS}
    known = set(_with_nested(options))
    blocks = []
    for place, block in enumerate(extractor.blocks):
        own = f"blocks__{place}"
        block = changes.get(own, block)
        block = Entropy(*block) if isinstance(block, tuple) else block
        shared = {}
        if isinstance(block, Entropy):
            shared = {f"{own}__{name}": value for name, value in changes.items()}
        block = _changed(block, own, {**shared, **changes, own: block})
        known |= set(_with_nested({own: block}))
        if shared:
            known |= set(_with_nested(_fields(block)))
        blocks.append(block)
    is_alike = list(map(_classes, blocks)) == list(map(_classes, extractor.blocks))
    checked = Extractor(blocks, name=extractor.name if is_alike else None, **options)
    if unknown := [name for name in changes if name not in known]:
        raise ValueError(
            f"the extractor has no setting {unknown[0]!r}; it has {', '.join(settings_of(checked))}"
        )
    changed = deepcopy(extractor)  # It may be of a user's subclass.
    vars(changed).update({name: getattr(checked, name) for name in ("blocks", "name", *_OPTIONS)})
    return changed


def _changed(value: Any, name: str, changes: Mapping[str, Any]) -> Any:
    """Change an object's settings all at once, since one may be valid only beside another."""
    value = changes.get(name, value)
    old = _fields(value)
    new = {field: _changed(part, f"{name}__{field}", changes) for field, part in old.items()}
    changed = {
        field: part
        for field, part in new.items()
        if part is not old[field] or f"{name}__{field}" in changes
    }
    return value.changed(**changed) if changed else value


def _fields(value: Any) -> dict[str, Any]:
    if not isinstance(value, Configurable):
        return {}
    # As stored, since the attribute `entropy` is a method too, and scikit-learn compares copies.
    names = (field.name for field in fields(value) if field.init)
    return {name: vars(value).get(name, getattr(value, name)) for name in names}


def _with_nested(values: Mapping[str, Any]) -> dict[str, Any]:
    found = {}
    for name, value in values.items():
        found[name] = value
        found |= {f"{name}__{path}": part for path, part in _with_nested(_fields(value)).items()}
    return found


def _classes(block: Block) -> list[type]:
    parts = block, *_fields(block).values()
    return [type(part) for part in parts if isinstance(part, Configurable)]
