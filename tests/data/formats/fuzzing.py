"""A seeded mutation loop over the parsers: `python -m tests.data.formats.fuzzing SEED SECONDS`.

With NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR, a read out of bounds raises IndexError.
"""

import faulthandler
import logging
import random
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import soundfile
from nptdms import ChannelObject, TdmsWriter

from tests.data.files import labview_segment, noise, opened, write_labview, write_uff_function
from tests.data.formats.text.test_layouts import LAYOUTS

TOKENS = [
    *(bytes([byte]) for byte in b'\0\t\n\r "#,-.019:;=eEn[]|\xff'),
    *(b"nan", b"inf", b"1e999", b"1e-999", b"9" * 40, b"0" * 400, b" " * 3000, b"1," * 900),
    *(b"\n\n", b",,,\n" * 5, b" -> ", b"23:59:59.9", b"\xff" * 4, b"\0" * 4, "∞²٣".encode()),
    *(b"\nfs: 0\n", b"\ndt,1e-320\n", b"\nDelta_X\t0\t\n", b"\n***End_of_Header***\n", b"time"),
]
# The errors of these libraries are their way to refuse a file.
LIBRARIES = ("nptdms", "soundfile", "csv.py", "_format_impl", "lib/format.py")


def seeds(folder):
    """The bytes of a valid file in each layout and format that has a parser of ours."""
    signals = noise(2, 200).round(3)
    write_labview(folder / "a.lvm", labview_segment(signals), labview_segment(signals, x0=0.2))
    for start in (0, 0.2):
        write_uff_function(folder / "a.uff", signals[0], start=start)
    with TdmsWriter(folder / "a.tdms") as writer:
        for offset in (0.0, 9.0):
            timing = {"wf_increment": 0.001, "wf_start_offset": offset, "unit_string": "g"}
            writer.write_segment([ChannelObject("g", name, signals[0], timing) for name in "ab"])
    soundfile.write(folder / "a.wav", signals.T / 8, 8000)
    np.save(folder / "a.npy", np.vstack([np.arange(200) / 1000, signals]))
    files = [path.read_bytes() for path in sorted(folder.iterdir())]
    return files * 4 + [content.encode() for content, _, _ in LAYOUTS.values()]


def mutated(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 4, 12])):
        # Headers, and the last rows that a layout is judged by, matter most.
        near = min(len(content), 600)
        at = chance.choice([chance.randint(0, near), len(content) - chance.randint(0, near)])
        at, token = chance.choice([at, at, chance.randint(0, len(content))]), chance.choice(TOKENS)
        match chance.randrange(7):
            case 0:
                content[at:at] = token
            case 1:
                content[at : at + len(token)] = token
            case 2:
                del content[at : at + chance.choice([1, 3, 40, len(content)])]
            case 3:
                content[at:at] = content[max(at - 80, 0) : at]
            case 4 if content[at : at + 1] and len(token) < 20:
                content = content.replace(content[at : at + 1], token)[:50_000]
            case _:
                content[at : at + 1] = [chance.randrange(256)]
    return bytes(content)


def crash_in(path):
    """The traceback if reading neither succeeds nor refuses the file on purpose."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", category=RuntimeWarning, module="torchentropy")
            opened(path)
    except ValueError as error:
        while error.__cause__:
            error = error.__cause__
        frames = traceback.extract_tb(error.__traceback__)
        in_library = any(name in frame.filename for frame in frames for name in LIBRARIES)
        if not in_library and not (frames[-1].line or "").startswith("raise "):
            return "".join(traceback.format_exception(error, limit=-3))
    return None


def crashes(seed, folder, rounds):
    """Yield None or a traceback for each mutated file."""
    chance, valid, path = random.Random(seed), seeds(folder), folder / "mutated"
    for _ in range(rounds):
        path.write_bytes(mutated(chance.choice(valid), chance))
        yield crash_in(path)


def main(seed, seconds):
    found, slowest, count, last = set(), 0, 0, time.process_time()
    logging.disable()
    end = time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        for count, crash in enumerate(crashes(seed, Path(folder), sys.maxsize), 1):
            faulthandler.dump_traceback_later(60, exit=True)
            # The first files wait for imports and the compiler.
            slowest = max(slowest, (time.process_time() - last) * (count > 100))
            if crash and crash.splitlines()[-3] not in found:
                found.add(crash.splitlines()[-3])
                print(f"File {count}:\n{crash}", flush=True)
            if time.monotonic() > end:
                break
            last = time.process_time()
    print(f"{count} files, {len(found)} kinds of crash, the slowest in {slowest:.2f} s")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), float(sys.argv[2])))
