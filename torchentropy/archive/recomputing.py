"""Check that today's code still gives a store's rows, before it takes new ones.

An edit to a user's class may show on no probe, and a release leaves no mark on a row, so one
stored recording is computed again.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from torchentropy.archive.computing import Resources
from torchentropy.archive.in_memory import compute_tables
from torchentropy.archive.migrations import redefined_blocks
from torchentropy.archive.settings import Settings, with_config_of
from torchentropy.archive.store import StoreState
from torchentropy.archive.table import FeatureTable
from torchentropy.common.option_names import option
from torchentropy.data.pipeline.records import Record
from torchentropy.data.sources.source import Source
from torchentropy.features import Extractor, recipe_checks
from torchentropy.methods import Configurable, probes
from torchentropy.methods.settings import is_all_built_in

logger = logging.getLogger(__name__)

_BETWEEN_BACK_ENDS = 1e-3


def settings_to_keep(
    store: StoreState,
    settings: Settings,
    sources: Sequence[Source],
    resources: Resources,
    adds_rows: bool,
) -> Settings:
    """Return the settings that a run saves, with probe values only if they vouch for every row.

    Raises:
        ValueError: The run adds rows, and a user's class no longer gives the stored ones. Or the
            store has no probe values of that class, and none of its files is left.
    """
    stored, current = store.contents.settings, Settings(settings.module).extractor
    if not (store.records and recipe_checks.has_probes(current)):
        return settings
    is_unproven = recipe_checks.is_unproven(stored.extractor, current)
    if not adds_rows:
        return with_config_of(settings, stored) if is_unproven else settings
    was_checked = _check_one_recording(store, settings, sources, resources)
    if is_unproven and not was_checked:
        example = next(iter(store.records.values())).path
        raise ValueError(
            f"{store.path} knows your own class only by name, so one of its recordings must be "
            "computed again before it takes new rows, and none of their files is left unchanged; "
            f"put one back, such as {example}, or give another {option('out')}"
        )
    return replace(settings, extractor=settings.module)


def check_definitions(
    store: StoreState, settings: Settings, sources: Sequence[Source], resources: Resources
) -> None:
    """Refuse new rows if an older release gave the stored ones other values than this one does."""
    if not (store.records and any(blocks := redefined_blocks(settings.module))):
        return
    if (again := _compute_one_again(store, settings, sources, resources)) is None:
        if not store.is_current:
            logger.warning(
                "%s is from an older release, whose increment entropy was too low on quantised "
                "recordings, and none of its files is left to check that its rows are unaffected",
                store.path,
            )
        return
    record, table = again
    columns = _columns_of(blocks, settings.module, table.channels)
    gaps = np.nan_to_num(store.values_of(record)[:, columns] - table.values[:, columns])
    # By the median, since another back end may round one vector of a short series another way.
    if (np.median(np.abs(gaps), axis=0) > _BETWEEN_BACK_ENDS).any():
        raise ValueError(
            f"{store.path} was made by an older release, whose increment entropy was too low on "
            f"quantised recordings: {record.name} now gives other values; extract all recordings "
            f"into another {option('out')}"
        )


def _check_one_recording(
    store: StoreState, settings: Settings, sources: Sequence[Source], resources: Resources
) -> bool:
    """Compare a stored recording with what its file gives now. Return whether a file was left."""
    if (again := _compute_one_again(store, settings, sources, resources)) is None:
        return False
    record, table = again
    columns = _compared_columns(settings.module, table.channels)
    if not probes.are_close(store.values_of(record)[:, columns], table.values[:, columns]):
        raise ValueError(
            f"{store.path} was made with another definition of your own class: {record.name} "
            f"now gives other values; restore that code, or give another {option('out')}"
        )
    return True


def _compute_one_again(
    store: StoreState, settings: Settings, sources: Sequence[Source], resources: Resources
) -> tuple[Record, FeatureTable] | None:
    """Compute the first stored recording whose file still holds its samples, if there is one."""
    for record, path in _possible_files(store, sources):
        source = replace(record.to_source(), path=path)
        table = compute_tables([source], settings, replace(resources, progress=False))[0]
        again = table.recordings.get(record.name)
        if again is not None and again.digests == record.digests:
            return record, table
    return None


def _possible_files(store: StoreState, sources: Sequence[Source]) -> Iterator[tuple[Record, Path]]:
    """Yield where recordings may be. Valid ones come first, since a flagged window shows little."""
    namesakes: dict[str, list[Path]] = {}
    for source in sources:
        namesakes.setdefault(source.path.name, []).append(source.path.absolute())
    for record in sorted(store.records.values(), key=lambda record: bool(record.flagged)):
        stored = Path(record.path)
        for path in dict.fromkeys([stored, *namesakes.get(stored.name, ())]):
            if path.exists():
                yield record, path


def _compared_columns(extractor: Extractor, channels: Sequence[str]) -> np.ndarray:
    """Mark the columns that a user's class has a part in, unless it is random.

    The other columns may be from another back end.
    """

    def is_compared(block: Configurable) -> bool:
        parts = [block, extractor.denoise] if extractor.denoise else [block]
        is_random = recipe_checks.has_random_class([part.to_config() for part in parts])
        return not is_random and not all(map(is_all_built_in, parts))

    return _columns_of(list(map(is_compared, extractor.blocks)), extractor, channels)


def _columns_of(marked: list[bool], extractor: Extractor, channels: Sequence[str]) -> np.ndarray:
    return np.repeat(marked, [len(block.columns(channels)) for block in extractor.blocks])
