"""Windows, labels and groups that the user holds in memory, as examples to evaluate on."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from torchentropy.archive import FeatureTable, Settings
from torchentropy.archive.computing import Resources
from torchentropy.archive.variants import Variant
from torchentropy.backends.devices import resolve_devices
from torchentropy.common.notes import Note
from torchentropy.common.option_names import option
from torchentropy.data import Source
from torchentropy.data.pipeline.noise import noise_for, with_noise
from torchentropy.data.pipeline.records import Record
from torchentropy.data.quality.flags import FLAG_TYPE
from torchentropy.data.quality.marks import unknown_marks
from torchentropy.diagnosis.examples import Examples
from torchentropy.diagnosis.inputs import Loading

#: `(windows, labels, groups)` or `(windows, labels)`, as arrays, tensors or lists.
Arrays = tuple[Any, ...]
#: The `path` of their records.
IN_MEMORY = "windows in memory"
_WARM_UP_WINDOWS = 2


class ArraysNote(StrEnum):
    """The kinds of note on windows that were given in memory."""

    NO_GROUPS = auto()
    NOT_FINITE = auto()


def is_arrays(inputs: Any) -> bool:
    """Tell whether the input is a tuple or list that starts with windows, and not with a path."""
    if not isinstance(inputs, tuple | list) or not inputs:
        return False
    return not isinstance(inputs[0], str | os.PathLike | Source | FeatureTable)


def default_hold_out(inputs: Any, hold_out: str | None) -> str | None:
    """Return what to hold out. Windows without groups can only be split at random."""
    lacks_groups = is_arrays(inputs) and (len(inputs) < 3 or inputs[2] is None)
    return "random" if hold_out is None and lacks_groups else hold_out


@dataclass(frozen=True, eq=False)
class LabelledWindows:
    """Checked arrays of windows, with their labels and any groups as text.

    Attributes:
        windows: (windows, channels, time).
        shape: The shape that the user gave one window in.
        is_tensor: Whether the user gave a tensor.
    """

    windows: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None
    shape: tuple[int, ...]
    is_tensor: bool

    @classmethod
    def of(cls, arrays: Arrays, loading: Loading) -> Self:
        """Check the user's arrays, and refuse the options that only recordings have."""
        if len(arrays) not in (2, 3):
            raise ValueError(f"give (windows, labels, groups), not {len(arrays)} items")
        windows = _as_array(arrays[0])
        if windows.ndim not in (2, 3) or not windows.size or windows.dtype.kind not in "iuf":
            raise ValueError(
                "windows must be real numbers of shape (windows, time) or (windows, channels, "
                f"time), not {windows.dtype} of shape {windows.shape}"
            )
        unusable = loading.windowing.given() | loading.selection.given()
        if unusable.get("window") == windows.shape[-1]:
            del unusable["window"]
        for name, value in unusable.items():
            if value and name != "rate":
                raise ValueError(f"{option(name)} is for recordings, not for windows in memory")
        labels, groups = _as_texts(arrays[1], "labels", len(windows)), None
        if len(arrays) == 3 and arrays[2] is not None:
            groups = _as_texts(arrays[2], "groups", len(windows))
        floats = np.ascontiguousarray(windows, np.result_type(windows.dtype, np.float32))
        cube = floats.reshape(len(windows), -1, windows.shape[-1])
        return cls(cube, labels, groups, windows.shape[1:], torch.is_tensor(arrays[0]))

    def examples(self, settings: Settings) -> Examples:
        """Describe the finite windows, with no features yet. `rows` are the user's positions.

        A group's windows of one class count as a recording. Without groups, each window does.
        """
        count, channel_count, window = self.windows.shape
        is_finite = np.isfinite(self.windows).all(axis=(1, 2))
        kept = np.flatnonzero(is_finite)
        _require_classes(self.labels, kept)
        names = self._recording_names()
        owners = pd.factorize(names[kept])[0]
        order = owners.argsort(kind="stable")
        rows, owners = kept[order], owners[order]
        sizes = np.bincount(owners)
        firsts = sizes.cumsum() - sizes
        channels = tuple(f"ch{number}" for number in range(channel_count))
        records = [
            self._record(str(names[row]), row, size, channels, settings.rate)
            for row, size in zip(rows[firsts].tolist(), sizes.tolist(), strict=True)
        ]
        starts = np.zeros(count, np.int64)
        starts[rows] = (np.arange(len(rows)) - firsts[owners]) * window
        marks = unknown_marks(count, channel_count)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            marks["level"] = 20 * np.log10(self.windows.std(axis=-1))
        table = FeatureTable(
            rows=pd.DataFrame({"source": names, "start": starts, "label": self.labels}),
            values=np.empty((count, 0), np.float32),
            flags=np.where(is_finite, "", "gap").astype(FLAG_TYPE),
            feature_names=[],
            channels=channels,
            rate=settings.rate,
            settings=replace(settings, window=window, hop=window),
            recordings={record.name: record for record in records},
            marks=marks,
        )
        notes = self._notes(count - len(kept))
        return Examples(records, rows, owners, starts[rows], window, notes, {}, table)

    def compute(
        self, examples: Examples, variants: Sequence[Variant], seed: int, resources: Resources
    ) -> list[Examples]:
        """Compute each variant's features of these windows, as `Examples.read_again` does."""
        device, table, noise = resolve_devices(resources.device)[0], examples.table, None
        computed = []
        for extractor, snr in variants:
            windows = self.windows
            if snr is not None:
                if noise is None:
                    noise = noise_for(windows, np.arange(len(windows)), seed)
                windows = with_noise(windows, noise, snr)
            extractor.stream(windows[:_WARM_UP_WINDOWS], device)
            began = time.perf_counter()
            values = extractor.stream(windows, device).numpy()
            own = replace(
                table,
                seconds=time.perf_counter() - began,
                values=values,
                feature_names=extractor.feature_names(table.channels),
                settings=replace(table.settings, extractor=extractor),
            )
            computed.append(replace(examples, table=own))
        return computed

    def _recording_names(self) -> np.ndarray:
        if self.groups is None:
            return np.arange(len(self.labels)).astype(str)
        classes = pd.Series(self.labels).groupby(self.groups).transform("nunique").to_numpy()
        return np.where(classes > 1, self.groups + "/" + self.labels, self.groups)

    def _record(
        self, name: str, row: int, windows: int, channels: tuple[str, ...], rate: float | None
    ) -> Record:
        groups = {} if self.groups is None else {"group": str(self.groups[row])}
        label = str(self.labels[row])
        return Record(name, IN_MEMORY, label, groups, channels, rate, rate, windows, {}, (), "")

    def _notes(self, not_finite: int) -> list[Note]:
        notes = []
        if self.groups is None:
            text = (
                "Optimistic: no groups were given, so windows of one recording may be both trained "
                "on and tested. Give (windows, labels, groups), with each window's recording or "
                "machine."
            )
            notes.append(Note(ArraysNote.NO_GROUPS, text))
        if not_finite:
            text = f"Left out the windows with NaN or infinity: {not_finite:,}"
            notes.append(Note(ArraysNote.NOT_FINITE, text, count=not_finite))
        return notes


def _as_array(values: Any) -> np.ndarray:
    if not torch.is_tensor(values):
        return np.asarray(values)
    values = values.detach().cpu()
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy()


def _as_texts(values: Any, what: str, count: int) -> np.ndarray:
    array = _as_array(values)
    if array.shape != (count,):
        raise ValueError(
            f"{what} must have one value for each of {count} windows, not the shape {array.shape}"
        )
    if (is_missing := pd.isna(array)).any():
        raise ValueError(f"{what} lack a value for window {is_missing.argmax()}")
    return array.astype(str)


def _require_classes(labels: np.ndarray, kept: np.ndarray) -> None:
    classes = np.unique(labels[kept])
    if lost := np.setdiff1d(labels, classes).tolist():
        raise ValueError(f"every window of {lost[0]!r} holds NaN or infinity")
    if len(classes) < 2:
        raise ValueError(f"at least two classes are needed, and every label is {str(classes[0])!r}")
