"""What a page needs of a table or a store, from one pass over all of its windows."""

import math
from collections import Counter
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from torchentropy.archive import FeatureTable, Record
from torchentropy.archive.migrations import needs_rows_for_levels, with_levels
from torchentropy.archive.parts import OpenPart
from torchentropy.archive.rows import read_all
from torchentropy.archive.store import StoreState, load_store
from torchentropy.data.quality.flags import BLINDING_FLAGS
from torchentropy.features import Column
from torchentropy.features.columns import band_words
from torchentropy.monitoring.inspection.changes import Change, find_changes
from torchentropy.monitoring.inspection.chronology import entries_of
from torchentropy.monitoring.inspection.series import TimeSeries

SAMPLED_WINDOWS = 20_000
_VALUES_AT_ONCE = 1 << 20


class Overview:
    """The time series of all windows, their largest changes, and a sample of each class.

    Attributes:
        table: Describes the recordings. Its rows may be missing.
        store: Where it was read from, if that is known.
        columns: Each channel's level, and then the features.
        entries: The recordings, series by series.
        time_series: The values of `columns` through `entries`.
        total: How many windows the recordings have.
        examined: How many windows were seen. Fewer than all, if the table was a sample.
        mean_levels: Each entry's mean level in each channel, (entries, channels).
        classes: The labels, or else the machines or folders, in the order of the recordings.
        windows: The sampled windows' numbers, ascending.
        sample: Their values, a column for each of `columns`. NaN where undefined or blind.
        labels: Their classes.
    """

    def __init__(self, given: FeatureTable | str | Path) -> None:
        self.store = None if isinstance(given, FeatureTable) else Path(given)
        table = given if isinstance(given, FeatureTable) else _opened(Path(given))
        _refuse_empty(table)
        is_in_memory = self.store is None or len(table.values) > 0
        self.table = with_levels(table)
        self._lay_out()
        self._plan_sample(is_in_memory)
        self._scan(is_in_memory)

    @property
    def levels(self) -> range:
        """The positions of the levels among `columns`."""
        return range(len(self.table.channels))

    @cached_property
    def features(self) -> list[int]:
        """The positions of the features among `columns`, but for any that only repeats a level."""
        every = range(len(self.levels), len(self.columns))
        return [at for at in every if self.columns[at].label != "log-rms"] or [*every]

    @property
    def noun(self) -> str:
        """The word for one of `classes`: "class" or "group"."""
        return "class" if any(entry.label for entry in self.entries) else "group"

    @cached_property
    def running(self) -> list[np.ndarray]:
        """The points of each run in which changes are sought."""
        time_series = self.time_series
        runs = (run for series in time_series.series for run in time_series.runs(series))
        return [time_series.running(run, len(self.levels)) for run in runs]

    @cached_property
    def changes(self) -> list[Change]:
        """The largest changes, in falling order."""
        return find_changes(self.time_series, self.running, len(self.levels), self.features)

    @cached_property
    def ranking(self) -> list[int]:
        """The features' positions among `columns`, those most worth showing first.

        They are those with most of their variance between classes or, with one class, those that
        changed most, and then those with most of it between stretches of time.
        """
        features, count = self.sample[self.features], len(self.sample)
        groups = self.labels if len(self.classes) > 1 else np.arange(count) * 20 // max(count, 40)
        share = features.groupby(groups).transform("mean").var() / features.var()
        ranked = share.fillna(0).round(9).sort_values(ascending=False, kind="stable").index.tolist()
        return ranked if len(self.classes) > 1 else [*dict.fromkeys([*self.movers, *ranked])]

    @cached_property
    def movers(self) -> list[int]:
        """The features that moved most in the changes: the two first of each, in turn."""
        moves = (move for change in self.changes for move in change.features[:2])
        return [*dict.fromkeys(move.column for move in moves)]

    @cached_property
    def standardised(self) -> np.ndarray:
        """The sample's features at zero mean and unit variance, with 0 for what is undefined."""
        features = self.sample.iloc[:, len(self.levels) :]
        deviations = features.std().replace(0, np.nan)
        return ((features - features.mean()) / deviations).fillna(0).to_numpy()

    def title(self, position: int) -> str:
        """Return a column's name, with its band."""
        column = self.columns[position]
        return f"{column.name} ({band_words(column, column)})" if column.band else column.name

    def _lay_out(self) -> None:
        """Put the columns and the recordings in order, and make an empty time series of them."""
        table = self.table
        levels = [Column(f"level of {name}", channel=name) for name in table.channels]
        self.columns = [*levels, *table.columns]
        self.entries = entries_of(table)
        self._places = {entry.source: at for at, entry in enumerate(self.entries)}
        overlap = math.ceil(table.settings.window / table.settings.step)
        self.time_series = TimeSeries(self.entries, len(self.columns), overlap)
        self._blind = self._blind_stretches()

    def _plan_sample(self, is_in_memory: bool) -> None:
        """Give each entry's windows the chance of being sampled that evens out the classes."""
        self._groups = [entry.group if entry.record else None for entry in self.entries]
        sizes = Counter[str | None]()
        windows = np.diff(self.time_series.firsts).tolist()
        for group, count in zip(self._groups, windows, strict=True):
            sizes[group] += count
        self.classes = [group for group in sizes if group]
        self.total = sum(sizes[group] for group in self.classes)
        share = len(self.table.values) / self.total if is_in_memory else 1
        quota = SAMPLED_WINDOWS / len(self.classes)
        self._chances = np.array([quota / (share * sizes[group] or 1) for group in self._groups])
        self._random = np.random.default_rng(0)

    def _scan(self, is_in_memory: bool) -> None:
        """Pass over every window once, to fill the time series, the sample and the mean levels."""
        self.examined = 0
        self._level_sums = np.zeros((2, len(self.entries), len(self.levels)))
        self._sampled: list[tuple[np.ndarray, np.ndarray]] = []
        if is_in_memory:
            self._scan_table()
        else:
            self._scan_store()
        windows, values = map(np.concatenate, zip(*self._sampled, strict=True))
        order = windows.argsort()
        self.windows, self.sample = windows[order], pd.DataFrame(values[order].astype(np.float64))
        self.labels = np.array(self._groups, object)[self.time_series.owners(self.windows)]
        sums, counts = self._level_sums
        self.mean_levels = sums / np.where(counts, counts, np.nan)

    def _scan_table(self) -> None:
        table, size = self.table, self._rows_at_once
        codes, names = pd.factorize(table.rows["source"])
        owners = np.array([self._places[name] for name in names], int)[codes]
        windows = (
            self.time_series.firsts[owners] + table.rows["start"].to_numpy() // table.settings.step
        )
        for first in range(0, len(windows), size):
            rows = slice(first, first + size)
            self._add(windows[rows], table.values[rows], table.marks["level"][rows])

    def _scan_store(self) -> None:
        assert self.store
        seen: set[str] = set()

        def visit(opened: OpenPart) -> None:
            items = [item for item in opened.items if self._is_listed(item.record)]
            seen.update(item.record.name for item in items)
            firsts = self.time_series.firsts[[self._places[item.record.name] for item in items]]
            edges, done = np.cumsum([0, *(item.record.windows for item in items)]), 0
            for rows in read_all(items, self._rows_at_once):
                numbers = np.arange(done, done + len(rows))
                done += len(rows)
                owners = edges.searchsorted(numbers, "right") - 1
                windows = firsts[owners] + numbers - edges[owners]
                self._add(windows, rows["values"], rows["marks"]["level"])

        if StoreState.read(self.store, visit).damage or len(seen) < len(self.table.recordings):
            raise ValueError(f"{self.store} changed while it was read; try again")

    def _is_listed(self, record: Record) -> bool:
        listed = self.table.recordings.get(record.name)
        return listed is not None and listed.digests == record.digests

    @property
    def _rows_at_once(self) -> int:
        return _VALUES_AT_ONCE // len(self.columns) + 1

    def _add(self, windows: np.ndarray, features: np.ndarray, levels: np.ndarray) -> None:
        """Take in some windows' values, with NaN in place of what a faulty sensor shows."""
        order = windows.argsort(kind="stable")
        windows, values = windows[order], np.hstack([levels, features], dtype=np.float32)[order]
        values[~np.isfinite(values)] = np.nan
        for columns, bounds in self._blind:
            values[np.ix_(bounds.searchsorted(windows, "right") % 2 == 1, columns)] = np.nan
        self.time_series.add(windows, values)
        self.examined += len(windows)
        owners, levels = self.time_series.owners(windows), values[:, : levels.shape[1]]
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        for side, terms in enumerate((np.nan_to_num(levels), ~np.isnan(levels))):
            self._level_sums[side, owners[starts]] += np.add.reduceat(terms, starts, dtype=float)
        kept = np.flatnonzero(self._random.random(len(windows)) < self._chances[owners])
        kept = kept[~np.isnan(values[kept]).all(axis=1)]
        self._sampled.append((windows[kept], values[kept]))

    def _blind_stretches(self) -> list[tuple[list[int], np.ndarray]]:
        """Return each faulty sensor's columns, and the windows where its faults begin and end."""
        bounds: dict[int, list[int]] = {}
        for entry, first in zip(self.entries, self.time_series.firsts.tolist(), strict=False):
            if not (record := entry.record) or not record.flagged:
                continue
            flags = [flag for flag in BLINDING_FLAGS if flag in record.flagged]
            ends = [first + end for flag in flags for pair in record.flagged[flag] for end in pair]
            sensors = {name for flag in flags for name in record.sensors.get(flag, record.channels)}
            for name in sensors:
                bounds.setdefault(record.channels.index(name), []).extend(ends)
        return [(self._columns_of(channel), np.sort(ends)) for channel, ends in bounds.items()]

    def _columns_of(self, channel: int) -> list[int]:
        """Return the positions of the columns that a channel has a part in."""
        name = self.table.channels[channel]
        return [at for at, column in enumerate(self.columns) if column.channel in (name, None)]


def _refuse_empty(table: FeatureTable) -> None:
    if table.recordings:
        return
    message = "there is nothing to show: no recording was read"
    if table.failures:
        name, cause = next(iter(table.failures.items()))
        message += f"; {name}: {cause}"
    raise ValueError(message)


def _opened(store: Path) -> FeatureTable:
    """Load a store's table with no rows, or with all if their levels must be read anew."""
    table = load_store(store, 0)
    return load_store(store) if needs_rows_for_levels(table) else table
