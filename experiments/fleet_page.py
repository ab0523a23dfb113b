"""Time the page of a simulated fleet of 200 machines, with few and with many of them in alarm.

python experiments/fleet_page.py
"""

import tempfile
import time
from pathlib import Path

from scipy.io import wavfile

import torchentropy as te
from torchentropy.data.simulate import simulate_bearing
from torchentropy.report import publish_fleet

MACHINES, DAYS, FAULTY_DAYS, RATE = 200, 30, 5, 12_000


def time_page(scratch, faulty):
    def month(severity):
        severities = [0] * (DAYS - FAULTY_DAYS) + [severity] * FAULTY_DAYS
        return [
            simulate_bearing("outer", 1, severity=severity, seed=day).samples[0]
            for day, severity in enumerate(severities)
        ]

    healthy, worn = month(0), month(3)
    folders = [scratch / f"machine {number}" for number in range(MACHINES)]
    for number, folder in enumerate(folders):
        folder.mkdir()
        for day, samples in enumerate(worn if number < faulty else healthy, 1):
            wavfile.write(folder / f"2025-06-{day:02}.wav", RATE, samples * (0.1 + number / 10_000))
    fleet = te.monitor(folders, scratch / "out", 10, rpm=1772, signal_unit="g")
    began, page = time.process_time(), scratch / "page.html"
    publish_fleet(fleet, report=page)
    seconds, megabytes = time.process_time() - began, page.stat().st_size / 1e6
    print(f"{fleet.headline()} {seconds:.1f} s of CPU time, {megabytes:.1f} MB")


if __name__ == "__main__":
    for faulty in (5, 50):
        with tempfile.TemporaryDirectory() as scratch:
            time_page(Path(scratch), faulty)
