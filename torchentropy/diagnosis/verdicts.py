"""Diagnose new recordings with a model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.archive import FeatureTable
from torchentropy.archive.calls import list_sources
from torchentropy.archive.computing import Resources
from torchentropy.archive.settings import settings_for
from torchentropy.backends.devices import Device
from torchentropy.data.discovery import Inputs
from torchentropy.data.records import FLAGS, Failure
from torchentropy.diagnosis.heads import rank_classes
from torchentropy.diagnosis.inputs import table_or_inputs
from torchentropy.diagnosis.matching import Features, from_files, from_table
from torchentropy.diagnosis.model import Model

FEATURES_NAMED = 3
_SWAPS_PER_CHUNK = 256


@dataclass(frozen=True)
class Evidence:
    """A feature behind a verdict.

    Attributes:
        feature: Its name.
        value: Its mean over the recording.
        typical: Its training mean in the nearest class, and in the next best.
    """

    feature: str
    value: float
    typical: dict[str, float]

    def __str__(self) -> str:
        means = ", ".join(f"{label} {mean:.3g}" for label, mean in self.typical.items())
        return f"{self.feature} is {self.value:.3g} (typically: {means})"


@dataclass(frozen=True)
class Verdict:
    """The diagnosis of one recording.

    Attributes:
        source: The recording.
        label: The nearest class, by the vote of the windows. None if there is an `error`.
        known: False when the recording fits no trained class, or has an `error`.
        confidence: The share of the windows that chose `label`; 0 when not `known`.
        votes: Windows by nearest class.
        distance: From the recording to that class, in calibrated radii. Above 1 is not known.
        features: If known, those that most favour `label` over the next best class. If not,
            those that are furthest from it.
        notes: Any resampling, assumed rate, matched channels or windows left out.
        error: Why the recording could not be diagnosed.
        conditions: What its manifest, data set or store says of it, such as its machine and time.
    """

    source: str
    label: str | None = None
    known: bool = False
    confidence: float = 0.0
    votes: dict[str, int] = field(default_factory=dict)
    distance: float | None = None
    features: list[Evidence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    conditions: dict[str, str] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return asdict(self)

    def __str__(self) -> str:
        if self.error:
            return f"{self.source}: no diagnosis: {self.error}"
        if self.known:
            votes = self.votes.values()
            verdict = f"{self.label} ({max(votes)} of {sum(votes)} windows)"
        else:
            verdict = f"unknown (nearest: {self.label}, at {self.distance:.2f} times its limit)"
        return "\n  ".join([f"{self.source}: {verdict}", *map(str, self.features), *self.notes])


def diagnose(
    model: Model | str | Path,
    inputs: Inputs | FeatureTable,
    *,
    rate: float | None = None,
    channels: Sequence[str | int] | None = None,
    device: Device = None,
    backend: str | None = None,
    readers: int | None = None,
) -> list[Verdict]:
    """Give each recording a `Verdict`. One that cannot be judged gets an `error`, not a label.

    Args:
        model: A `Model`, or its file.
        inputs: Files, folders, manifests or data sets; or one store or `FeatureTable` that holds
            the model's features, which are then not computed again.
        rate: The sampling rate in Hz of files that state none. By default, the training files'.
        channels: Names or positions of the model's channels in these files, if they differ.
        device, backend, readers: As for `extract`.
    """
    return list(each_verdict(model, inputs, rate, channels, Resources(device, readers), backend))


def each_verdict(
    model: Model | str | Path,
    inputs: Inputs | FeatureTable,
    rate: float | None,
    channels: Sequence[str | int] | None,
    resources: Resources,
    backend: str | None,
) -> Iterator[Verdict]:
    """The same as `diagnose`, one recording at a time."""
    model = model if isinstance(model, Model) else Model.load(model)
    given = table_or_inputs(inputs)
    if isinstance(given, FeatureTable):
        if rate or channels:
            raise ValueError("a store's rate and channels are settled; leave those options out")
        outcomes = from_table(model, given)
        stated = {name: record.groups for name, record in given.recordings.items()}
    else:
        own = replace(model.settings, rate=None, channels=None, resample=None)
        wanted = settings_for(own, backend, rate=rate, channels=channels)
        sources = list_sources(given)
        outcomes = from_files(model, sources, wanted, resources)
        stated = {source.name: source.groups for source in sources}
    for outcome in outcomes:
        if isinstance(outcome, Failure):
            verdict = Verdict(outcome.name, error=outcome.cause)
        else:
            verdict = judge(model, outcome)
        yield replace(verdict, conditions=dict(stated.get(verdict.source, {})))


def judge(model: Model, recording: Features) -> Verdict:
    """The verdict on one recording, whose features were made with the model's settings."""
    record, values, _ = recording
    counts = {cause: record.count(flag) for flag, cause in FLAGS.items()}
    faults = [f"{n} of {record.windows} windows have {cause}" for cause, n in counts.items() if n]
    if 2 * sum(counts.values()) >= record.windows:
        advice = "; check the sensors and record again"
        return Verdict(record.name, error=" and ".join(faults) + advice)
    features = model.classifier.filler(values[record.flags() == ""])
    (best, rival, *_), votes = rank_classes(model.classifier.scores(features))
    centre, novelty = features.mean(axis=0), model.novelty
    distance = novelty.distance(centre, len(features), best)
    known = distance <= 1
    weights = _support(model, centre, best, rival) if known else novelty.deviations(centre, best)
    names, classes = model.feature_names, model.classes
    evidence = []
    for column in np.argsort(-weights, kind="stable")[:FEATURES_NAMED]:
        typical = {classes[n]: float(novelty.means[n, column]) for n in (best, rival)}
        evidence.append(Evidence(names[column], float(centre[column]), typical))
    return Verdict(
        source=record.name,
        label=classes[best],
        known=known,
        confidence=float(votes[best] / votes.sum()) if known else 0.0,
        votes={label: int(n) for label, n in zip(classes, votes, strict=True) if n},
        distance=distance,
        features=evidence,
        notes=[*record.notes, *(f"Left out: {fault}" for fault in faults)],
    )


def _support(model: Model, centre: np.ndarray, best: int, rival: int) -> np.ndarray:
    """How far the head's lead falls when each feature alone takes the rival class's mean."""
    columns = np.arange(len(centre))
    leads = []
    for chunk in np.split(columns, columns[_SWAPS_PER_CHUNK::_SWAPS_PER_CHUNK]):
        swapped = np.where(chunk[:, None] == columns, model.novelty.means[rival], centre)
        scores = model.classifier.scores(swapped)
        leads.append(scores[:, best] - scores[:, rival])
    return -np.concatenate(leads)
