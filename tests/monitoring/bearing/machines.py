"""Simulated machines: good bearings that look damaged, and damaged ones that look the same."""

from dataclasses import dataclass

import numpy as np
from scipy import interpolate, signal

from torchentropy.monitoring.bearing.orders import fault_orders


@dataclass
class Machine:
    """A shaft whose speed strays by `wander`, or runs up by `run_up` each way, in unit noise."""

    rpm: float
    geometry: tuple
    seconds: float = 4
    rate: float = 12_800
    seed: int = 0
    wander: float = 0
    run_up: float = 0

    def __post_init__(self):
        self.random, self.orders = np.random.default_rng(self.seed), fault_orders(self.geometry)
        self.time = np.arange(round(self.seconds * self.rate)) / self.rate
        share = self.time / self.seconds
        sway = np.sin(2 * np.pi * (self.random.uniform(0.5, 2) * share + self.random.random()))
        speed = self.rpm / 60 * (1 + self.wander * sway + self.run_up * (2 * share - 1))
        self.turns = np.cumsum(speed) / self.rate

    def noise(self):
        return self.random.standard_normal(len(self.time))

    def tones(self, *harmonics, size=0.5):
        return sum(size / k * np.sin(2 * np.pi * k * self.turns + k) for k in harmonics)

    def vanes(self, count, size=3):
        """Noise that swells `count` times a turn."""
        return size * self.noise() * np.exp(6 * (np.cos(2 * np.pi * count * self.turns) - 1))

    def inverter(self, apart, carrier=4000, size=1.5):
        """A carrier's side bands, `apart` Hz from one another."""
        return sum(
            size
            / (1 + abs(k) / 2)
            * np.sin(2 * np.pi * ((carrier + k * apart) * self.time + phase))
            for k, phase in zip(range(-5, 6), self.random.random(11), strict=True)
        )

    def fault(self, fault, size=9, slip=0):
        """A resonance that a damaged part strikes, harder where the load is."""
        order = getattr(self.orders, fault) * (1 - slip)
        turns = np.arange(0.1, self.turns[-1] - 0.1, 1 / order)
        turns += self.random.normal(0, 0.01 / order, len(turns))
        loaded = {"outer": 0, "inner": 1, "ball": self.orders.cage}[fault]
        train = np.zeros(len(self.time))
        train[np.searchsorted(self.turns, turns)] = 1 + 0.7 * np.cos(2 * np.pi * loaded * turns)
        return signal.lfilter([size / 1.7], [1, -1.8 * np.cos(2 * np.pi * 0.27), 0.81], train)

    def tachometer(self, pulses=1, duty=0.1):
        return 5.0 * (self.turns * pulses % 1 < duty) + 0.05 * self.noise()


def run_up(x, rate, rpm, share=0.2):
    """Warp steady rows into a run-up by `share` each way. A last row has a pulse a turn."""
    progress = np.linspace(0, 1, x.shape[1])
    at = (x.shape[1] - 1) * (progress + share * (progress**2 - progress))
    fine = signal.resample_poly(x, 4, 1, axis=1)
    warped = interpolate.make_interp_spline(np.arange(fine.shape[1]) / 4, fine, 1, axis=1)(at)
    return np.vstack([warped, at / rate * rpm / 60 % 1 < 0.1])
