"""Simulated vibration of a machine, healthy or with a fault of its bearing or its rotor.

A defect strikes at a rate that the bearing's geometry fixes. The elements slip, so the intervals
vary a little. Each impact rings the machine's resonances. A defect that travels through the load
zone strikes harder and softer as it goes: at the shaft rate on the inner race, and at the cage rate
on a ball. Shaft harmonics and broadband noise are there in every state. A rotor's fault adds
tones, or for a broken tooth one impact in each turn.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import signal

from torchentropy.data.recording import Recording

STATES = ("normal", "inner", "outer", "ball")
SHAFT_HARMONICS = (0.5, 0.25, 0.1)
RESONANCE_QUALITY = 12.0
# A resonance, as a share of the sampling rate, and how strongly each defect rings it. Impacts reach
# the sensor by different paths, so each weights the machine's modes in its own way.
RESONANCES = {
    0.11: {"inner": 0.7, "outer": 0.2, "ball": 0.5},
    0.23: {"inner": 1.0, "outer": 0.5, "ball": 0.3},
    0.30: {"inner": 0.4, "outer": 1.0, "ball": 1.0},
}
#: For each fault of a rotor, the relative velocity of its tones at multiples of the shaft's rate.
ROTOR_TONES = {
    "unbalance": {1: 1.0},
    "misalignment": {1: 0.4, 2: 1.0, 3: 0.2},
    "looseness": {order: order**-0.5 for order in range(1, 9)},
    "vanes": {7: 1.0, 14: 0.2},
}
ROTOR_FAULTS = (*ROTOR_TONES, "stator", "tooth")


@dataclass(frozen=True)
class Bearing:
    """A bearing's geometry. The default is an SKF 6205, in millimetres.

    Attributes:
        elements: How many balls or rollers it has.
        element_diameter: Their diameter.
        pitch_diameter: The diameter of the circle through their centres, in the same unit.
        contact_degrees: The contact angle.
    """

    elements: int = 9
    element_diameter: float = 7.94
    pitch_diameter: float = 39.04
    contact_degrees: float = 0.0

    def orders(self) -> dict[str, float]:
        """Work out the cage's rate, and each defect's rate of impacts.

        Returns:
            Multiples of the shaft's rate, under "cage", "outer", "inner" and "ball".
        """
        size = self.element_diameter / self.pitch_diameter
        ratio = size * math.cos(math.radians(self.contact_degrees))
        return {
            "cage": (1 - ratio) / 2,
            "outer": self.elements * (1 - ratio) / 2,
            "inner": self.elements * (1 + ratio) / 2,
            "ball": (1 - ratio**2) / size,  # Twice the spin: it strikes both races.
        }


SKF_6205 = Bearing()


def simulate_bearing(
    state: str = "normal",
    seconds: float = 10.0,
    *,
    rate: float = 12_000.0,
    rpm: float = 1_772.0,
    severity: float = 1.5,
    slip: float = 0.01,
    bearing: Bearing = SKF_6205,
    seed: int | np.random.Generator | None = None,
) -> Recording:
    """Simulate the vibration of a bearing that is healthy or has one defect.

    Args:
        state: "normal", or where the defect is: "inner", "outer" or "ball".
        seconds: The length of the recording.
        rate: The sampling rate in Hz.
        rpm: The shaft speed.
        severity: The RMS of the defect's vibration.
        slip: The relative standard deviation of the time between impacts.
        bearing: The geometry.
        seed: For `numpy.random.default_rng`.

    Returns:
        One channel of acceleration, in units of the background noise's RMS.

    Raises:
        ValueError: The state is unknown, or a number is out of range.
    """
    if state not in STATES:
        raise ValueError(f"state must be one of {', '.join(STATES)}, not {state!r}")
    if not (seconds > 0 and rate > 0 and rpm > 0 and severity >= 0 and 0 <= slip <= 0.1):
        raise ValueError(
            "seconds, rate and rpm must be above 0, severity at least 0, and slip from 0 to 0.1"
        )
    rng = np.random.default_rng(seed)
    length = math.ceil(seconds * rate)
    turns = np.arange(length) * (rpm / 60 / rate)
    samples = rng.standard_normal(length)
    for order, amplitude in enumerate(SHAFT_HARMONICS, 1):
        samples += amplitude * np.sin(2 * np.pi * (order * turns + rng.random()))
    if state != "normal":
        impacts = _impacts(state, bearing, length, rate * 60 / rpm, slip, rng)
        ringing = np.zeros(length)
        for share, gains in RESONANCES.items():
            mode = signal.iirpeak(share * rng.normal(1, 0.01), RESONANCE_QUALITY, fs=1)
            ringing += gains[state] * signal.lfilter(*mode, impacts)
        if ringing.any():
            samples += ringing * (severity / ringing.std())
    return Recording(samples[None].astype(np.float32), ("acceleration",), float(rate))


def add_rotor_fault(
    recording: Recording,
    fault: str,
    severity: float,
    *,
    rpm: float = 1_772.0,
    mains: float = 50.0,
    seed: int | np.random.Generator | None = None,
) -> Recording:
    """Add a simulated fault of the rotor to every channel of a recording of acceleration.

    Args:
        recording: Simulated or real, with a rate.
        fault: "unbalance", "misalignment", "looseness", "vanes" (seven), "stator" or "tooth".
        severity: The RMS of the fault's acceleration, in the recording's unit.
        rpm: The speed of the shaft, or of the wheel with the broken tooth.
        mains: The frequency of the supply in Hz.
        seed: For `numpy.random.default_rng`.

    Returns:
        A new recording.

    Raises:
        ValueError: The fault is unknown, the recording has no rate, or a number is out of range.
    """
    if fault not in ROTOR_FAULTS:
        raise ValueError(f"fault must be one of {', '.join(ROTOR_FAULTS)}, not {fault!r}")
    rate, length = recording.rate, recording.samples.shape[1]
    if not (rate and rpm > 0 and mains > 0 and severity >= 0):
        raise ValueError("the rate, rpm and mains must be above 0, and severity at least 0")
    rng, shaft, added = np.random.default_rng(seed), rpm / 60, np.zeros(length)
    if fault == "tooth":
        added[np.arange(rng.random() * rate / shaft, length, rate / shaft).astype(int)] = 1
        added = signal.lfilter(*signal.iirpeak(min(RESONANCES), RESONANCE_QUALITY, fs=1), added)
    else:
        tones = {2 * mains / shaft: 1.0} if fault == "stator" else ROTOR_TONES[fault]
        for order, velocity in tones.items():
            if order * shaft < rate / 2:
                cycles = np.arange(length) * (order * shaft / rate) + rng.random()
                added += order * velocity * np.sin(2 * np.pi * cycles)
    if added.any():
        added *= severity / added.std()
    samples = (recording.samples + added).astype(recording.samples.dtype)
    return Recording(samples, recording.channels, rate)


def _impacts(
    state: str, bearing: Bearing, length: int, turn: float, slip: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the force of the impacts at each sample. One turn of the shaft is `turn` samples."""
    orders = bearing.orders()
    period = turn / orders[state]
    intervals = period * rng.normal(1, slip, math.ceil(1.5 * length / period) + 2)
    times = np.cumsum(intervals) - intervals[0] * rng.random()
    times = times[times < length]
    forces = rng.lognormal(0, 0.1, len(times))
    if state != "outer":
        passes_a_turn = orders["cage"] if state == "ball" else 1
        travel = times / turn * passes_a_turn + rng.random()
        forces *= 0.2 + np.maximum(np.cos(2 * np.pi * travel), 0) ** 1.5  # Stribeck's load zone.
    if state == "ball":
        forces[::2] *= -0.6  # The inner race is further from the sensor, and on the other side.
    return np.bincount(times.astype(int), forces, length)
