"""Lightning data modules: labelled windows, or their features, in splits that do not leak."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from torchentropy.data import Source, cut_windows, find_sources
from torchentropy.data.datasets import cwru
from torchentropy.data.loading import load_labelled
from torchentropy.data.reading import Channels
from torchentropy.data.splits import Item, Span, split
from torchentropy.features import Extractor, preset

logger = logging.getLogger(__name__)

Values = str | int | Sequence[str | int]


class Windows(Dataset[tuple[Tensor, Tensor]]):
    """Pairs of a float32 window, (channels, time), and its class index.

    Attributes:
        recordings: Each window's recording, as a position in the data module's `sources`.
        starts: Each window's first sample in that recording.
        targets: Each window's class, as a position in the data module's `classes`.
    """

    def __init__(self, samples: Tensor, offsets: Tensor, rows: Tensor, window: int) -> None:
        # One tensor for all recordings, so that worker processes share it instead of copying it.
        self._samples, self._window = samples, window
        self.recordings, self.starts, self.targets = rows.T
        self._positions = offsets[self.recordings] + self.starts

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        start = int(self._positions[index])
        # Copies, so that a transform that works in place cannot change the recording.
        return self._samples[:, start : start + self._window].clone(), self.targets[index].clone()


class RecordingsDataModule(LightningDataModule):
    """Batches of `(windows, classes)` from labelled folders, manifests or public data sets.

    Whole recordings are held out for validation and testing, or whole groups where a manifest has
    a `group` column. A class with too few gives the end of a recording instead, after a gap of
    one window. Windows with a gap or a dead sensor are left out. Recordings are held in memory.

    Args:
        inputs: What the command line takes as INPUT, or a list of such.
        window: Samples in a window.
        hop: Samples between window starts; by default, `window`.
        channels: Names or positions; by default the data set's own choice, or all.
        rate: The sampling rate in Hz of files that state none.
        resample: The rate to bring every recording to. Without it, differing rates are refused.
        features: A preset's name or an `Extractor`. The trainer's batches then hold features,
            computed on its device after the transfer.
        where: Keep only these conditions or labels, as in `{"load": [0, 1]}`.
        label_by: Take the classes from this condition, such as "fault", instead of the label.
        split_by: Hold out whole values of this condition, such as "load" or "bearing".
        test_groups: The values of `split_by` to test on; by default they are drawn.
        val_fraction: The share of each class to validate on.
        test_fraction: The share of each class to test on.
        seed: Decides the split.
        batch_size: Windows in a batch.
        num_workers: Worker processes of each loader.

    Attributes:
        sources: The recordings in use. This and the rest are set by `setup`.
        classes: The class names, in the order of their indices.
        channel_names: The names of the windows' channels.
        sample_rate: The windows' rate in Hz, or None if it is unknown.
        datasets: The `Windows` of "train", "val" and "test".
    """

    def __init__(
        self,
        inputs: str | Path | Iterable[str | Path],
        *,
        window: int = 2048,
        hop: int | None = None,
        channels: Channels = None,
        rate: float | None = None,
        resample: float | None = None,
        features: str | Extractor | None = None,
        where: Mapping[str, Values] | None = None,
        label_by: str | None = None,
        split_by: str | None = None,
        test_groups: Values | None = None,
        val_fraction: float = 0.2,
        test_fraction: float = 0.2,
        seed: int = 0,
        batch_size: int = 64,
        num_workers: int = 0,
    ) -> None:
        super().__init__()
        if test_groups is not None and split_by is None:
            raise ValueError("test_groups needs split_by, the condition that they are values of")
        self.inputs = [inputs] if isinstance(inputs, str | Path) else list(inputs)
        self.window, self.hop = window, window if hop is None else hop
        self.channels, self.rate, self.resample = channels, rate, resample
        self.extractor = preset(features) if isinstance(features, str) else features
        self.where = {name: _texts(values) for name, values in (where or {}).items()}
        self.label_by, self.split_by = label_by, split_by
        self.test_groups = None if test_groups is None else _texts(test_groups)
        self.val_fraction, self.test_fraction, self.seed = val_fraction, test_fraction, seed
        self.batch_size, self.num_workers = batch_size, num_workers
        self.datasets: dict[str, Windows] = {}

    @property
    def feature_names(self) -> list[str]:
        """The columns of a batch of features; empty if batches hold windows."""
        return self.extractor.feature_names(self.channel_names) if self.extractor else []

    def setup(self, stage: str | None = None) -> None:
        """Read and split the recordings, once for all stages."""
        if self.datasets:
            return
        loaded = load_labelled(self._selected(), self.channels, self.rate, self.resample)
        self.sources = [source for source, _ in loaded]
        self.classes = sorted({str(source.label) for source in self.sources})
        self.channel_names = loaded[0][1].channels
        self.sample_rate = next((recording.rate for _, recording in loaded if recording.rate), None)
        arrays = [recording.samples for _, recording in loaded]
        lengths = [array.shape[1] for array in arrays]
        parts = self._split(lengths)
        rows = {part: self._usable_windows(spans, arrays) for part, spans in parts.items()}
        if missing := set(range(len(self.classes))) - set(rows["train"][:, 2].tolist()):
            raise ValueError(f"{self.classes[min(missing)]!r} has no usable window to train on")
        samples = torch.from_numpy(np.concatenate(arrays, axis=1))
        offsets = torch.tensor([0, *lengths]).cumsum(0)
        self.datasets = {part: Windows(samples, offsets, rows[part], self.window) for part in rows}

    def train_dataloader(self) -> DataLoader:
        return self._loader("train")

    def val_dataloader(self) -> DataLoader:
        return self._loader("val")

    def test_dataloader(self) -> DataLoader:
        return self._loader("test")

    def predict_dataloader(self) -> DataLoader:
        return self._loader("test")

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Replace the windows by their features, if any were asked for."""
        windows, targets = batch
        return batch if self.extractor is None else (self.extractor(windows), targets)

    def _find(self) -> list[Source]:
        return find_sources(self.inputs)

    def _selected(self) -> list[Source]:
        sources = self._find()
        for name, values in self.where.items():
            _check_present(name, values, [_condition(source, name) for source in sources])
            sources = [source for source in sources if _condition(source, name) in values]
        if self.label_by:
            return [replace(source, label=_condition(source, self.label_by)) for source in sources]
        return sources

    def _split(self, lengths: list[int]) -> dict[str, list[Span]]:
        items = []
        for source, length in zip(self.sources, lengths, strict=True):
            if length < self.window:
                raise ValueError(f"{source.path} has {length} samples, too few for one window")
            unit = source.groups.get("group", source.name)
            unit = _condition(source, self.split_by) if self.split_by else unit
            items.append(Item(str(source.label), unit, length))
        _check_present(str(self.split_by), self.test_groups or set(), [item.unit for item in items])
        parts = split(
            items,
            window=self.window,
            val_fraction=self.val_fraction,
            test_fraction=self.test_fraction,
            seed=self.seed,
            test_units=self.test_groups,
            test_by_time=self.split_by is None,
        )
        if self.test_fraction and not parts["test"]:
            raise ValueError(
                f"no {self.split_by} can be held out without taking a whole class from training: "
                "split by another condition, or choose wider classes with label_by"
            )
        if timed := sorted({items[span.item].label for span in parts["test"] if span.start}):
            logger.warning(
                "Tested on the end of their training recordings, which cannot show how a model "
                "does on a new one: %s",
                ", ".join(timed),
            )
        return parts

    def _usable_windows(self, spans: list[Span], arrays: list[np.ndarray]) -> Tensor:
        """A row for each window: its recording, start and class."""
        rows = []
        for item, start, stop in spans:
            source = self.sources[item]
            windows = cut_windows(arrays[item][:, start:stop], self.window, self.hop)
            low, high = windows.min(axis=2), windows.max(axis=2)
            usable = (np.isfinite(low) & np.isfinite(high) & (low < high)).all(axis=1)
            if not usable.all():
                message = "Left out %d windows of %s that have a gap or a dead sensor"
                logger.warning(message, (~usable).sum(), source.path)
            target = self.classes.index(str(source.label))
            rows += [
                (item, start + at * self.hop, target) for at in np.flatnonzero(usable).tolist()
            ]
        return torch.tensor(rows, dtype=torch.int64).reshape(-1, 3)

    def _loader(self, part: str) -> DataLoader:
        self.setup()
        return DataLoader(
            self.datasets[part],
            batch_size=self.batch_size,
            shuffle=part == "train",
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=torch.cuda.is_available(),
        )


