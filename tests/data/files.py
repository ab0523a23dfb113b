"""Small files in the layouts of public data sets and instruments."""

import h5py
import numpy as np
import pandas as pd
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from torchentropy.data import open_recording

TABLE_FORMATS = ("csv", "parquet", "npz", "mat", "h5", "tdms")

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


def opened(path, channels=None, rate=None):
    """All that reading a file to its end tells."""
    with open_recording(path, channels, rate) as recording:
        recording.samples = np.hstack(list(recording.blocks()))
    return recording


def write_table(path, columns, rate=None):
    """Named vectors, in the format that the suffix names."""
    stated = {"fs": rate} if rate else {}
    if path.suffix == ".csv":
        path.write_text(f"fs: {rate}\n" * bool(rate) + pd.DataFrame(columns).to_csv(index=False))
    elif path.suffix == ".parquet":
        table = pd.DataFrame(columns)
        table.attrs.update(stated)
        table.to_parquet(path)
    elif path.suffix == ".npz":
        np.savez(path, **columns, **stated)
    elif path.suffix == ".mat":
        savemat(path, columns | stated)
    elif path.suffix == ".h5":
        with h5py.File(path, "w", track_order=True) as file:
            file.update(columns | stated)
    else:
        with TdmsWriter(path) as writer:
            writer.write_segment([ChannelObject("g", *item, stated) for item in columns.items()])
    return path


def write_uff_function(path, samples, name="acc", start=0.0, step=0.001, **fields):
    """Append a data set 58. `fields` may give `axis`, `unit`, `stated`, `node` and `date`."""
    axis, unit = fields.get("axis", 17), fields.get("unit", "s")
    lines = ["    -1", "    58", "NONE", "NONE", fields.get("date", "NONE"), "NONE", "NONE"]
    node = fields.get("node", 1)
    lines.append(f"{1:5}{0:10}{0:5}{0:10} {name:10}{node:10}{3:4} {'NONE':10}{0:10}{0:4}")
    lines.append(
        f"{4:10}{fields.get('stated', len(samples)):10}{1:10}{start:13.5e}{step:13.5e}{0:13.5e}"
    )
    for kind, label in ((axis, unit), (12, "g"), (0, "NONE"), (0, "NONE")):
        lines.append(f"{kind:10}{0:5}{0:5}{0:5} {'NONE':20} {label:20}")
    for at in range(0, len(samples), 4):
        lines.append("".join(f"{value:20.11e}" for value in samples[at : at + 4]))
    with path.open("a") as file:
        file.write("\n".join([*lines, "    -1", ""]))
    return path


def labview_segment(signals, time="10:00:00.5", x0=0.0, steps=None, names="ab", stated=None):
    """The lines of one segment with no time column."""
    count, length = signals.shape

    def row(key, *values):
        return "\t".join([key, *map(str, values * (count // len(values))), ""])

    head = [
        "\t",
        f"Channels\t{count}\t",
        row("Samples", stated or length),
        row("Date", "2024/03/01"),
    ]
    head += [row("Time", *time.split()), row("Y_Unit_Label", "g"), row("X_Dimension", "Time")]
    head += [row("X0", x0), row("Delta_X", *(steps or [0.001])), "***End_of_Header***\t"]
    head.append("\t".join(["X_Value", *names[:count], "Comment"]))
    return head + ["\t" + "\t".join(map(str, values)) for values in signals.T]


def write_labview(path, *segments):
    top = ["LabVIEW Measurement\t", "Separator\tTab", "***End_of_Header***\t"]
    path.write_text("\n".join([*top, *(line for lines in segments for line in lines), ""]))
    return path
