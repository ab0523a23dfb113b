"""The kinds and facts of the notes on how a file was read."""

import json
import pickle

from tests.data.files import noise, opened, write_table, write_uff_function
from torchentropy.data.formats.streams.stream import ReadingNote

SIGNAL, OTHER = noise(2, 300).round(3)


def test_a_note_crosses_processes_and_fits_in_a_store(tmp_path):
    path = write_table(tmp_path / "a.csv", {"acc": SIGNAL, "temp": 40 + OTHER / 10})
    (note,) = opened(path).notes
    copy = pickle.loads(pickle.dumps(note))
    assert (copy, copy.kind, list(copy.facts["channels"])) == (note, "side_channels", ["temp"])
    assert json.loads(json.dumps([note.kind, note.facts])) == [note.kind, note.facts]


def test_a_spectrum_beside_a_time_signal_is_counted(tmp_path):
    write_uff_function(tmp_path / "a.uff", SIGNAL)
    write_uff_function(tmp_path / "a.uff", OTHER, name="spectrum", axis=18, unit="Hz")
    (note,) = opened(tmp_path / "a.uff").notes
    assert (note.kind, note.facts) == (ReadingNote.DERIVED_FUNCTIONS, {"count": 1})


def test_a_table_above_the_samples_is_noted(tmp_path):
    rows = [f"{first},{second}" for first, second in zip(SIGNAL, OTHER, strict=True)]
    (tmp_path / "a.csv").write_text("\n".join(["at,level", "1.5,2.5", "3.5,4.5", "x,y", *rows]))
    recording = opened(tmp_path / "a.csv")
    assert recording.channels == ("x", "y")
    assert [note.kind for note in recording.notes] == [ReadingNote.OTHER_TABLE]
