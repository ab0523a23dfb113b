"""Small archives for the tests, and the features that they should give."""

import numpy as np
import pandas as pd
from scipy.io import wavfile

import torchentropy as te
from torchentropy.archive import Settings, extract
from torchentropy.data import find_sources

WINDOW = 256


def settings(preset="mhde", **options):
    return Settings(te.preset(preset).to_config(), **{"window": WINDOW, **options})


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def save(path, samples, rate=None):
    """Write samples (time,) or (channels, time) as NPY or, with a rate, as WAV."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if rate:
        wavfile.write(path, rate, samples.T)
    else:
        np.save(path, samples)
    return path


def make_archive(folder, files=6, windows=4):
    """Two labelled folders of one-channel recordings, of uneven lengths."""
    for index in range(files):
        label = "good" if index < files // 2 else "worn"
        save(folder / label / f"{index}.npy", noise(index, (windows + index % 3) * WINDOW + 7))
    return folder


def run(inputs, out, options=None, **keywords):
    sources = find_sources(inputs if isinstance(inputs, list) else [inputs])
    return extract(sources, out, options or settings(), **{"device": "cpu", **keywords})


def fresh_frame(inputs, out):
    """What an uninterrupted run into a new store gives."""
    run(inputs, out)
    return pd.read_parquet(out)


def plain_features(samples, window=WINDOW, hop=WINDOW):
    """MHDE of windows cut by a plain loop."""
    samples = np.atleast_2d(samples)
    starts = range(0, samples.shape[1] - window + 1, hop)
    return te.preset("mhde")(np.stack([samples[:, at : at + window] for at in starts])).numpy()


def in_order(frame):
    return frame.sort_values(["source", "start"], ignore_index=True)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "_lock"}
