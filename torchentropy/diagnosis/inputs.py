"""From the user's input to a table of features to learn from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from torchentropy.archive import FeatureTable, is_store
from torchentropy.archive.calls import list_sources
from torchentropy.archive.computing import Resources
from torchentropy.archive.in_memory import compute_tables, tables_bytes
from torchentropy.archive.migrations import with_levels
from torchentropy.archive.settings import Preset, Settings, settings_for
from torchentropy.archive.store import load_store, outline_store
from torchentropy.archive.variants import Variant
from torchentropy.common.memory import require_memory
from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.common.options import Selection, WindowingOptions
from torchentropy.common.wording import MANY, listing
from torchentropy.data import Source
from torchentropy.data.discovery import Input, Inputs, as_list
from torchentropy.data.pipeline.records import Record
from torchentropy.data.pipeline.schema import RATE_TOLERANCE, common_band
from torchentropy.diagnosis.heads.classifier import fitting_bytes

DEFAULT_PRESET = "resonance"
# A window should span a turn or two of a slow shaft, and leave a recording enough of them to vote.
LONGEST_WINDOW_SECONDS = 0.2
FEWEST_LONG_WINDOWS = 10


class InputNote(StrEnum):
    """The kinds of note that loading adds to a table."""

    WINDOW_FROM_RATE = auto()
    NO_COMMON_BAND = auto()
    WITHDRAWN_INCLUDED = auto()
    WITHDRAWN_LEFT_OUT = auto()


@dataclass(frozen=True)
class Loading:
    """The options that say which recordings are loaded, how they are cut, and where."""

    windowing: WindowingOptions = field(default_factory=WindowingOptions)
    selection: Selection = field(default_factory=Selection)
    resources: Resources = field(default_factory=Resources)

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Build each group from its own entries of a mapping, such as a command's arguments."""
        return cls(WindowingOptions.pick(values), Selection.pick(values), Resources.pick(values))

    @property
    def leaves_window_open(self) -> bool:
        """Whether neither a window nor a hop was given."""
        return self.windowing.window is None and self.windowing.hop is None


class Tables(NamedTuple):
    """The features of an input.

    Attributes:
        variants: A table for each variant that was asked for, or else the preset's one table.
        short: If a longer window was chosen from the rate, the first table with the usual window.
    """

    variants: list[FeatureTable]
    short: FeatureTable | None = None

    @property
    def first(self) -> FeatureTable:
        """The table that decides which windows are used."""
        return self.variants[0]


def load_tables(
    inputs: Inputs | FeatureTable,
    preset: Preset | None = None,
    loading: Loading | None = None,
    variants: Sequence[Variant] = (),
    seed: int = 0,
) -> Tables:
    """Compute the features of recordings, or read them from a store.

    The default recipe takes longer windows where no window or hop is given, the rate is high and
    the recordings are long enough.

    Args:
        inputs: Files, labelled folders, manifests or data sets; or one store or table.
        preset: The recipe. By default it is "resonance", or a store's own.
        loading: Which recordings to take, how to cut them, and where to compute.
        variants: What to compute of recordings in place of the preset's features, a table each.
        seed: Decides the variants' noise.
    """
    loading = loading or Loading()
    selection = loading.selection
    given = table_or_inputs(inputs, to_learn=True)
    if isinstance(given, FeatureTable):
        require_stored(given, preset, loading.windowing)
        table = given.select(selection.where, selection.label_by)
        table = _settle_withdrawn(table, selection.include_withdrawn)
        return Tables([with_levels(_settle_band(table))])

    resources = loading.resources
    settings = settings_for(preset or DEFAULT_PRESET, resources.backend, loading.windowing)
    sources = list_sources(given, selection.where, selection.label_by)
    usual = _compute(sources, settings, resources, variants, seed)
    window = window_from_rate(usual[0]) if loading.leaves_window_open else None
    if window is None or not is_default(preset):
        return Tables(usual)
    settings = replace(settings, window=window, hop=window)
    longer = _compute(sources, settings, resources, variants, seed)
    if _loses_too_much(usual[0], longer[0]):
        return Tables(usual)
    return Tables([_with_window_note(table) for table in longer], short=usual[0])


def table_or_inputs(
    inputs: Inputs | FeatureTable, to_learn: bool = False
) -> FeatureTable | list[Input]:
    """Return the table if `inputs` is a table or one store, and otherwise the inputs as a list.

    Raises:
        ValueError: The store is unfinished, or too large to load, and to learn from if `to_learn`.
    """
    if not isinstance(inputs, FeatureTable):
        items = as_list(inputs)
        if len(items) != 1 or isinstance(items[0], Source) or not is_store(items[0]):
            return items
        store = Path(items[0])
        needed = _store_bytes(store, to_learn)
        require_memory(needed, f"the features in {store}", f"extract with a longer {option('hop')}")
        inputs = load_store(store)
    if inputs.unfinished:
        raise ValueError(inputs.unfinished)
    return inputs


def require_stored(
    table: FeatureTable, preset: Preset | None, windowing: WindowingOptions | None = None
) -> None:
    """Refuse a preset or an option that the table's features were not made with."""
    wanted = settings_for(table.settings, windowing=windowing)
    if preset is not None:
        wanted = replace(wanted, extractor=settings_for(preset).extractor)
    if differences := table.settings.differences(wanted):
        name = "preset" if differences[0] == "extractor" else differences[0]
        raise ValueError(
            f"the stored features were made with another {option(name)}; leave that option out, "
            "or give the recordings in place of the store"
        )


