"""Say where a table's features come from, and what of its input a page could not see."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from torchentropy.archive import FeatureTable
from torchentropy.common.wording import counted, listing, sentence
from torchentropy.data.quality.flags import FLAGS
from torchentropy.monitoring.inspection.chronology import shared_folder
from torchentropy.monitoring.inspection.overview import Overview
from torchentropy.monitoring.stops import STOP_DEPTH


def data_cautions(overview: Overview) -> Iterator[str]:
    """Yield a sentence on each thing that the page could not see, such as a dead sensor."""
    table, time_series, entries = overview.table, overview.time_series, overview.entries
    undated = [entry.name for entry in entries if not entry.time]
    if 0 < len(undated) < len(entries):
        yield f"These have no date, so they may be out of order: {listing(undated)}."
    if stops := np.count_nonzero(time_series.counts.any(axis=1)) - sum(map(len, overview.running)):
        share = stops / len(time_series.counts)
        yield (
            f"The level keeps dropping by {STOP_DEPTH:.0f} dB or more, as when a machine stops. "
            f"No change was sought in those {share:.0%} of the {time_series.unit}s."
        )
    yield from _flag_cautions(overview)
    if failed := [entry.name for entry in entries if entry.source in table.failures]:
        yield f"{counted(len(failed), 'file')} could not be read: {listing(failed)}."
    if withdrawn := [entry.name for entry in entries if entry.source in table.withdrawn]:
        yield f"Deleted from their folder, and still shown: {listing(withdrawn)}."
    if np.isnan(overview.mean_levels).all() and time_series.counts.any():
        yield "The store holds no levels, which may hide a failure. Extract into a new store."
    yield from map(sentence, filter(None, [table.unfinished, *table.notes]))
    if overview.examined < overview.total:
        yield (
            f"Only {overview.examined:,} of {overview.total:,} windows were given, so a brief "
            "event may be missing. Give publish() the store's path to have them all examined."
        )


def input_words(overview: Overview) -> str:
    """Say where the features come from, when they were recorded, and at what rate."""
    table = overview.table
    count = len(table.recordings)
    text = "Input: " if count == 1 else f"Input: {count:,} recordings in "
    text += _data_place(table)
    if overview.store:
        text += f", through the store {overview.store}"
    if moments := [entry.moment for entry in overview.entries if entry.time]:
        first, last = min(moments), max(moments)
        text += f", from {first} to {last}" if first != last else f", of {first}"
    elif count > 1:
        text += ", undated and so in the order of the input"
    return f"{text}. {_rate_words(table)}"


def data_name(table: FeatureTable) -> str:
    """Return the name of a table's one recording, or of the folder of them all."""
    place = _data_place(table)
    return Path(place).name or place


def _flag_cautions(overview: Overview) -> Iterator[str]:
    for flag, cause in FLAGS.items():
        counts = [
            (entry.name, entry.record.count(flag)) for entry in overview.entries if entry.record
        ]
        if total := sum(count for _, count in counts):
            names = listing(name for name, count in counts if count)
            yield f"{counted(total, 'window')} with {cause}, in {names}."


def _rate_words(table: FeatureTable) -> str:
    if not table.rate:
        return "No sampling rate is stated, so there are no frequencies in Hz."
    rates = Counter(
        record.file_rate
        for record in table.recordings.values()
        if record.file_rate not in (None, record.rate)
    )
    if origins := [f"{count:,} from {rate:g} Hz" for rate, count in rates.items()]:
        text = f"Resampled to {table.rate:g} Hz: {listing(origins, 6)}."
    else:
        text = f"At {table.rate:g} Hz, not resampled."
    if table.settings.band:
        text += f" Cut off above {table.settings.band:g} Hz."
    return text


def _data_place(table: FeatureTable) -> str:
    paths = [record.path for record in table.recordings.values()]
    return paths[0] if len(set(paths)) == 1 else shared_folder(paths) or "several folders"
