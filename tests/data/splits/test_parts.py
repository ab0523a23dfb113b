from dataclasses import replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from torchentropy.data.pipeline.records import Record
from torchentropy.data.quality.marks import unknown_marks
from torchentropy.data.splits.curation import RecordingWindows, curate
from torchentropy.data.splits.notes import SplitNote
from torchentropy.data.splits.parts import PARTS, Shares, make_parts

WINDOW = 100


class Run(NamedTuple):
    label: str
    number: int
    windows: int = 10
    group: str | None = None


def split(runs, hop=WINDOW, **options):
    """For each part, its windows as (run, first sample); and the notes."""
    candidates = []
    for run in runs:
        groups = {} if run.group is None else {"group": run.group}
        name, numbers = f"{run.label}{run.number}", np.arange(run.windows)
        record = Record(name, name, run.label, groups, ("x",), 1, 1, run.windows, {}, (name,), "")
        opening = xxhash.xxh3_64_hexdigest(np.array([0, ord(run.label), run.number], "<f8"))
        record = replace(record, opening=opening)
        flags, keys = record.flags(), np.zeros(run.windows, np.uint64)
        marks = unknown_marks(run.windows, 1)
        candidates.append(RecordingWindows(record, numbers, numbers * hop, flags, marks, keys))
    curated = curate(candidates, {}, {}, WINDOW, None, needs_two_classes=False)
    parts = make_parts(curated, Shares(**options))
    placed = {
        part: {(runs[curated.owners[at]], curated.starts[at]) for at in windows}
        for part, windows in parts.windows.items()
    }
    return placed, parts.notes


def runs_in(windows):
    return {run for run, _ in windows}


def share_samples(these, those, gap=0):
    return any(a == b and abs(i - j) < WINDOW + gap for a, i in these for b, j in those)


def archives(groups):
    run = st.builds(Run, st.sampled_from("abc"), st.integers(0, 99), st.integers(20, 30), groups)
    return st.lists(run, min_size=1, max_size=12, unique_by=lambda run: run[:2])


@given(archives(st.none()), st.integers(0, 99), st.sampled_from([40, 100, 150]))
def test_every_class_is_in_every_part_and_no_sample_in_two(runs, seed, hop):
    parts, _ = split(runs, hop, seed=seed)
    for windows in parts.values():
        assert {run.label for run in runs_in(windows)} == {run.label for run in runs}
    for first, second in combinations(PARTS, 2):
        assert not share_samples(parts[first], parts[second], gap=WINDOW)
    for run in runs_in(parts["train"]) & runs_in(parts["test"]):
        assert [other.label for other in runs].count(run.label) == 1


@given(archives(st.sampled_from(["A", "a", "b", "1", "1.0", "2", "3"])), st.integers(0, 99))
def test_no_group_is_in_two_parts(runs, seed):
    runs = [*runs, Run("z", 0, group="y"), Run("z", 1, group="z")]
    parts, notes = split(runs, seed=seed)
    groups = [{run.group[0].lower() for run in runs_in(windows)} for windows in parts.values()]
    assert sum(map(len, groups)) == len(set.union(*groups))
    assert sum(map(len, parts.values())) == sum(run.windows for run in runs)
    labels = {run.label for run in runs}
    assert {run.label for run in runs_in(parts["train"])} == labels
    is_each_tested = {run.label for run in runs_in(parts["test"])} == labels
    assert is_each_tested != any(note.kind == SplitNote.NEVER_TESTED for note in notes)


@pytest.mark.slow
@pytest.mark.parametrize("fractions", [(0.2, 0.2), (0.1, 0.5)])
def test_an_added_recording_moves_no_trained_sample_into_the_test_part(fractions):
    options = dict(zip(("val_fraction", "test_fraction"), fractions, strict=True))
    for seed in range(100):
        growing = [[Run("a", number) for number in range(count)] for count in range(1, 10)]
        splits = [split(runs, seed=seed, **options)[0] for runs in growing]
        for count, (before, after) in enumerate(pairwise(splits), 1):
            assert not before["train"] & after["test"]
            assert count == 1 or not runs_in(before["train"]) & runs_in(after["test"])


@pytest.mark.slow
@pytest.mark.parametrize("val_fraction", [0, 0.2])
@pytest.mark.parametrize("group", [lambda number: None, lambda number: str(number // 2)])
def test_nor_do_many_added_recordings_or_groups(group, val_fraction):
    runs = [Run(label, number, 1, group(number)) for number in range(40) for label in "ab"]
    for seed in range(40):
        trained = set()
        for count in (24, 25, 31, 50, 80):
            parts, _ = split(runs[:count], seed=seed, val_fraction=val_fraction)
            assert not trained & parts["test"]
            trained |= parts["train"]


def test_shares_are_of_whole_recordings_and_follow_the_seed():
    runs = [Run(label, number, 1) for label in "ab" for number in range(10)]
    splits = [split(runs, seed=seed)[0] for seed in range(50)]
    sizes = np.array([[len(parts[part]) for part in PARTS] for parts in splits])
    assert (sizes.sum(axis=1) == 20).all()
    assert sizes.mean(axis=0) == pytest.approx([12, 4, 4], abs=1)
    assert splits[0] == split(runs[::-1], seed=0)[0] != splits[1]


def test_a_recording_too_short_to_divide_is_trained_on():
    parts, notes = split([Run("a", 0, 2), Run("b", 0)])
    assert [len(parts[part]) for part in PARTS] == [2 + 4, 2, 2]
    assert [note.facts for note in notes if note.kind == SplitNote.NEVER_TESTED] == [
        {"labels": ["a"]}
    ]


def test_impossible_splits():
    with pytest.raises(ValueError, match="shorter window"):
        split([Run("a", 0, 2)])
    grouped = [Run("a", 0, group="1"), Run("b", 0, group="2")]
    with pytest.raises(ValueError, match="no group can"):
        split(grouped)
    assert split(grouped, split_by="recording")[0]["test"]
    with pytest.raises(ValueError, match="every recording of 'b'"):
        split(grouped, split_by="group", test_groups={"2.0"})
    with pytest.raises(ValueError, match=r"group '3'.*1, 2"):
        split(grouped, split_by="group", test_groups={"3"})
    with pytest.raises(ValueError, match=r"group.*c0"):
        split([*grouped, Run("c", 0)])
    with pytest.raises(ValueError, match=r"val_fraction.*test_fraction"):
        split(grouped, val_fraction=0.8)
