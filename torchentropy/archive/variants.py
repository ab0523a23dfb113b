"""Several sets of features from one reading of the recordings: other recipes, and added noise."""

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchentropy.backends.feeding import Feeder
from torchentropy.data.pipeline.batches import SLOT_BYTES, Batch
from torchentropy.data.pipeline.noise import noise_for, with_noise
from torchentropy.data.recording import cut_windows
from torchentropy.features import Extractor

_WARM_UP_WINDOWS = 2


class Variant(NamedTuple):
    """A set of features: a recipe, and the noise in dB that its windows get first, if any."""

    extractor: Extractor
    snr: float | None = None


class VariantFeeder:
    """Computes the variants of each batch side by side, for any number of threads.

    Attributes:
        seconds: What each variant has taken so far, without reading, noise and compiling.
    """

    def __init__(self, variants: Sequence[Variant], seed: int, devices: Sequence[str]) -> None:
        self.variants, self._seed = variants, seed
        self.seconds = [0.0] * len(variants)
        self.has_noise = any(variant.snr is not None for variant in variants)
        self._feeders = {
            id(variant.extractor): Feeder(variant.extractor, devices) for variant in variants
        }
        first = next(iter(self._feeders.values()))
        self.pinned, self.has_gpu = first.pinned, first.has_gpu
        self._warm: set[tuple[int, np.dtype]] = set()
        self._turn = threading.Lock()  # Or one recipe would be charged with another's time.

    def stop(self) -> None:
        """Stop the feeder of each recipe."""
        for feeder in self._feeders.values():
            feeder.stop()

    def __call__(self, batch: Batch, window: int) -> np.ndarray:
        """Compute (windows, features of all variants). Noise needs the batch's `places`."""
        parts: list[list[np.ndarray]] = [[] for _ in self.variants]
        with self._turn:
            self._compute(None, batch.samples, batch.starts, window, parts)
            if self.has_noise:
                self._compute_noisy(batch, window, parts)
        return np.concatenate([*map(np.concatenate, parts)], axis=1)

    def _compute_noisy(self, batch: Batch, window: int, parts: list[list[np.ndarray]]) -> None:
        assert batch.places is not None
        levels = dict.fromkeys(variant.snr for variant in self.variants if variant.snr is not None)
        candidates = cut_windows(batch.samples, window, 1)
        # Overlapping windows are many times their batch once each has noise of its own.
        step = max(1, SLOT_BYTES // candidates[0].nbytes)
        for first in range(0, len(batch.starts), step):
            chunk = slice(first, first + step)
            windows = candidates[batch.starts[chunk]]
            noise = noise_for(windows, batch.places[chunk], self._seed)
            starts = np.arange(len(windows)) * window
            for snr in levels:
                noisy = np.ascontiguousarray(with_noise(windows, noise, snr).swapaxes(0, 1))
                self._compute(snr, noisy.reshape(len(noisy), -1), starts, window, parts)

    def _compute(
        self,
        snr: float | None,
        samples: np.ndarray,
        starts: np.ndarray,
        window: int,
        parts: list[list[np.ndarray]],
    ) -> None:
        for number, variant in enumerate(self.variants):
            if variant.snr != snr:
                continue
            feeder = self._feeders[id(variant.extractor)]
            # Kernels are compiled or loaded at their first use with each type of sample.
            if (use := (id(feeder), samples.dtype)) not in self._warm:
                feeder(samples, starts[:_WARM_UP_WINDOWS], window)
                self._warm.add(use)
            began = time.perf_counter()
            parts[number].append(feeder(samples, starts, window))
            self.seconds[number] += time.perf_counter() - began
