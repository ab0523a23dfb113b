"""Diagnose new recordings with a model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from torchentropy.archive import FeatureTable, compute_features
from torchentropy.archive.workers import resolve_devices
from torchentropy.data import Source
from torchentropy.diagnosis.examples import Inputs, list_sources
from torchentropy.diagnosis.heads import rank_classes
from torchentropy.diagnosis.matching import Channels, match
from torchentropy.diagnosis.model import Model

FEATURES_NAMED = 3
_SWAPS_PER_CHUNK = 256
_FLAG_CAUSES = {
    "dead": "a dead sensor (a channel that does not change)",
    "gap": "missing samples (NaN or infinity)",
}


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
    inputs: Inputs,
    *,
    rate: float | None = None,
    channels: Channels | None = None,
    device: str | None = None,
) -> list[Verdict]:
    """Give each recording a `Verdict`. One that cannot be judged gets an `error`, not a label.

    Args:
        model: A `Model`, or its file.
        inputs: Files, folders, manifests or data sets.
        rate: The sampling rate in Hz of files that state none. By default, the training files'.
        channels: Names or positions of the model's channels in these files, if they differ.
        device: As for `torchentropy.archive.extract`.
    """
    return list(each_verdict(model, inputs, rate, channels, device))


def each_verdict(
    model: Model | str | Path,
    inputs: Inputs,
    rate: float | None,
    channels: Channels | None,
    device: str | None,
) -> Iterator[Verdict]:
    """The same as `diagnose`, one recording at a time."""
    model = model if isinstance(model, Model) else Model.load(model)
    wanted = replace(model.settings, rate=rate, channels=channels, resample=None)
    resolve_devices(device)
    for source in list_sources(inputs):
        try:
            settings, notes = match(model, source, wanted)
            bare = Source(source.path, source.name)
            yield judge(model, source.name, compute_features([bare], settings, device), notes)
        except (ValueError, OSError) as error:
            yield Verdict(source.name, error=str(error).removeprefix(f"{source.path}: "))


def judge(model: Model, name: str, table: FeatureTable, notes: Sequence[str] = ()) -> Verdict:
    """The verdict on a table of one recording, made with the model's settings."""
    if name in table.failures:
        raise ValueError(table.failures[name])
    counts = {cause: np.sum(table.flags == flag) for flag, cause in _FLAG_CAUSES.items()}
    faults = [f"{n} of {len(table.flags)} windows have {cause}" for cause, n in counts.items() if n]
    if 2 * sum(counts.values()) >= len(table.flags):
        raise ValueError(" and ".join(faults) + "; check the sensors and record again")
    features = model.classifier.filler(table.values[table.flags == ""])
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
        source=name,
        label=classes[best],
        known=known,
        confidence=float(votes[best] / votes.sum()) if known else 0.0,
        votes={label: int(n) for label, n in zip(classes, votes, strict=True) if n},
        distance=distance,
        features=evidence,
        notes=[*notes, *(f"Left out: {fault}" for fault in faults)],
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
