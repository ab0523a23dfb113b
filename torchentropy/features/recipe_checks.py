"""Keep an extractor's recipe in a checkpoint, and check a saved recipe against today's."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchentropy.methods import Configurable, probes
from torchentropy.methods.settings import (
    DEFINITION,
    FUNCTION,
    PROBES,
    definitions_differ,
    is_own,
    names_function,
)

#: In an extractor's config, that blocks of one kind are named by how they differ, and not numbered.
DISTINCT_NAMES = "distinct_names"


def describe(config: Mapping[str, Any]) -> str:
    """Write as JSON the parts of an extractor's config that decide its values."""
    return json.dumps({key: config[key] for key in ("blocks", "center", "denoise")}, default=_plain)


def to_tensor(recipe: str) -> Tensor:
    """Encode text as bits of ±1, which outlast the averaging and casting that weights undergo."""
    bits = np.unpackbits(np.frombuffer(recipe.encode(), np.uint8))
    return torch.from_numpy(bits.astype(np.float32) * 2 - 1)


def from_tensor(bits: Tensor) -> str:
    """Decode the text that `to_tensor` was given."""
    return np.packbits((bits > 0).cpu().numpy()).tobytes().decode(errors="replace")


def check_same(recipe: str, config: Mapping[str, Any]) -> None:
    """Raise a RuntimeError, as torch does for wrong shapes, unless the recipe is this config's."""
    own = describe(config)
    if recipe == own:
        return
    try:
        saved = json.loads(recipe)
    except ValueError as error:
        raise RuntimeError(
            "the extractor's recipe in this state is damaged, or is a blend of different recipes"
        ) from error
    if found := differences(saved, json.loads(own)):
        raise RuntimeError(
            f"this state was saved with other features: {'; '.join(found)}. "
            "Weights that were learnt on one recipe mean nothing on another"
        )


def differences(saved: Mapping[str, Any], own: Mapping[str, Any]) -> list[str]:
    """Say in words how two configs differ. Rounding in the probe values does not count."""
    return list(_differences(saved, own, ""))


def with_names_of(own: Any, saved: Any) -> Any:
    """Return a config that names its columns as `saved` does, from which it has no differences."""
    if isinstance(own, list) and isinstance(saved, list) and len(own) == len(saved):
        return list(map(with_names_of, own, saved))
    if not (isinstance(own, dict) and isinstance(saved, dict)):
        return own
    names = _name_keys(saved, own)
    merged = {key: with_names_of(own[key], saved.get(key)) for key in own if key not in names}
    merged |= {key: saved[key] for key in names if key in saved}
    return {key: merged[key] for key in own | saved if key in merged}


def has_probes(config: Any) -> bool:
    """Whether a config holds the probe values of any class."""
    if isinstance(config, dict):
        return PROBES in config or any(map(has_probes, config.values()))
    return isinstance(config, list) and any(map(has_probes, config))


def has_random_class(config: Any) -> bool:
    """Whether a config holds a user's class that gives two answers on one signal."""
    if isinstance(config, dict):
        return config.get(PROBES) == [] or any(map(has_random_class, config.values()))
    return isinstance(config, list) and any(map(has_random_class, config))


def is_unproven(saved: Any, own: Any) -> bool:
    """Whether `own` has a user's class that `saved`, an equal config, knows only by name."""
    if isinstance(saved, list) and isinstance(own, list):
        return any(map(is_unproven, saved, own))
    if not (isinstance(saved, dict) and isinstance(own, dict)):
        return False
    if is_own(own) and (PROBES not in saved or probes.is_blank(saved[PROBES])):
        return True
    return any(is_unproven(saved.get(key), own[key]) for key in own.keys() - {PROBES})


def _plain(value: Any) -> Any:
    """Spell a user's setting that JSON lacks, without a repr, which could hold an address."""
    if isinstance(value, np.ndarray | np.generic | Tensor):
        return value.tolist()
    return getattr(value, "__qualname__", type(value).__qualname__)


def _differences(saved: Any, own: Any, path: str) -> Iterator[str]:
    if saved == own:
        return
    if isinstance(saved, dict) and isinstance(own, dict) and saved.get("type") == own.get("type"):
        yield from _class_differences(saved, own, path)
    elif isinstance(saved, list) and isinstance(own, list) and _are_configs(saved, own):
        for place, (saved_item, own_item) in enumerate(zip(saved, own, strict=True)):
            yield from _differences(saved_item, own_item, f"{path}[{place}]")
    else:
        yield f"{path} is {_brief(saved)} there and {_brief(own)} here"


def _class_differences(saved: dict[str, Any], own: dict[str, Any], path: str) -> Iterator[str]:
    """Compare two configs that name one class: first its code, and then its settings."""
    there, here = saved.get(DEFINITION), own.get(DEFINITION)
    saved, own = _completed(saved), _completed(own)
    if is_own(saved) != is_own(own):
        yield f"{path} is a built-in {own['type']} on one side and your own on the other"
    elif definitions_differ(there, here):
        yield f"{path} is a class {own['type']} with `definition` {there!r} there and {here!r} here"
    elif PROBES in saved and PROBES in own and not probes.agree(saved[PROBES], own[PROBES]):
        code = f"function {saved[FUNCTION]}" if names_function(saved) else f"class {own['type']}"
        yield f"{path} is a {code} that gave other values there than here"
    for key in own | saved:
        if key not in (PROBES, DEFINITION, *_name_keys(saved, own)):
            yield from _differences(saved.get(key), own.get(key), f"{path}.{key}".lstrip("."))


def _name_keys(saved: dict[str, Any], own: dict[str, Any]) -> list[str]:
    """List the keys that decide only what the columns are called."""
    return [FUNCTION] if names_function(saved) and names_function(own) else [DISTINCT_NAMES]


def _are_configs(saved: list[Any], own: list[Any]) -> bool:
    return len(saved) == len(own) and any(isinstance(item, dict) for item in own)


def _completed(config: dict[str, Any]) -> dict[str, Any]:
    """Add to a config the settings that its class has gained since, if that is at hand."""
    with suppress(ValueError, TypeError):
        return json.loads(json.dumps(Configurable.from_config(config).to_config()))
    return config


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value))}]"
    if isinstance(value, dict) and "measure" in value:
        return f"({_brief(value.get('view'))}, {_brief(value['measure'])})"
    return str(value.get("type", value) if isinstance(value, dict) else value)
