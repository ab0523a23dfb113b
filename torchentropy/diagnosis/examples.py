"""From a table of features to the labelled windows that are fit to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import Self

import numpy as np

from torchentropy.archive import FeatureTable, Settings
from torchentropy.archive.computing import Resources
from torchentropy.archive.in_memory import compute_tables
from torchentropy.archive.migrations import feature_keys
from torchentropy.archive.variants import Variant
from torchentropy.common.lazy_rows import LazyRows
from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.data.splits.curation import Curated, RecordingWindows, curate
from torchentropy.diagnosis.heads.classifier import fitting_bytes
from torchentropy.features import PRESET_NAMES, preset


class ExamplesNote(StrEnum):
    """The kinds of note on the features of training windows. Each comment names the facts."""

    UNDEFINED_ENTROPIES = "undefined_entropies"  # count, windows


@dataclass(frozen=True, eq=False)
class Examples(Curated):
    """The curated windows of a table, with their features."""

    table: FeatureTable

    @classmethod
    def from_table(cls, table: FeatureTable) -> Self:
        """Choose a table's usable windows. Copies under two labels, or one class, are refused."""
        starts, keys = table.rows["start"].to_numpy(), feature_keys(table)
        columns = starts, table.flags, table.marks, keys
        candidates = [
            RecordingWindows(table.recordings[name], rows, *(column[rows] for column in columns))
            for name, rows in table.rows.groupby("source", sort=False).indices.items()
        ]
        window = table.settings.window
        curated = curate(candidates, table.failures, table.failed_labels, window, table.rate)
        curated.notes.extend(table.notes)
        return cls(**vars(curated), table=table)

    @property
    def features(self) -> LazyRows:
        """The features, (windows, features)."""
        return LazyRows(self.table.values, self.rows)

    def undefined_notes(self) -> list[Note]:
        """Note how many entropies are not finite, if any is."""
        counts = self.features.map(lambda rows: np.sum(~np.isfinite(rows), axis=1)).read()
        count, windows = int(counts.sum()), int(np.count_nonzero(counts))
        if not count:
            return []
        text = (
            f"Undefined or infinite entropies: {count:,}, in {windows:,} of {len(counts):,} "
            f"windows. Each takes its feature's extreme in training; a longer {option('window')} "
            "gives fewer."
        )
        return [Note(ExamplesNote.UNDEFINED_ENTROPIES, text, count=count, windows=windows)]

    def read_again(
        self, variants: Sequence[Variant], seed: int, resources: Resources
    ) -> list[Self]:
        """Compute other features of these windows from their files, which must be unchanged."""
        sources, settings = [record.to_source() for record in self.records], self.table.settings
        work = partial(fitting_bytes, len({record.label for record in self.records}))
        tables = compute_tables(sources, settings, resources, work, variants, seed)
        for record in self.records:
            again = tables[0].recordings.get(record.name)
            if again is None or again.digests != record.digests:
                raise ValueError(f"{record.name} has moved or changed since its features were made")
        firsts = np.cumsum([0, *(record.windows for record in self.records)])
        rows = firsts[self.owners] + self.starts // settings.step
        return [replace(self, table=table, rows=rows) for table in tables]


def features_name(settings: Settings) -> str:
    """Name the features, such as "mhde". Only a preset itself goes by its bare name."""
    name = str(settings.extractor["name"] or "custom features")
    is_edited = name in PRESET_NAMES and settings.module.to_config() != preset(name).to_config()
    return f"{name} (edited)" if is_edited else name


def recipe_name(features: str, head: str) -> str:
    """Name a recipe by its features and its head, such as "mhde + extension"."""
    return f"{features} + {head}"


def noise_words(snr: float | None, test_snr: float | None) -> str:
    """Return the words that follow a name if noise was added to training or test windows."""
    if snr == test_snr:
        return "" if snr is None else f" at {snr:g} dB SNR"
    trained = "" if snr is None else f" trained at {snr:g} dB and"
    tested = "without noise" if test_snr is None else f"at {test_snr:g} dB SNR"
    return f"{trained} tested {tested}"
