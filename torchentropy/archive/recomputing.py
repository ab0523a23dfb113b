"""Show that a user's classes still give a store's rows, where it has no probe values of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from torchentropy.archive.computing import Resources
from torchentropy.archive.in_memory import compute_tables
from torchentropy.archive.parts import open_part
from torchentropy.archive.settings import Settings
from torchentropy.archive.store import StoreState
from torchentropy.data import Source
from torchentropy.data.pipeline.records import Record
from torchentropy.features import Extractor
from torchentropy.methods import probes
from torchentropy.methods.settings import is_all_built_in


def check_rows(
    state: StoreState, settings: Settings, sources: Sequence[Source], resources: Resources
) -> None:
    """Compute one stored recording again, from its own file or from a moved one among `sources`.

    Raises:
        ValueError: Its values differ, or none of the store's files is left as it was.
    """
    for record, path in _files(state, sources):
        source = replace(record.to_source(), path=path)
        table = compute_tables([source], settings, replace(resources, progress=False))[0]
        again = table.recordings.get(record.name)
        if again is None or again.digests != record.digests:
            continue
        columns = _own_columns(settings.module, table.channels)
        if probes.are_close(_stored_values(state, record)[:, columns], table.values[:, columns]):
            return
        raise ValueError(
            f"{state.path} was made with another definition of your own class: {record.name} now "
            "gives other values; restore that code, or give another --out"
        )
    raise ValueError(
        f"{state.path} knows your own class only by name, so one of its recordings must be "
        "computed again before it takes new rows, and none of their files is left unchanged; put "
        f"one back, such as {next(iter(state.records.values())).path}, or give another --out"
    )


def _files(state: StoreState, sources: Sequence[Source]) -> Iterator[tuple[Record, Path]]:
    """Where recordings may be. Sound ones come first, since a flagged window shows little."""
    namesakes: dict[str, list[Path]] = {}
    for source in sources:
        namesakes.setdefault(source.path.name, []).append(source.path.absolute())
    for record in sorted(state.records.values(), key=lambda record: bool(record.flagged)):
        stored = Path(record.path)
        for path in dict.fromkeys([stored, *namesakes.get(stored.name, ())]):
            if path.exists():
                yield record, path


def _own_columns(extractor: Extractor, channels: Sequence[str]) -> np.ndarray:
    """Which columns a user's class has a part in. The others may be from another back end."""
    is_denoised = extractor.denoise is not None and not is_all_built_in(extractor.denoise)
    is_own = [is_denoised or not is_all_built_in(block) for block in extractor.blocks]
    return np.repeat(is_own, [len(block.columns(channels)) for block in extractor.blocks])


def _stored_values(state: StoreState, record: Record) -> np.ndarray:
    part = next(part for part in state.parts if record in part.records)
    with open_part(part.path) as opened:
        item = next(item for item in opened.items if item.record.name == record.name)
        return item.read()["values"]
