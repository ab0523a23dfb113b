"""Each recipe's features at each noise level, from files, a store or arrays."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from torchentropy.archive import FeatureTable
from torchentropy.archive.variants import Variant
from torchentropy.backends.devices import resolve_devices
from torchentropy.common.lazy_rows import LazyRows
from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.data.discovery import Input
from torchentropy.diagnosis.evaluation.arrays import LabelledWindows
from torchentropy.diagnosis.evaluation.choices import Recipe, check_window, naming_failure
from torchentropy.diagnosis.evaluation.own_features import OwnFeatures, WindowSamples
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.inputs import DEFAULT_PRESET, Loading, load_tables, window_from_rate

#: A recipe's name, and a noise level.
Key = tuple[str, float | None]
#: Computes more features of the same windows.
Compute = Callable[[Sequence[Variant]], list[Examples]]


class FeaturesNote(StrEnum):
    """The kinds of note on the features that the rows share."""

    SHARED_WINDOW = auto()


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """One recipe's features at one noise level.

    Attributes:
        examples: The windows, with their features, or with their samples for a `transformer`.
        is_own: Whether a user's preset made them, so that nothing says what they mean.
        has_kernel: Whether compiled kernels computed the features. None if they were stored.
        transformer: What each fold still has to fit.
    """

    examples: Examples
    has_kernel: bool | None
    is_own: bool = False
    transformer: OwnFeatures | None = None


class FeatureSets(NamedTuple):
    """The clean windows that decide what is used, each set of features, and a way to get more."""

    examples: Examples
    sets: dict[Key, FeatureSet]
    compute: Compute


def compute_sets(
    given: LabelledWindows | FeatureTable | list[Input],
    recipes: dict[str, Recipe],
    levels: list[float | None],
    seed: int,
    loading: Loading,
) -> FeatureSets:
    """Compute each recipe at each level. Recordings are read once for all."""
    resources, keys = loading.resources, list(product(recipes, levels))
    first = next(iter(recipes.values()))
    if isinstance(given, LabelledWindows):
        variants = _variants(recipes, keys, given.windows.shape[-1])
        examples = given.examples(first.settings)
        compute = partial(given.compute, examples, seed=seed, resources=resources)
        found = _computed(compute, variants)
        wrap = partial(OwnFeatures.of, shape=given.shape, takes_tensors=given.is_tensor)
    else:
        if isinstance(given, FeatureTable):
            examples, found = _from_store(given, recipes, keys, seed, loading)
        else:
            examples, found = _from_recordings(given, recipes, keys, seed, loading)
        compute = partial(examples.read_again, seed=seed, resources=resources)
        shape = len(examples.table.channels), examples.window
        wrap = partial(OwnFeatures.of, shape=shape, takes_tensors=False)

    device, sets = resolve_devices(resources.device)[0], {}
    for (name, snr), own in found.items():
        recipe = recipes[name]
        if recipe.own is not None:
            with naming_failure(f"{name} failed"):
                sets[name, snr] = _own_set(wrap(recipe.own), own)
        elif own.table.seconds is None:
            sets[name, snr] = FeatureSet(own, has_kernel=None)
        else:
            has_kernel = "torch" not in recipe.settings.module.backends(device)
            sets[name, snr] = FeatureSet(own, has_kernel)
    return FeatureSets(examples, sets, compute)


def _variants(recipes: dict[str, Recipe], keys: list[Key], window: int) -> dict[Key, Variant]:
    """Say what to compute for each key. The user's own presets share the samples of a level."""
    check_window(recipes, window)
    samples = WindowSamples(window)
    extractors = {
        name: recipe.settings.module if recipe.own is None else samples
        for name, recipe in recipes.items()
    }
    return {(name, snr): Variant(extractors[name], snr) for name, snr in keys}


def _computed(compute: Compute, variants: dict[Key, Variant]) -> dict[Key, Examples]:
    distinct = list(dict.fromkeys(variants.values()))
    computed = compute(distinct) if distinct else []
    return {key: computed[distinct.index(own)] for key, own in variants.items()}


def _from_recordings(
    inputs: list[Input], recipes: dict[str, Recipe], keys: list[Key], seed: int, loading: Loading
) -> tuple[Examples, dict[Key, Examples]]:
    first = next(iter(recipes.values()))
    variants = _variants(recipes, keys, first.settings.window)
    # The first table, which is clean, decides which windows are used.
    distinct = list(dict.fromkeys([Variant(first.settings.module), *variants.values()]))
    defaults = [name for name, recipe in recipes.items() if recipe.is_default]
    # All rows share one window, so it follows the rate only if every recipe's would.
    follows_rate = len(defaults) == len(recipes)
    preset = DEFAULT_PRESET if follows_rate else first.settings
    tables = load_tables(inputs, preset, loading, distinct, seed)
    examples = Examples.from_table(tables.first)
    if defaults and not follows_rate and loading.leaves_window_open:
        examples.notes.extend(_shared_window_notes(tables.first, defaults[0]))
    return examples, {
        key: replace(examples, table=tables.variants[distinct.index(variant)])
        for key, variant in variants.items()
    }


def _shared_window_notes(table: FeatureTable, default: str) -> list[Note]:
    """Say so if the default recipe would have had longer windows without the others."""
    window, longer = table.settings.window, window_from_rate(table)
    if longer is None:
        return []
    text = (
        f"All rows have windows of {window} samples. Alone, {default} would take up to {longer} "
        f"at this rate; {option('window', longer)} gives those to all."
    )
    return [Note(FeaturesNote.SHARED_WINDOW, text, window=window, longer=longer)]


def _from_store(
    table: FeatureTable, recipes: dict[str, Recipe], keys: list[Key], seed: int, loading: Loading
) -> tuple[Examples, dict[Key, Examples]]:
    """Take the stored features where they are wanted, and the rest from the store's recordings."""
    examples = Examples.from_table(load_tables(table, loading=loading).first)
    stored = examples.table.settings
    found: dict[Key, Examples] = {}
    for name, snr in keys:
        is_stored = "extractor" not in stored.differences(recipes[name].settings)
        if snr is None and recipes[name].own is None and is_stored:
            found[name, snr] = examples
    variants = _variants(recipes, [key for key in keys if key not in found], stored.window)
    compute = partial(examples.read_again, seed=seed, resources=loading.resources)
    try:
        return examples, found | _computed(compute, variants)
    except ValueError as error:
        raise ValueError(
            f"noise and other presets need the store's recordings, but {error}"
        ) from error


def _own_set(own: OwnFeatures, samples: Examples) -> FeatureSet:
    """Apply a function or a module to the valid windows. A transformer waits for the folds."""
    if own.needs_fitting:
        waiting = replace(samples, table=replace(samples.table, seconds=0.0))
        return FeatureSet(waiting, has_kernel=False, is_own=True, transformer=own)
    rows = np.sort(samples.rows)
    windows = LazyRows(samples.table.values, rows).map(own)
    windows[:2].read()  # It may compile at its first use.
    began = time.perf_counter()
    values = windows.read()
    table = replace(
        samples.table,
        seconds=time.perf_counter() - began,
        values=values,
        feature_names=[str(column) for column in range(values.shape[1])],
    )
    examples = replace(samples, table=table, rows=rows.searchsorted(samples.rows))
    return FeatureSet(examples, has_kernel=False, is_own=True)
