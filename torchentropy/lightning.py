"""Lightning data modules: labelled windows, or their features, in splits that do not leak."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from torchentropy.common.option_names import option
from torchentropy.common.options import Channels
from torchentropy.data import Source, find_sources
from torchentropy.data.datasets import cwru
from torchentropy.data.pipeline.in_memory import load_recordings
from torchentropy.data.pipeline.runner import storable
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.sources.selection import as_texts, select
from torchentropy.data.splits.partition import partition
from torchentropy.data.splits.parts import Shares
from torchentropy.data.splits.saved import SavedSplit
from torchentropy.features import Extractor, preset, recipe_checks
from torchentropy.features.filling import Filler, needs_filler

logger = logging.getLogger(__name__)

Values = str | float | Sequence[str | float]


class Windows(Dataset[tuple[Tensor, Tensor]]):
    """Pairs of a window, (channels, time), and its class index.

    Windows are float32, or all float64 if rounding would damage one of the recordings.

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


class _UnroundedBatch:
    """Windows and targets. A trainer rounds the tensors in any tuple before its hooks see them."""

    def __init__(self, windows: Tensor, targets: Tensor) -> None:
        self._pair = windows, targets

    @classmethod
    def collate(cls, items: list[tuple[Tensor, Tensor]]) -> "_UnroundedBatch":
        return cls(*default_collate(items))

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._pair)

    def __len__(self) -> int:
        return len(self._pair)

    def __getitem__(self, index: int) -> Tensor:
        return self._pair[index]

    def pin_memory(self) -> "_UnroundedBatch":
        return _UnroundedBatch(*(tensor.pin_memory() for tensor in self))

    def to(self, device: torch.device) -> "_UnroundedBatch":
        windows, targets = self
        # Apple's GPUs have no float64, so such windows wait on the host until they are cast.
        if torch.device(device).type != "mps" or windows.dtype != torch.float64:
            windows = windows.to(device, non_blocking=windows.is_pinned())
        return _UnroundedBatch(windows, targets.to(device, non_blocking=targets.is_pinned()))


