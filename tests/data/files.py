"""Small files in the layouts of the public data sets."""

import numpy as np
from scipy.io import savemat

QPZZ_STATES = {
    "正常": "normal",
    "点蚀": "dianshi",
    "断齿": "duanchi",
    "磨损": "mosun",
    "点磨": "dianmo",
    "断磨": "duanmo",
}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def write_cwru(path, *numbers, length=4096):
    """A file with the DE and FE variables of each number. Returns the last one's samples."""
    variables = {}
    for number in numbers:
        samples = noise(2, length, seed=number)
        samples += 3 * np.sin(np.arange(length) * (number // 4 % 29 + 1) / 40)
        for channel, row in zip(("DE", "FE"), samples, strict=True):
            variables[f"X{number:03d}_{channel}_time"] = row[:, None]
        variables[f"X{number:03d}RPM"] = 1797
    savemat(path, variables)
    return samples


def write_qpzz(root, length=1500):
    """One run a state. Returns each file's nine columns by its name."""
    written = {}
    for seed, (state, stem) in enumerate(QPZZ_STATES.items()):
        columns = noise(9, length, seed=seed).round(5)
        columns[0] = np.where(np.arange(length) % 349 < 20, 5.0, 0.0)
        (root / state).mkdir(parents=True)
        rows = "".join("\t".join(map(str, row)) + "\t\r\n" for row in columns.T.tolist())
        (root / state / f"{stem}880.txt").write_bytes(f"\r\n{rows}".encode())
        written[f"{stem}880.txt"] = columns
    return written
