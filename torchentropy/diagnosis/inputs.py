"""From the user's input to a table of features to learn from."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from torchentropy import backends
from torchentropy.archive import FeatureTable, is_store
from torchentropy.archive.calls import list_sources
from torchentropy.archive.computing import Resources
from torchentropy.archive.in_memory import compute_tables, tables_bytes
from torchentropy.archive.migrations import with_levels
from torchentropy.archive.settings import Preset, settings_for
from torchentropy.archive.store import StoreState, load_store
from torchentropy.archive.variants import Variant
from torchentropy.backends.devices import Device
from torchentropy.common.memory import require_memory
from torchentropy.common.options import WindowingOptions
from torchentropy.common.wording import MANY, listing
from torchentropy.data import Source
from torchentropy.data.discovery import Input, Inputs, as_list
from torchentropy.data.pipeline.records import Record
from torchentropy.data.pipeline.schema import RATE_TOLERANCE, common_band
from torchentropy.data.sources.selection import Where
from torchentropy.diagnosis.heads.classifier import fitting_bytes

DEFAULT_PRESET = "resonance"
# A window should span a turn or two of a slow shaft, and leave a recording enough of them to vote.
LONGEST_WINDOW_SECONDS = 0.2
FEWEST_LONG_WINDOWS = 10


def load_tables(inputs: Inputs | FeatureTable, **options: Any) -> list[FeatureTable]:
    """The `load_table` of the inputs, after one with longer windows if the default recipe has them.

    It has where no window or hop is given, the rate is high and the recordings are long enough.
    """
    may_lengthen = is_default(options.get("preset"))
    return [tables[0] for tables in load_by_window(inputs, may_lengthen, **options)]


def is_default(preset: Preset | None) -> bool:
    """Whether this is the recipe whose window is chosen from the rate."""
    return preset is None or (isinstance(preset, str) and preset.lower() == DEFAULT_PRESET)


def load_by_window(
    inputs: Inputs | FeatureTable,
    may_lengthen: bool,
    variants: Sequence[Variant] = (),
    /,
    **options: Any,
) -> list[list[FeatureTable]]:
    """The `load_variants` of the inputs, after those with a longer window from the rate."""
    given = table_or_inputs(inputs, to_learn=True)
    tables = load_variants(given, variants, **options)
    table = tables[0]
    is_open = not (options.get("window") or options.get("hop") or isinstance(given, FeatureTable))
    if not (may_lengthen and is_open and table.rate and (window := window_from_rate(table))):
        return [tables]
    options["window"] = window
    longer = load_variants(given, variants, **options)
    recordings = longer[0].recordings
    # A gap spoils a whole window, and so costs more of a recording in long ones.
    for name, record in table.recordings.items():
        kept = _valid_windows(recordings[name]) if name in recordings else 0
        if 2 * kept * window < _valid_windows(record) * table.settings.window:
            return [tables]
    note = f"Windows of {window} samples ({window / table.rate:.2f} s) were chosen from the rate"
    return [[replace(one, notes=(*one.notes, note)) for one in longer], tables]


def window_from_rate(table: FeatureTable) -> int | None:
    """The window that suits the table's rate and recordings, if that is longer than its own."""
    if not table.rate:
        return None
    fewest = min(
        map(_valid_windows, table.recordings.values()), key=lambda count: count or math.inf
    )
    most = min(
        LONGEST_WINDOW_SECONDS * table.rate / table.settings.window, fewest / FEWEST_LONG_WINDOWS
    )
    return table.settings.window * 2 ** int(math.log2(most)) if most >= 2 else None


def _valid_windows(record: Record) -> int:
    return record.windows - sum(map(record.count, record.flagged))


def load_table(inputs: Inputs | FeatureTable, **options: Any) -> FeatureTable:
    """The one table of `load_variants` when it is given no variants."""
    return load_variants(inputs, **options)[0]


