"""What a fixed schema notes as it brings a recording to its rate and channels."""

import pytest

from torchentropy.data.pipeline.schema import Header, Schema, SchemaNote


def kinds_and_facts(notes):
    return [(note.kind, note.facts) for note in notes]


@pytest.mark.parametrize(
    ("own", "stated", "rates", "noted"),
    [
        (12_000, 12_001, (12_001, None), []),
        (12_000, 48_000, (48_000, 12_000), [("resampled", {"from_rate": 48e3, "to_rate": 12e3})]),
        (12_000, None, (12_000, None), [(SchemaNote.RATE_ASSUMED, {"rate": 12_000})]),
        (None, 8000, (8000, None), [(SchemaNote.RATE_UNCHECKED, {"rate": 8000})]),
    ],
)
def test_a_rate_is_kept_changed_or_assumed(own, stated, rates, noted):
    file_rate, target, notes = Schema(("DE",), own, is_fixed=True, file_rate=own).plan_rate(stated)
    assert (file_rate, target) == rates
    assert kinds_and_facts(notes) == noted


def test_a_slower_recording_is_refused_unless_it_holds_the_band():
    with pytest.raises(ValueError, match="8000 Hz"):
        Schema(("DE",), 12_000, is_fixed=True).plan_rate(8000)
    assert Schema(("DE",), 12_000, is_fixed=True, band=3000).plan_rate(8000)[:2] == (8000, 12_000)


def test_only_channels_matched_by_position_are_noted():
    schema = Schema(("DE", "FE"), names=("DE", "FE"), is_fixed=True)
    assert schema.match_channels(("fe", "de")) == []
    facts = {"channels": ["ch0", "ch1"], "read_as": ["DE", "FE"]}
    notes = schema.match_channels(("ch0", "ch1"))
    assert kinds_and_facts(notes) == [(SchemaNote.CHANNELS_BY_POSITION, facts)]
    with pytest.raises(ValueError, match="left, right"):
        schema.match_channels(("left", "right"))


def test_headers_are_equal_whatever_recordings_they_are_of():
    first = Header(("DE",), 8000, file_rate=48_000, name="a.wav", label="good")
    assert len({first, Header(("DE",), 8000, name="b.wav")}) == 1
    assert first != Header(("DE",), 8000, ("g",))
