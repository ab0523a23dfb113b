"""Diagnose new recordings with a model, from their files or from a store."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from torchentropy.archive import FeatureTable
from torchentropy.archive.calls import list_sources
from torchentropy.archive.computing import Resources
from torchentropy.archive.settings import settings_for
from torchentropy.backends.devices import Device
from torchentropy.common.option_names import option
from torchentropy.common.options import Channels, WindowingOptions
from torchentropy.data import Source
from torchentropy.data.discovery import Inputs
from torchentropy.diagnosis.inputs import FEWEST_LONG_WINDOWS, table_or_inputs
from torchentropy.diagnosis.judging.judge import judge
from torchentropy.diagnosis.matching import from_files, from_table
from torchentropy.diagnosis.model import Model
from torchentropy.diagnosis.verdicts import Verdict


def diagnose(
    model: Model | str | Path,
    inputs: Inputs | FeatureTable,
    *,
    rate: float | None = None,
    channels: Channels | None = None,
    device: Device = None,
    backend: str | None = None,
    readers: int | None = None,
) -> list[Verdict]:
    """Diagnose each recording with a trained model.

    Args:
        model: A `Model`, or its file.
        inputs: Files, folders, manifests or data sets; or one store or `FeatureTable` that holds
            the model's features, which are then not computed again.
        rate: The sampling rate in Hz of files that state none. By default, the training files'.
        channels: Names or positions of the model's channels in these files, if they differ.
        device, backend, readers: As for `extract`.

    Returns:
        A `Verdict` for each recording. One that cannot be judged has an `error`, and no label.

    Raises:
        FileNotFoundError: The model's file or an input does not exist.
        ValueError: The model's file is damaged, an option is not valid, or a store's features are
            not the model's.
    """
    stated = WindowingOptions(rate=rate, channels=channels)
    return list(each_verdict(model, inputs, stated, Resources(device, readers, backend=backend)))


def each_verdict(
    model: Model | str | Path,
    inputs: Inputs | FeatureTable,
    stated: WindowingOptions,
    resources: Resources,
) -> Iterator[Verdict]:
    """Yield each verdict once it is ready. `stated` has the files' rate and channels."""
    if not isinstance(model, Model):
        model = Model.load(model)
    given = table_or_inputs(inputs)
    if isinstance(given, FeatureTable):
        if stated.given():
            raise ValueError(
                "a store's rate and channels are settled; "
                f"leave out {option('rate')} and {option('channels')}"
            )
        verdicts = _judge_table(model, given)
        conditions = {name: record.groups for name, record in given.recordings.items()}
    else:
        sources = list_sources(given)
        verdicts = _judge_files(model, sources, stated, resources)
        conditions = {source.name: source.groups for source in sources}
    for verdict in verdicts:
        yield replace(verdict, conditions=dict(conditions.get(verdict.source, {})))


def _judge_table(model: Model, table: FeatureTable) -> Iterator[Verdict]:
    model = model.for_window(table.settings.window)
    model = replace(model, settings=replace(model.settings, hop=table.settings.hop))
    for recording in from_table(model, table):
        yield judge(model, recording)


def _judge_files(
    model: Model,
    sources: list[Source],
    stated: WindowingOptions,
    resources: Resources,
) -> Iterator[Verdict]:
    """Judge each file, and again with the `short` model if it has too few long windows."""
    open_settings = replace(model.settings, rate=None, channels=None, resample=None)
    wanted = settings_for(open_settings, resources.backend, stated)
    recordings = from_files(model, sources, wanted, resources)
    for recording, source in zip(recordings, sources, strict=True):
        verdict = judge(model, recording)
        if model.short and sum(verdict.votes.values()) < FEWEST_LONG_WINDOWS:
            in_process = replace(resources, readers=0)
            [verdict] = _judge_files(model.short, [source], stated, in_process)
        yield verdict
