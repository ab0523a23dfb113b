"""Random histories of an archive, checked against a plain model of the store's rules."""

import random
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import torchentropy as te
from tests.archive.archives import WINDOW, noise, plain_features, run, save
from torchentropy.archive import writer
from torchentropy.common.checked_json import DamageError
from torchentropy.data.pipeline import batches, reader_pool

JUNK = None


def samples_of(seed):
    return noise(seed, (1 + seed % 3) * WINDOW)


@dataclass
class Stored:
    seed: int
    label: str
    is_withdrawn: bool = False


class History:
    def __init__(self, folder, seed):
        self.archive, self.store = folder / "archive", folder / "store"
        self.rng, self.count = random.Random(seed), 0
        self.files = {}  # The seed of each file's samples.
        self.labels = {}  # The label that an input last gave each name.
        self.rows, self.failed = {}, set()
        # It is always there, so that the folder is never empty.
        self.first = self.add("a")
        self.rerun()

    def pick(self):
        others = sorted(set(self.files) - {self.first})
        return self.rng.choice(others) if others else self.add()

    def new_path(self, folder=None):
        self.count += 1
        return self.archive / (folder or self.rng.choice("ab")) / f"{self.count}.npy"

    def write(self, path):
        self.count += 1
        self.files[save(path, samples_of(self.count))] = self.count
        return path

    def add(self, folder=None):
        return self.write(self.new_path(folder))

    def change(self):
        self.write(self.pick())

    def spoil(self):
        path = self.pick()
        path.write_bytes(b"junk")
        self.files[path] = JUNK

    def move(self):
        path, target = self.pick(), self.new_path()
        target.parent.mkdir(exist_ok=True)
        self.files[path.rename(target)] = self.files.pop(path)

    def delete(self):
        path = self.pick()
        path.unlink()
        del self.files[path]

    def chmod(self):
        for path in self.files:
            path.chmod(self.rng.choice([0o600, 0o640]))

    def relabel(self):
        path, label = self.pick(), self.rng.choice("xyz")
        manifest = self.archive.with_name("manifest.csv")
        manifest.write_text(f"path,label\n{path},{label}\n")
        run(manifest, self.store)
        # A failure with no rows is forgotten once the manifest that gave it no longer does.
        if (dropped := self.in_manifest) in self.failed - {path, *self.rows}:
            self.failed.remove(dropped)
            del self.labels[dropped]
        self.in_manifest = path
        self.take(path, label)
        self.check()

    def rerun(self):
        run(self.archive, self.store)
        self.in_manifest = None
        for path in self.files:
            self.take(path)
        for path, stored in self.rows.items():
            stored.is_withdrawn = path not in self.files
        self.failed &= self.files.keys()
        self.check()

    def take(self, path, label=None):
        seed = self.files[path]
        gone = [old for old, one in self.rows.items() if one.seed == seed and old not in self.files]
        for old in gone:
            # It keeps its label, unless it has moved to another label's folder.
            if path not in self.labels and old.parent == path.parent:
                self.labels[path] = self.rows[old].label
            del self.rows[old]
        self.labels[path] = label or self.labels.get(path, path.parent.name)
        self.failed.discard(path)
        if seed is JUNK:
            self.failed.add(path)
        else:
            self.rows[path] = Stored(seed, self.labels[path])

    def interrupt(self):
        """However far a run gets, every recording has rows, old or new, and has them once."""
        read_spans, left = batches.read_spans, iter(range(self.rng.randrange(3)))

        def read_or_stop(*arguments):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return read_spans(*arguments)

        try:
            with mock.patch.object(batches, "read_spans", read_or_stop):
                run(self.archive, self.store)
        except KeyboardInterrupt:
            with pytest.raises(ValueError, match="unfinished"):
                te.train(self.store)
        table = te.read_store(self.store)
        assert len(np.unique(table.values, axis=0)) == len(table.values)
        for path, stored in self.rows.items():
            seeds = {stored.seed, self.files.get(path) or stored.seed}
            firsts = [plain_features(samples_of(seed))[0] for seed in seeds]
            assert any((table.values == first).all(axis=1).any() for first in firsts)
        self.rerun()

    def damage(self):
        """Only rows that no file can give again are lost."""
        part = self.rng.choice(sorted(self.store.glob("part-*")))
        lost = set(map(Path, pd.read_parquet(part)["source"]))
        if any(self.files.get(path) != self.rows[path].seed for path in lost):
            self.rerun()
            lost = set(map(Path, pd.read_parquet(part)["source"]))
        if self.rng.random() < 0.5:
            part.unlink()
        else:
            data = bytearray(part.read_bytes())
            data[self.rng.randrange(len(data))] ^= 1 << self.rng.randrange(8)
            part.write_bytes(data)
        with pytest.raises(DamageError):
            te.read_store(self.store)
        self.rows = {path: one for path, one in self.rows.items() if path not in lost}
        self.rerun()

    def check(self):
        table, frame = te.read_store(self.store), pd.read_parquet(self.store)
        assert table.unfinished is None
        assert set(map(Path, table.failures)) == self.failed
        assert set(map(Path, table.withdrawn)) == {
            p for p, one in self.rows.items() if one.is_withdrawn
        }
        for rows in (frame, table.to_pandas()):
            assert set(map(Path, rows["source"])) == self.rows.keys()
            for name, own in rows.groupby("source"):
                stored = self.rows[Path(name)]
                assert set(own["label"]) == {stored.label}
                np.testing.assert_array_equal(
                    own.iloc[:, 4:], plain_features(samples_of(stored.seed))
                )


STEPS = "add add change spoil relabel move delete chmod damage interrupt rerun".split()  # noqa: SIM905


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_the_store_follows_the_model(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(writer, "PART_RECORDINGS", 3)
    monkeypatch.setattr(reader_pool, "JOB_FILES", 1)
    history = History(tmp_path, seed)
    for _ in range(30):
        getattr(history, history.rng.choice(STEPS))()
    history.rerun()
