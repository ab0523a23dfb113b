"""Small simulated stand-ins for the files that the manual's commands name."""

from itertools import product
from zlib import crc32

import soundfile
from scipy.io import savemat

from torchentropy.data.simulate import simulate_bearing

RATE = 12_000
# The numbers of CWRU's files at 0 hp. Those at 1 hp follow them.
CWRU = {97: "normal", 105: "inner", 169: "inner", 118: "ball", 185: "ball", 130: "outer"}
CWRU |= {197: "outer"}


def simulate(path, state, rate=RATE, seed=0, **options):
    seeds = crc32(f"{path.parent.name}/{path.name}/{seed}".encode())
    return simulate_bearing(state, 1, rate=rate, seed=seeds, **options).samples[0]


def write_wav(path, state="outer"):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, simulate(path, state) / 50, RATE)


def write_labelled(folder):
    for state, number in product(("normal", "inner", "outer"), range(3)):
        write_wav(folder / state / f"{number}.wav", state)


def write_plant(folder):
    for machine, day in product(("fan", "pump"), range(1, 23)):
        write_wav(folder / machine / f"2025-06-{day:02}.wav", "normal")


def write_cwru(folder):
    folder.mkdir(parents=True)
    for (first, state), (load, rpm) in product(CWRU.items(), enumerate((1797, 1772))):
        path, rate = folder / f"{first + load}.mat", 48_000 if state == "normal" else RATE
        variables = {
            f"X{first + load:03}_{end}_time": simulate(path, state, rate, end, rpm=rpm)[:, None]
            for end in ("DE", "FE")
        }
        savemat(path, variables)


def write_plain_cwru(folder):
    """Files in CWRU's format that state their rate, which a real one shows by its samples."""
    folder.mkdir()
    for number, state in CWRU.items():
        path, rate = folder / f"{number}.mat", 48_000 if state == "normal" else RATE
        variables = {
            f"X{number:03}_{end}_time": simulate(path, state, rate, end)[:, None]
            for end in ("DE", "FE")
        }
        savemat(path, variables | {"fs": rate})


#: What writes each input, and where, by the word that names it in a command.
INPUTS = {
    "recordings/": (write_labelled, "recordings"),
    "/mnt/recordings": (write_labelled, "mnt/recordings"),
    "today.wav": (write_wav, "today.wav"),
    "pump.wav": (write_wav, "pump.wav"),
    "plant/*": (write_plant, "plant"),
    "cwru/": (write_plain_cwru, "cwru"),
    "cwru:DIR": (write_cwru, "DIR"),
    "cwru:data/cwru": (write_cwru, "data/cwru"),
}