# A dataclass, so that each subclass's signature shows these options without repeating them.
@dataclass(eq=False, repr=False)
class RecordingsDataModule(LightningDataModule):
    """Batches of `(windows, classes)` from labelled folders, manifests or public data sets.

    Whole recordings are held out for validation and testing, or whole units where a manifest has
    a column such as `group`, `machine` or `bearing`. Recordings that share samples count as one. A
    class with too few recordings gives the end of one instead, after a gap of one window; a group
    is never divided. Files and windows are left out as by `train`, with a warning. Recordings are
    held in memory.

    Args:
        inputs: What the command line takes as INPUT, or a list of such.
        window: Samples in a window.
        hop: Samples between window starts; by default, `window`.
        channels: Names or positions; by default the data set's own choice, or all.
        rate: The sampling rate in Hz of files that state none.
        resample: The rate to bring every recording to. Without it, differing rates are refused.
        band: The pass band in Hz that every recording is cut off at, as for `extract`. By default
            there is one only where the files' rates differ; 0 turns it off.
        features: A preset's name or an `Extractor`. The trainer's batches then hold features,
            computed on its device after the transfer. An infinite or undefined entropy takes its
            feature's extreme in the training part.
        where: Keep only these conditions or labels, as in `{"load": [0, 1]}`.
        label_by: Take the classes from this condition, such as "fault", instead of the label.
        split_by: Hold out whole values of this condition, such as "load" or "bearing"; or
            "recording", which divides a unit if its class has no other.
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

    Raises:
        ValueError: An option is unusable. What is wrong with the recordings shows in `setup`.
    """

    inputs: str | Path | Iterable[str | Path]
    _: KW_ONLY
    window: int = Windowing.window
    hop: int | None = None
    channels: Channels | None = None
    rate: float | None = None
    resample: float | None = None
    band: float | None = None
    features: str | Extractor | None = None
    where: Mapping[str, Values] | None = None
    label_by: str | None = None
    split_by: str | None = None
    test_groups: Values | None = None
    val_fraction: float = Shares.val_fraction
    test_fraction: float = Shares.test_fraction
    seed: int = 0
    batch_size: int = 64
    num_workers: int = 0

    def __post_init__(self) -> None:
        super().__init__()
        if self.test_groups is not None and self.split_by is None:
            raise ValueError(
                f"{option('test_groups')} needs {option('split_by')}, the condition that they are "
                "values of"
            )
        self.inputs = [self.inputs] if isinstance(self.inputs, str | Path) else list(self.inputs)
        self.hop = Windowing.pick(vars(self)).step
        self.where = {name: as_texts(values) for name, values in (self.where or {}).items()}
        if self.test_groups is not None:
            self.test_groups = as_texts(self.test_groups)
        self.extractor = preset(self.features) if isinstance(self.features, str) else self.features
        self.datasets: dict[str, Windows] = {}
        self._saved: SavedSplit | None = None
        self._filler: Filler | None = None
        self._needs_filler = self.extractor is not None and needs_filler(self.extractor)

    @property
    def feature_names(self) -> list[str]:
        """The columns of a batch of features; empty if batches hold windows."""
        return self.extractor.feature_names(self.channel_names) if self.extractor else []

    def setup(self, stage: str | None = None) -> None:
        """Read and split the recordings, once for all stages.

        Args:
            stage: Lightning's name for what comes next. It makes no difference.

        Raises:
            ValueError: The recordings differ in rate or channels, or cannot be split as asked.
        """
        if self.datasets:
            return
        windowing = Windowing.pick(vars(self))
        shares = Shares(**{share.name: getattr(self, share.name) for share in fields(Shares)})
        choice = {
            "where": self.where,
            "label_by": self.label_by,
            "split_by": self.split_by,
            "test_groups": self.test_groups or [],
        }
        selected = storable(select(self._find(), self.where, self.label_by))
        sources = {source.name: source for source in selected}
        loaded = load_recordings(list(sources.values()), windowing)
        curated, arrays, parts, saved = partition(loaded, windowing, shares, choice, self._saved)
        for note in curated.notes + parts.notes:
            logger.warning("%s", note)
        self.sources = [sources[record.name] for record in curated.records]
        self.classes, self.channel_names = list(saved.classes), tuple(saved.channels)
        if self._saved and len(self._saved.channels) != len(saved.channels):
            self._filler = None  # The checkpoint's values are those of other columns.
        self.sample_rate, self._saved = loaded.rate, saved

        samples = torch.from_numpy(np.concatenate(arrays, axis=1))
        self._is_float64 = samples.dtype == torch.float64
        offsets = torch.tensor([0, *(array.shape[1] for array in arrays)]).cumsum(0)
        targets = np.array([self.classes.index(str(record.label)) for record in curated.records])
        rows = torch.from_numpy(np.c_[curated.owners, curated.starts, targets[curated.owners]])
        self.datasets = {
            part: Windows(samples, offsets, rows[windows], windowing.window)
            for part, windows in parts.windows.items()
        }

    def state_dict(self) -> dict[str, Any]:
        """Give a checkpoint what restores this data module.

        Returns:
            The classes, split, recipe and fitted values as plain data; nothing before `setup`.
        """
        if not self._saved:
            return {}
        recipe = recipe_checks.describe(self.extractor.to_config()) if self.extractor else None
        state = asdict(self._saved) | {"features": recipe}
        if filler := self._fitted_filler(torch.device("cpu")):
            state["filler"] = {name: values.tolist() for name, values in vars(filler).items()}
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take a checkpoint's classes, split and fitted values, before or after `setup`.

        Recordings that were added since are left out. Other recordings altogether, or another
        `where`, `label_by`, `split_by` or `test_groups`, are split anew: the classes keep their
        indices, and nothing that the checkpoint trained on is held out.

        Args:
            state_dict: What `state_dict` returned.

        Raises:
            ValueError: The checkpoint was made with other `features`.
        """
        split = deepcopy(state_dict)
        if (recipe := split.pop("features", None)) and self.extractor:
            recipe_checks.check_same(recipe, self.extractor.to_config())
        if not split:
            return
        self._filler = None
        if (filler := split.pop("filler", None)) and self.extractor:
            self._filler = Filler(**{name: np.array(values) for name, values in filler.items()})
        if not (self._saved and split == asdict(self._saved)):
            self._saved = SavedSplit(**split)
            if self.datasets:
                self.datasets = {}
                self.setup()

    def train_dataloader(self) -> DataLoader:
        return self._loader("train")

    def val_dataloader(self) -> DataLoader:
        return self._loader("val")

    def test_dataloader(self) -> DataLoader:
        return self._loader("test")

    def predict_dataloader(self) -> DataLoader:
        return self._loader("test")

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Replace the windows by their features, if any, and cast to the trainer's precision.

        Args:
            batch: Windows and their classes, on the trainer's device.
            dataloader_idx: Lightning's number of the loader. It makes no difference.

        Returns:
            The windows or their features, and the classes.
        """
        windows, targets = batch
        values = windows if self.extractor is None else self.extractor(windows)
        if filler := self._fitted_filler(windows.device):
            values = filler.fill_tensor(values)
        if self.trainer is not None:
            example = torch.empty(0, dtype=torch.float32)
            values = values.to(self.trainer.precision_plugin.convert_input(example).dtype)
        return values.to(targets.device), targets

    def _fitted_filler(self, device: torch.device) -> Filler | None:
        """Return what stands in for undefined entropies, or None if the recipe gives none.

        It is fitted at its first use, since a trainer restores a checkpoint only after `setup`.
        """
        if self._filler is None and self._needs_filler:
            assert self.extractor
            self.setup()
            training = self.datasets["train"]
            features = np.empty((len(training), len(self.feature_names)))
            for first in range(0, len(training), self.batch_size):
                stop = min(first + self.batch_size, len(training))
                windows = torch.stack([training[index][0] for index in range(first, stop)])
                features[first:stop] = self.extractor(windows.to(device)).detach().cpu().numpy()
            self._filler = Filler.fit(features)
        return self._filler

    def _find(self) -> list[Source]:
        return find_sources(self.inputs)

    def _loader(self, part: str) -> DataLoader:
        self.setup()
        # Loaders that are used by hand, or that leave the hook nothing to do, give plain pairs.
        is_hooked = self.trainer is not None and (self.extractor is not None or self._is_float64)
        return DataLoader(
            self.datasets[part],
            batch_size=self.batch_size,
            shuffle=part == "train",
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=torch.cuda.is_available(),
            collate_fn=_UnroundedBatch.collate if is_hooked else None,
        )


