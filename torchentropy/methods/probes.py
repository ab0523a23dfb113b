"""Fixed signals, and the values on them by which a user's code is known.

Saved files hold these values, so the signals, their order and the calls on them must never change.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

#: Maps one float64 window of shape (1, channels, time) to any number of values.
Call = Callable[[Tensor], Tensor]
#: For each call on each probe, its `values` and their `slack`, or None if the call raised.
Answers = list[dict[str, Any] | None]

_LENGTHS = [2**power for power in range(9, 23)]
_BRIEF = 50
# Wide enough for code that computes in float32.
_RELATIVE, _ABSOLUTE = 1e-5, 1e-6
# This gain keeps ties and zeros, and changes how everything else is rounded, in float32 too.
_NUDGE = 1 + 3e-7
_SLACK_FACTOR = 4


class TwoAnswersError(ValueError):
    """Code gave different values on the same probe."""


def answers(calls: Sequence[Call], takes: Callable[[int], bool]) -> Answers:
    """Run the calls on the probes, and return their values as plain JSON.

    Nothing is cached, since code may read a dict or a list that has changed since.

    Args:
        calls: The ways in which the code is used.
        takes: Whether the code takes windows of a length.

    Raises:
        TwoAnswersError: A call gave different values on the same probe.
    """

    def ask() -> Answers:
        with torch.no_grad(), np.errstate(all="ignore"):
            return [_answer(call, probe) for call, probe in product(calls, _probes(takes))]

    # A new thread is free of the caller's tracer, fake tensors, autocast and default device.
    with ThreadPoolExecutor(1, "torchentropy-probe") as thread:
        return thread.submit(ask).result()


def agree(saved: Answers, own: Answers) -> bool:
    """Whether `own` has all the values of `saved`, but for rounding."""
    if len(saved) != len(own):
        return False
    for before, now in zip(saved, own, strict=True):
        if before is None:
            continue
        if now is None:
            return False
        values = (np.array([*map(float, answer["values"])]) for answer in (before, now))
        if not are_close(*values, slack=max(before["slack"], now["slack"])):
            return False
    return True


def runs(call: Call, length: int) -> bool:
    """Whether a call takes noise of this length without raising."""
    return _values(call, np.random.RandomState(0).standard_normal((1, 1, length))) is not None


def is_blank(saved: Answers) -> bool:
    """Whether the code raised on every probe, so that these answers say nothing of it."""
    return len(saved) > 0 and not any(saved)


def are_close(first: np.ndarray, second: np.ndarray, *, slack: float = 0.0) -> bool:
    """Whether values differ by no more than rounding. NaN equals NaN."""
    return first.shape == second.shape and bool(_close(first, second, slack).all())


def _close(first: np.ndarray, second: np.ndarray, slack: float = 0.0) -> np.ndarray:
    return np.isclose(first, second, _RELATIVE, _ABSOLUTE + slack, equal_nan=True)


def _answer(call: Call, probe: np.ndarray) -> dict[str, Any] | None:
    values = _values(call, probe)
    if values is None:
        return None
    slack, nudged = 0.0, _values(call, probe * _NUDGE)
    if nudged is None or not are_close(values, nudged):
        again = _values(call, probe)
        if again is None or not are_close(values, again):
            raise TwoAnswersError("gives two answers on one signal")
    if nudged is not None and nudged.shape == values.shape:
        # Samples on a bin's edge may fall either way on another machine, as they did here.
        moves = np.abs(values - nudged)[~_close(values, nudged)]
        slack = _SLACK_FACTOR * moves.max(initial=0, where=np.isfinite(moves))
    return {"values": [*map(_plain, values)], "slack": _plain(slack)}


def _values(call: Call, probe: np.ndarray) -> np.ndarray | None:
    try:
        return torch.as_tensor(call(torch.tensor(probe))).cpu().double().flatten().numpy()
    except Exception:  # It may need another number of channels, say.
        return None


def _plain(value: float) -> float | str:
    """Round a value for JSON, where NaN and infinity must be text."""
    return float(f"{value:.8g}") if np.isfinite(value) else str(value)


def _probes(takes: Callable[[int], bool]) -> Iterator[np.ndarray]:
    length = next(filter(takes, _LENGTHS), _LENGTHS[0])
    random = np.random.RandomState(0)  # NumPy keeps this generator's stream for good.

    def noise(channels: int = 1, samples: int = length) -> np.ndarray:
        return random.standard_normal((channels, samples))

    time = np.arange(length)
    tones = np.sin(0.0817 * time) + 0.5 * np.sin(0.731 * time + 1) + 0.2 * np.sin(2.39 * time)
    impacts = 12 * np.exp(-(time % 149) / 9) * np.sin(1.13 * (time % 149))
    signals = [
        noise(),
        tones + 0.02 * noise(),
        impacts + 0.2 * noise(),
        0.1 * noise().cumsum(1),
        np.rint(2 * noise()),
        (3 * tones + noise()).clip(-2, 2),
        np.zeros((1, length)),
        1e-3 * noise(),
        0.05 * (impacts + noise()),
        30 * (tones + noise()),
        np.rint(5e3 * noise()),
        40 + noise(),
        noise(2) + tones,
        noise(3) * [[1], [0.1], [8]] + impacts,
        noise(1, 4 * length) * np.linspace(0.2, 3, 4 * length),
        noise(1, length + 37),
        noise(1, _BRIEF if takes(_BRIEF) else length),
    ]
    for signal in signals:
        # Rounding drops the last bits, in which one machine's sine differs from another's.
        yield signal.astype(np.float32).astype(np.float64)[None]
