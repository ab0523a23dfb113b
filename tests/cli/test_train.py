import pytest

from tests.diagnosis.rig import labelled_folders
from torchentropy.cli import build_parser, main
from torchentropy.diagnosis.heads.classifier import DEFAULT_HEAD, HEADS
from torchentropy.diagnosis.model import Model


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return labelled_folders(tmp_path / "data", recordings=2, windows=4)


def test_the_parser_offers_every_head():
    parse = build_parser().parse_args
    assert parse(["train", "x", "--out", "m"]).head == DEFAULT_HEAD
    assert [parse(["train", "x", "--out", "m", "--head", h]).head for h in HEADS] == list(HEADS)


def test_the_options_end_up_in_the_model(data, capsys):
    options = "--preset mhde --head extension --window 1024 --hop 512 --resample 6000"
    assert main(["train", "data", "--out", "model", *options.split()]) == 0
    model = Model.load("model")
    assert (model.recipe, model.rate, model.settings.window) == ("mhde + extension", 6000, 1024)
    assert model.windows == {"inner": 14, "normal": 14, "outer": 14}
    assert "mhde + extension, channels ch0 at 6000 Hz" in capsys.readouterr().out


def test_a_store_gives_the_same_file_as_its_recordings(data):
    assert main(["extract", "data", "--out", "store", "--preset", "resonance"]) == 0
    assert main(["train", "store", "--out", "first"]) == 0
    assert main(["train", "data", "--out", "second"]) == 0
    assert (data.parent / "first").read_bytes() == (data.parent / "second").read_bytes()


def test_an_unreadable_file_is_named_and_sets_the_exit_code(data, capsys):
    (data / "inner" / "broken.wav").write_bytes(b"RIFF")
    assert main(["train", "data", "--out", "model"]) == 1
    assert "broken.wav" in capsys.readouterr().out
    assert Model.load("model").windows["inner"] == 8


@pytest.mark.parametrize("out", ["data/inner/0.wav", "data", "data/inner/0.wav/model"])
def test_a_bad_destination_is_refused_in_one_line(data, capsys, out):
    before = (data / "inner" / "0.wav").read_bytes()
    assert main(["train", "data", "--out", out]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert (data / "inner" / "0.wav").read_bytes() == before


def test_a_missing_folder_is_made(data):
    assert main(["train", "data", "--out", "missing/model"]) == 0
    assert Model.load("missing/model").classes == ["inner", "normal", "outer"]


def test_a_report_is_written_on_request(data, capsys):
    assert main(["train", "data", "--out", "model", "--preset", "mhde", "--report", "r.html"]) == 0
    assert "outer" in (data.parent / "r.html").read_text()
    assert "r.html" in capsys.readouterr().err