@dataclass(eq=False, repr=False)
class CWRUDataModule(RecordingsDataModule):
    """The bearing data of Case Western Reserve University: the drive end, at 12 kHz.

    Its conditions are "load" (hp), "speed" (rpm), "bearing" and "fault". The options that are not
    listed here are those of `RecordingsDataModule`.

    Args:
        root: A folder of the files, under any names; by default, the user's cache.
        download: Fetch those of the ten usual classes' files that `root` lacks, and use only
            them. The default is to do so for the cache, and to leave a given `root` as it is.
        url: Where `<number>.mat` is published.
    """

    inputs: list[str] = field(init=False)
    root: str | Path | None = None
    _: KW_ONLY
    download: bool | None = None
    url: str = cwru.URL

    def __post_init__(self) -> None:
        if self.download is None:
            self.download = self.root is None
        self.root = self.root or cwru.cache_folder()
        self.inputs = [f"cwru:{self.root}"]
        super().__post_init__()

    def prepare_data(self) -> None:
        """Download the missing files. Lightning calls this in one process only."""
        if self.download:
            self._find()

    def _find(self) -> list[Source]:
        if not self.download:
            return super()._find()
        assert self.root
        published = [cwru.RECORDS[number].source(Path(str(number))) for number in cwru.TEN_CLASSES]
        numbers = [int(source.name) for source in select(published, self.where)]
        return cwru.download(self.root, numbers, self.url)


@dataclass(eq=False, repr=False)
class PHM2009DataModule(RecordingsDataModule):
    """The gearbox data of the PHM Society's 2009 challenge: both accelerometers.

    Its conditions are "gear", "speed" (Hz), "load" and "repeat". The other options are those of
    `RecordingsDataModule`.

    Args:
        root: The folder of the data set's files.
    """

    inputs: list[str] = field(init=False)
    root: str | Path

    def __post_init__(self) -> None:
        self.inputs = [f"phm2009:{self.root}"]
        super().__post_init__()


@dataclass(eq=False, repr=False)
class QPZZDataModule(RecordingsDataModule):
    """The gearbox data of the QPZZ-II rig: its five accelerometers.

    Its conditions are "speed" (rpm) and "load". The other options are those of
    `RecordingsDataModule`.

    Args:
        root: The folder of the data set's files.
    """

    inputs: list[str] = field(init=False)
    root: str | Path

    def __post_init__(self) -> None:
        self.inputs = [f"qpzz:{self.root}"]
        super().__post_init__()


# Of a dataclass, `save_hyperparameters` saves the fields, and not the arguments of your subclass.
for _module in (RecordingsDataModule, CWRUDataModule, PHM2009DataModule, QPZZDataModule):
    del _module.__dataclass_fields__