class CWRUDataModule(RecordingsDataModule):
    """The bearing data of Case Western Reserve University: the drive end, at 12 kHz.

    Its conditions are "load" (hp), "speed" (rpm), "bearing" and "fault".

    Args:
        root: A folder of the files, under any names; by default, the user's cache.
        download: Fetch those of the ten usual classes' files that `root` lacks, and use only
            them. The default is to do so for the cache, and to leave a given `root` as it is.
        url: Where `<number>.mat` is published.
        **options: As for `RecordingsDataModule`.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        *,
        download: bool | None = None,
        url: str = cwru.URL,
        **options: Any,
    ) -> None:
        self.root, self.url = root or cwru.cache_folder(), url
        self.download = root is None if download is None else download
        super().__init__(f"cwru:{self.root}", **options)

    def prepare_data(self) -> None:
        """Download the missing files. Lightning calls this in one process only."""
        if self.download:
            self._find()

    def _find(self) -> list[Source]:
        if not self.download:
            return super()._find()
        wanted = {number: cwru.RECORDS[number].source(Path()) for number in cwru.TEN_CLASSES}
        numbers = [
            number
            for number, source in wanted.items()
            if all(_condition(source, name) in values for name, values in self.where.items())
        ]
        return cwru.download(self.root, numbers, self.url)


class PHM2009DataModule(RecordingsDataModule):
    """The gearbox data of the PHM Society's 2009 challenge: both accelerometers, in `root`.

    Its conditions are "gear", "speed" (Hz), "load" and "repeat". The options are those of
    `RecordingsDataModule`.
    """

    def __init__(self, root: str | Path, **options: Any) -> None:
        super().__init__(f"phm2009:{root}", **options)


class QPZZDataModule(RecordingsDataModule):
    """The gearbox data of the QPZZ-II rig: its five accelerometers, in `root`.

    Its conditions are "speed" (rpm) and "load". The options are those of `RecordingsDataModule`.
    """

    def __init__(self, root: str | Path, **options: Any) -> None:
        super().__init__(f"qpzz:{root}", **options)


def _texts(values: Values) -> set[str]:
    return {str(values)} if isinstance(values, str | int) else set(map(str, values))


def _condition(source: Source, name: str) -> str:
    known = source.groups | ({"label": source.label} if source.label else {})
    if name not in known:
        raise ValueError(f"{source.path} has no {name!r}; it has: {', '.join(known) or 'none'}")
    return known[name]


def _check_present(name: str, values: set[str], found: list[str]) -> None:
    if absent := values - set(found):
        known = ", ".join(sorted(set(found))) or "none"
        raise ValueError(f"no recording has the {name} {min(absent)!r}; there are: {known}")
