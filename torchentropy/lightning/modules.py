"""The data modules: their options, their checkpoints and their loaders."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from torchentropy.archive import is_store
from torchentropy.common.option_names import option
from torchentropy.common.options import Channels, Selection, WindowingOptions
from torchentropy.data import Source, find_sources
from torchentropy.data.datasets import cwru
from torchentropy.data.pipeline.in_memory import load_recordings
from torchentropy.data.pipeline.runner import storable
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.data.sources.selection import as_texts, select
from torchentropy.data.splits.partition import (
    Offer,
    Partition,
    in_order,
    is_same_order,
    offer_loaded,
    partition,
)
from torchentropy.data.splits.parts import Shares
from torchentropy.data.splits.saved import SavedSplit
from torchentropy.diagnosis.inputs import Loading
from torchentropy.features import Extractor, preset, recipe_checks
from torchentropy.features.filling import Filler, needs_filler
from torchentropy.lightning.store import CopiedStore
from torchentropy.lightning.stored_rows import StoredBatches, StoredRows, fit_filler
from torchentropy.lightning.windows import UnroundedBatch, Windows

logger = logging.getLogger(__package__)

Values = str | float | Sequence[str | float]


# A dataclass, so that each subclass's signature shows these options without repeating them.
@dataclass(eq=False, repr=False)
class RecordingsDataModule(LightningDataModule):
    """Batches of `(windows, classes)` from labelled folders, manifests or public data sets.

    Whole recordings are held out for validation and testing, or whole units where a manifest has
    a column such as `group`, `machine` or `bearing`. Recordings that share samples count as one. A
    class with too few recordings gives the end of one instead, after a gap of one window; a group
    is never divided. Files and windows are left out as by `train`, with a warning. Recordings are
    held in memory.

    Given one store, the batches hold its features. They are copied to a temporary file and read
    from there, so the store may be larger than memory. Options that shape windows or features must
    then be the store's own, or be left out.

    Args:
        inputs: What the command line takes as INPUT, or a list of such; or one store.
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
        num_workers: Worker processes of each loader. A store needs and uses none.

    Attributes:
        sources: The recordings in use. This and the rest are set by `setup`.
        classes: The class names, in the order of their indices.
        channel_names: The names of the windows' channels.
        sample_rate: The windows' rate in Hz, or None if it is unknown.
        datasets: The `Windows`, or for a store the `StoredRows`, of "train", "val" and "test".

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
        self._is_store = (
            len(self.inputs) == 1
            and not isinstance(self.inputs[0], Source)
            and is_store(self.inputs[0])
        )
        windowing = Windowing.pick(vars(self))
        if not self._is_store:
            self.hop = windowing.step
        self.where = {name: as_texts(values) for name, values in (self.where or {}).items()}
        if self.test_groups is not None:
            self.test_groups = as_texts(self.test_groups)
        self.extractor = preset(self.features) if isinstance(self.features, str) else self.features
        self.datasets: dict[str, Any] = {}
        self._store: CopiedStore | None = None
        # What a checkpoint says of its features, until there are some to check it against.
        self._saved_recipe: Any = None
        self._saved: SavedSplit | None = None
        self._filler: Filler | None = None
        self._needs_filler = self._is_store or bool(self.extractor and needs_filler(self.extractor))

    @property
    def feature_names(self) -> list[str]:
        """The columns of a batch of features; empty if batches hold windows."""
        if self._store:
            return self._store.table.feature_names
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
        if self._is_store:
            self._set_up_store()
        else:
            self._set_up_recordings()

    def state_dict(self) -> dict[str, Any]:
        """Give a checkpoint what restores this data module.

        Returns:
            The classes, split, recipe and fitted values as plain data; nothing before `setup`.
        """
        if not self._saved:
            return {}
        recipe = recipe_checks.describe(config) if (config := self._recipe()) else None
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
            RuntimeError: The checkpoint was made with other `features`.
        """
        split = deepcopy(state_dict)
        self._saved_recipe = split.pop("features", None)
        self._check_recipe()
        if not split:
            return
        self._filler = None
        if (filler := split.pop("filler", None)) and (self.extractor or self._is_store):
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
        values = windows
        if self.extractor and not self._is_store:
            values = self.extractor(windows)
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
        if self._filler or not self._needs_filler:
            return self._filler
        self.setup()
        training = self.datasets["train"]
        if self._is_store:
            self._filler = fit_filler(training)
        else:
            assert self.extractor
            features = np.empty((len(training), len(self.feature_names)))
            for first in range(0, len(training), self.batch_size):
                stop = min(first + self.batch_size, len(training))
                windows = torch.stack([training[index][0] for index in range(first, stop)])
                features[first:stop] = self.extractor(windows.to(device)).detach().cpu().numpy()
            self._filler = Filler.fit(features)
        return self._filler

    def _set_up_recordings(self) -> None:
        windowing = Windowing.pick(vars(self))
        selected = storable(select(self._find(), self.where, self.label_by))
        sources = {source.name: source for source in selected}
        loaded = load_recordings(list(sources.values()), windowing)
        if self._saved:
            loaded = in_order(loaded, self._saved.channels)
        (curated, parts, _), targets = self._split(offer_loaded(loaded, windowing))
        self.sources = [sources[record.name] for record in curated.records]
        by_name = dict(zip((record.name for record in loaded.records), loaded.samples, strict=True))
        arrays = [by_name[record.name] for record in curated.records]
        samples = torch.from_numpy(np.concatenate(arrays, axis=1))
        self._is_float64 = samples.dtype == torch.float64
        offsets = torch.tensor([0, *(array.shape[1] for array in arrays)]).cumsum(0)
        rows = torch.from_numpy(np.c_[curated.owners, curated.starts, targets[curated.owners]])
        self.datasets = {
            part: Windows(samples, offsets, rows[windows], windowing.window)
            for part, windows in parts.windows.items()
        }

    def _set_up_store(self) -> None:
        if self._store is None:
            # The default window cannot be told from one that was left out.
            window = None if self.window == Windowing.window else self.window
            windowing = WindowingOptions.pick(vars(self) | {"window": window})
            loading = Loading(windowing, Selection(self.where, self.label_by))
            [path] = cast("list[Path]", self.inputs)
            self._store = CopiedStore(Path(path), self.extractor, loading)
        self._check_recipe()
        store, settings = self._store, self._store.table.settings
        if self._saved and not is_same_order(store.table.channels, self._saved.channels):
            raise ValueError(
                f"the checkpoint has the channels {', '.join(self._saved.channels)}, and the store "
                f"has them in another order; extract with that {option('channels')}"
            )
        self.window, self.hop = settings.window, settings.step
        (curated, parts, _), targets = self._split(store.offer())
        self.sources = [record.to_source() for record in curated.records]
        self.datasets = {
            part: StoredRows(store.file, curated, windows, targets, settings.step)
            for part, windows in parts.windows.items()
        }

    def _split(self, offer: Offer) -> tuple[Partition, np.ndarray]:
        """Draw or restore the parts, and return them with each recording's class index."""
        shares = Shares(**{share.name: getattr(self, share.name) for share in fields(Shares)})
        choice = {
            "where": self.where,
            "label_by": self.label_by,
            "split_by": self.split_by,
            "test_groups": self.test_groups or [],
        }
        curated, parts, saved = split = partition(offer, shares, choice, self._saved)
        for note in curated.notes + parts.notes:
            logger.warning("%s", note)
        self.classes, self.channel_names = list(saved.classes), tuple(saved.channels)
        if self._saved and len(self._saved.channels) != len(saved.channels):
            self._filler = None  # The checkpoint's values are those of other columns.
        self.sample_rate, self._saved = offer.rate, saved
        return split, np.array(
            [self.classes.index(str(record.label)) for record in curated.records]
        )

    def _recipe(self) -> dict[str, Any] | None:
        if self._store:
            return self._store.table.settings.extractor
        return self.extractor.to_config() if self.extractor else None

    def _check_recipe(self) -> None:
        if self._saved_recipe and (config := self._recipe()):
            recipe_checks.check_same(self._saved_recipe, config)

    def _stored_loader(self, store: CopiedStore, part: str) -> DataLoader:
        filler = None if store.is_finite else self._fitted_filler(torch.device("cpu"))
        trainer = self.trainer
        rank, processes = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        batches = StoredBatches(
            self.datasets[part],
            self.batch_size,
            part == "train",
            filler,
            rank,
            processes,
            self.seed,
        )
        batches.epoch = trainer.current_epoch if trainer else 0
        return DataLoader(batches, batch_size=None, pin_memory=torch.cuda.is_available())

    def _find(self) -> list[Source]:
        return find_sources(self.inputs)

    def _loader(self, part: str) -> DataLoader:
        self.setup()
        if self._store:
            return self._stored_loader(self._store, part)
        # Loaders that are used by hand, or that leave the hook nothing to do, give plain pairs.
        is_hooked = self.trainer is not None and (self.extractor is not None or self._is_float64)
        return DataLoader(
            self.datasets[part],
            batch_size=self.batch_size,
            shuffle=part == "train",
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=torch.cuda.is_available(),
            collate_fn=UnroundedBatch.collate if is_hooked else None,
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