def is_default(preset: Preset | None) -> bool:
    """Tell whether this is the recipe whose window is chosen from the rate."""
    return preset is None or (isinstance(preset, str) and preset.lower() == DEFAULT_PRESET)


def window_from_rate(table: FeatureTable) -> int | None:
    """Return the window that suits the table's rate and recordings, if it is a longer one."""
    if not table.rate:
        return None
    counts = map(_valid_windows, table.recordings.values())
    fewest = min((count for count in counts if count), default=0)
    window = table.settings.window
    factor = min(LONGEST_WINDOW_SECONDS * table.rate / window, fewest / FEWEST_LONG_WINDOWS)
    return window * 2 ** int(math.log2(factor)) if factor >= 2 else None


def _compute(
    sources: Sequence[Source],
    settings: Settings,
    resources: Resources,
    variants: Sequence[Variant],
    seed: int,
) -> list[FeatureTable]:
    """Compute a table for each variant, with one pass band for all recordings."""
    # A model must pick a data set's channels from a plain file too.
    if not settings.channels and len(choices := {source.channels for source in sources}) == 1:
        settings = replace(settings, channels=choices.pop())
    work = partial(fitting_bytes, len({source.label for source in sources}))
    tables = compute_tables(sources, settings, resources, work, variants, seed)
    # The first look at the files may have missed a rate.
    if settings.band is None and (band := _needed_band(tables[0])):
        settings = replace(settings, band=band)
        tables = compute_tables(sources, settings, resources, work, variants, seed)
    if settings.band == 0:
        return [_settle_band(table) for table in tables]
    return tables


def _valid_windows(record: Record) -> int:
    return record.windows - sum(map(record.count, record.flagged))


def _valid_samples(table: FeatureTable, name: str) -> int:
    if name not in table.recordings:
        return 0
    return _valid_windows(table.recordings[name]) * table.settings.window


def _loses_too_much(usual: FeatureTable, longer: FeatureTable) -> bool:
    """Tell whether long windows cost a recording over half, since a gap spoils a whole one."""
    return any(
        2 * _valid_samples(longer, name) < _valid_samples(usual, name) for name in usual.recordings
    )


def _with_note(table: FeatureTable, note: Note) -> FeatureTable:
    return table if note in table.notes else replace(table, notes=(*table.notes, note))


def _with_window_note(table: FeatureTable) -> FeatureTable:
    assert table.rate
    window = table.settings.window
    seconds = window / table.rate
    text = f"Windows of {window} samples ({seconds:.2f} s) were chosen from the rate"
    return _with_note(table, Note(InputNote.WINDOW_FROM_RATE, text, window=window, seconds=seconds))


def _store_bytes(store: Path, to_learn: bool) -> float:
    """Estimate the most memory that loading a store takes, and then learning from it."""
    windows, width, labels = outline_store(store)
    loading = tables_bytes(windows, [width])
    if not to_learn:
        return loading
    selection = 4 * windows * width  # Leaving recordings out copies the rest.
    return loading + max(selection, fitting_bytes(len(labels), windows, width))


def _needed_band(table: FeatureTable) -> float | None:
    """Return the band that the table's recordings should have been cut off at, if they were not."""
    band = common_band((record.file_rate, record.rate) for record in table.recordings.values())
    if not band:
        return None
    is_cut_off = 0 < (table.settings.band or 0) <= band * (1 + RATE_TOLERANCE)
    return None if is_cut_off else band


def _settle_band(table: FeatureTable) -> FeatureTable:
    """Refuse a store that took other rates later, and note a band that was turned off."""
    if not (band := _needed_band(table)):
        return table
    cause = (
        "the recordings were made at different rates and have no common pass band, so the edges of "
        "their filters may tell the classes apart; compute the features with "
        + option("band", float(f"{band:g}"))
    )
    if table.settings.band != 0:
        raise ValueError(cause)
    return _with_note(table, Note(InputNote.NO_COMMON_BAND, f"Optimistic: {cause}", band=band))


def _settle_withdrawn(table: FeatureTable, include: bool) -> FeatureTable:
    """Keep or leave out the recordings whose files were deleted, with a note either way."""
    names = [name for name in table.recordings if name in table.withdrawn]
    if not names:
        return table
    what = f"withdrawn, since their files were deleted from their folder: {listing(names, MANY)}"
    if include:
        note = Note(InputNote.WITHDRAWN_INCLUDED, f"Included, though {what}", recordings=names)
        return _with_note(replace(table, withdrawn=frozenset()), note)
    kept = table.without(table.withdrawn)
    labels = {table.recordings[name].label for name in names} - {None}
    if emptied := labels - {record.label for record in kept.recordings.values()}:
        raise ValueError(
            f"every recording of {min(map(str, emptied))!r} is withdrawn, since its file was "
            f"deleted from its folder; add {option('include_withdrawn', True)} to use the stored "
            "rows, or extract what is left into a new store"
        )
    text = f"Left out as {what} (see {option('include_withdrawn')})"
    return _with_note(kept, Note(InputNote.WITHDRAWN_LEFT_OUT, text, recordings=names))
