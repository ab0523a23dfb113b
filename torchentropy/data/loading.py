"""Load labelled recordings into memory, at one rate and with the same channels."""

import hashlib
import logging
from collections.abc import Iterable
from dataclasses import replace

from torchentropy.data.reading import Channels, read
from torchentropy.data.recording import Recording, Source
from torchentropy.data.resampling import resample

logger = logging.getLogger(__name__)


def load_labelled(
    sources: Iterable[Source], channels: Channels, rate: float | None, to_rate: float | None
) -> list[tuple[Source, Recording]]:
    """Read the sources. A second copy of a recording is left out, since it would leak."""
    loaded: list[tuple[Source, Recording]] = []
    originals: dict[bytes, Source] = {}
    for source in sources:
        if source.label is None:
            raise ValueError(
                f"{source.path} has no label: put it in a sub-folder named for its class, "
                "or list it in a manifest"
            )
        wanted = source.channels if channels is None else channels
        recording = read(source.path, wanted, source.rate or rate)
        if target := to_rate or source.resample:
            if recording.rate is None:
                raise ValueError(f"{source.path} states no rate to resample from: pass rate=")
            recording = resample(recording, target)
        if loaded:
            recording = _aligned(source, recording, *loaded[0], by_name=wanted is None)
        samples = recording.samples.astype("float32", copy=False)
        original = originals.setdefault(hashlib.sha256(samples.tobytes()).digest(), source)
        if original is source:
            loaded.append((source, replace(recording, samples=samples)))
        elif original.label == source.label:
            logger.warning(
                "Skipped %s: it holds the same samples as %s", source.path, original.path
            )
        else:
            raise ValueError(
                f"{original.path} ({original.label}) and {source.path} ({source.label}) hold the "
                "same samples under two labels: remove one"
            )
    rates = {recording.rate: source for source, recording in loaded if recording.rate}
    if len(rates) > 1:
        found = " and ".join(f"{hz:g} Hz ({source.path.name})" for hz, source in rates.items())
        raise ValueError(f"the recordings differ in rate, {found}: pass resample= for one rate")
    return loaded


def _aligned(
    source: Source, recording: Recording, first_source: Source, first: Recording, by_name: bool
) -> Recording:
    """The recording with its channels in the first one's order."""
    if not by_name and len(recording.channels) == len(first.channels):
        return recording
    if sorted(recording.channels) != sorted(first.channels):
        raise ValueError(
            f"{source.path} has the channels {', '.join(recording.channels)}, but "
            f"{first_source.path} has {', '.join(first.channels)}: choose with channels="
        )
    order = [recording.channels.index(name) for name in first.channels]
    return Recording(recording.samples[order], first.channels, recording.rate)