def load_variants(
    inputs: Inputs | FeatureTable,
    variants: Sequence[Variant] = (),
    /,
    *,
    preset: Preset | None = None,
    seed: int = 0,
    where: Where | None = None,
    label_by: str | None = None,
    device: Device = None,
    progress: bool = False,
    backend: str | None = None,
    readers: int | None = None,
    include_withdrawn: bool = False,
    **options: Any,
) -> list[FeatureTable]:
    """Compute the features of recordings, or read them from a store. The options are `extract`'s.

    Args:
        inputs: Files, labelled folders, manifests or data sets; or one store or table.
        variants: What to compute of recordings in place of the preset's features, a table each.
            It has no keyword, so that a user's options cannot set it.
        preset: The default is "resonance".
        seed: Decides the variants' noise.
        include_withdrawn: Keep a store's recordings whose files were deleted from their folder.
    """
    resources = Resources(device, readers, progress=progress)
    backends.check_name(backend or "auto")
    given = table_or_inputs(inputs, to_learn=True)
    if isinstance(given, FeatureTable):
        require_stored(given, preset, **options)
        table = _settle_withdrawn(given.select(where, label_by), include_withdrawn)
        return [with_levels(_settle_band(table))]
    settings = settings_for(preset or DEFAULT_PRESET, backend, WindowingOptions(**options))
    sources = list_sources(given, where, label_by)
    # A model must pick a data set's channels from a plain file too.
    if not settings.channels and len(choices := {one.channels for one in sources}) == 1:
        settings = replace(settings, channels=choices.pop())
    work = partial(fitting_bytes, len({source.label for source in sources}))
    tables = compute_tables(sources, settings, resources, work, variants, seed)
    # The first look at the files may have missed a rate.
    if settings.band is None and (band := _needed_band(tables[0])):
        settings = replace(settings, band=band)
        tables = compute_tables(sources, settings, resources, work, variants, seed)
    return [*map(_settle_band, tables)] if settings.band == 0 else tables


def require_stored(table: FeatureTable, preset: Preset | None, **options: Any) -> None:
    """Refuse a preset or an option that the table's features were not made with."""
    wanted = settings_for(table.settings, None, WindowingOptions(**options))
    if preset is not None:
        wanted = replace(wanted, extractor=settings_for(preset).extractor)
    for name in table.settings.differences(wanted):
        raise ValueError(
            f"the stored features were made with another --{name.replace('extractor', 'preset')}; "
            "leave that option out, or give the recordings in place of the store"
        )


def table_or_inputs(
    inputs: Inputs | FeatureTable, to_learn: bool = False
) -> FeatureTable | list[Input]:
    """The table, if `inputs` is one or is one store. An unfinished store is refused."""
    if not isinstance(inputs, FeatureTable):
        items = as_list(inputs)
        if len(items) != 1 or isinstance(items[0], Source) or not is_store(items[0]):
            return items
        store = Path(items[0])
        needed = _store_bytes(store, to_learn)
        require_memory(needed, f"the features in {store}", "extract with a longer --hop")
        inputs = load_store(store)
    if inputs.unfinished:
        raise ValueError(inputs.unfinished)
    return inputs


def _store_bytes(store: Path, to_learn: bool) -> float:
    """The most memory that loading a store takes, and then learning from it if `to_learn`."""
    state = StoreState.read(store)
    windows = sum(record.windows for record in state.records.values())
    width = max((len(part.feature_names) for part in state.parts), default=0)
    loading = tables_bytes(windows, [width])
    if not to_learn:
        return loading
    classes = len({record.label for record in state.records.values()})
    selection = 4 * windows * width  # Leaving recordings out copies the rest.
    return loading + max(selection, fitting_bytes(classes, windows, width))


def _needed_band(table: FeatureTable) -> float | None:
    """The band that the table's recordings should have been cut off at, if they were not."""
    band = common_band((record.file_rate, record.rate) for record in table.recordings.values())
    return (
        band if band and not 0 < (table.settings.band or 0) <= band * (1 + RATE_TOLERANCE) else None
    )


def _settle_band(table: FeatureTable) -> FeatureTable:
    """Refuse a store that took other rates later, and flag recordings whose band was turned off."""
    if not (band := _needed_band(table)):
        return table
    cause = (
        "the recordings were made at different rates and have no common pass band, so the edges of "
        f"their filters may tell the classes apart; compute the features with --band {band:g}"
    )
    if table.settings.band != 0:
        raise ValueError(cause)
    return replace(table, notes=tuple(dict.fromkeys([*table.notes, f"Optimistic: {cause}"])))


def _settle_withdrawn(table: FeatureTable, include: bool) -> FeatureTable:
    names = [name for name in table.recordings if name in table.withdrawn]
    if not names:
        return table
    what = f"withdrawn, since their files were deleted from their folder: {listing(names, MANY)}"
    if include:
        return replace(
            table, withdrawn=frozenset(), notes=(*table.notes, f"Included, though {what}")
        )
    kept = table.without(table.withdrawn)
    labels = {table.recordings[name].label for name in names} - {None}
    if emptied := labels - {record.label for record in kept.recordings.values()}:
        raise ValueError(
            f"every recording of {min(map(str, emptied))!r} is withdrawn, since its file was "
            "deleted from its folder; add --include-withdrawn to use the stored rows, or extract "
            "what is left into a new store"
        )
    return replace(kept, notes=(*table.notes, f"Left out as {what} (see --include-withdrawn)"))
