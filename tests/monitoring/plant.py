"""Simulated machines for the tests of `monitor`."""

from datetime import datetime, timedelta
from itertools import count

import numpy as np
from scipy.io import wavfile

from torchentropy.data.simulate import simulate_bearing

RATE = 12_000
START = datetime(2024, 3, 1, 6)


class Logger:
    """Writes a machine's recordings, an hour apart, named by their times."""

    def __init__(self, folder, rate=RATE, channels=1, samples=12_000, name="{time:%Y-%m-%d_%H%M}"):
        self.folder, self.rate, self.channels, self.samples = folder, rate, channels, samples
        self.name, self.hours = name, count()
        self.rng = np.random.default_rng(list(folder.name.encode()))

    def signal(self, severity=0.0):
        options = {"rate": self.rate, "severity": severity, "seed": self.rng}
        seconds = self.samples / self.rate
        rows = [simulate_bearing("outer", seconds, **options).samples[0]]
        rows += [
            simulate_bearing("normal", seconds, **options).samples[0]
            for _ in range(1, self.channels)
        ]
        return np.stack(rows, axis=1)

    def write(self, samples):
        hour = next(self.hours)
        name = self.name.format(time=START + timedelta(hours=hour), number=hour)
        path = self.folder / f"{name}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        wavfile.write(path, self.rate, samples.astype(np.float32))
        return path

    def add(self, how_many=1, severity=0.0, decibels=0.0):
        gain = 10 ** (np.asarray(decibels) / 20)
        return [self.write(self.signal(severity) * gain) for _ in range(how_many)]


def states(machine):
    """The first letter of each recording's state."""
    return "".join(reading.state[0] for reading in machine.readings)
