from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchentropy.data.splits import PARTS, Item, split

OPTIONS = {"window": 100, "val_fraction": 0.2, "test_fraction": 0.2}
ITEMS = st.builds(Item, st.sampled_from("abc"), st.sampled_from("123456"), st.integers(600, 5000))


@given(st.lists(ITEMS, min_size=1, max_size=12), st.integers(0, 99))
def test_every_class_is_in_every_part_and_no_sample_in_two(items, seed):
    parts = split(items, seed=seed, **OPTIONS)
    for spans in parts.values():
        assert {items[span.item].label for span in spans} == {item.label for item in items}
        assert all(0 <= start <= stop - 100 < items[at].length for at, start, stop in spans)
    for first, second in combinations(PARTS, 2):
        for one in parts[first]:
            for other in parts[second]:
                if one.item == other.item:
                    assert one.stop + 100 <= other.start
                if other.start == 0:
                    assert items[one.item].unit != items[other.item].unit


def test_shares_are_of_whole_recordings_and_follow_the_seed():
    items = [Item(label, f"{label}{n}", 1000) for label in "ab" for n in range(10)]
    parts = split(items, seed=0, **OPTIONS)
    assert [len(parts[part]) for part in PARTS] == [12, 4, 4]
    assert parts == split(items, seed=0, **OPTIONS) != split(items, seed=1, **OPTIONS)


def test_impossible_splits():
    with pytest.raises(ValueError, match="too few"):
        split([Item("a", "1", 450)], seed=0, **OPTIONS)
    with pytest.raises(ValueError, match="every recording of 'b'"):
        split([Item("a", "1", 900), Item("b", "2", 900)], seed=0, test_units={"2"}, **OPTIONS)
