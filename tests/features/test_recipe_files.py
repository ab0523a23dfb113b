import json

import pytest

import torchentropy as te
from tests.diagnosis.rig import labelled_folders, manifest
from torchentropy.cli import main
from torchentropy.features.companions import Spectrum
from torchentropy.features.presets import PRESET_NAMES
from torchentropy.features.recipe_files import read_recipe


@pytest.mark.parametrize("name", PRESET_NAMES)
def test_every_presets_config_reads_back(tmp_path, name):
    config = te.preset(name).to_config()
    (tmp_path / "a.json").write_text(json.dumps(config))
    assert read_recipe(tmp_path / "a.json").to_config() == config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_one_written_by_hand_gets_the_defaults(tmp_path, encoding):
    text = """{"denoise": true, "blocks": [
        {"view": "refined-composite", "measure": {"type": "dispersion", "classes": 4}},
        {"measure": "Sample"}, {"view": {"type": "Modes", "each": "Multiscale"},
        "measure": "Slope"}, "Spectrum"]}"""
    (tmp_path / "a.json").write_text(text.replace("\n", "\r\n"), encoding)
    blocks = [(te.RefinedComposite(), te.Dispersion(classes=4)), (te.Whole(), te.Sample())]
    blocks.append((te.Modes(each=te.Multiscale()), te.Slope()))
    expected = te.Extractor([*blocks, Spectrum()], denoise=te.UPEMD())
    assert read_recipe(tmp_path / "a.json").to_config() == expected.to_config()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"blocks": [],}', "not valid JSON.*line 1"),
        ("[]", 'list of "blocks"'),
        ('{"blocks": []}', "at least one"),
        ('{"blocks": ["Spectrum"], "centre": false}', "no 'centre'"),
        ('{"blocks": ["Spectrum"], "center": "false"}', "without quotes"),
        ('{"blocks": [{"measure": "Dispersal"}]}', "did you mean Dispersion"),
        ('{"blocks": [{"view": "Hierarchical"}]}', "a measure lacks"),
        ('{"blocks": [{"measure": {"type": "Diversity", "bin": 3}}]}', "'bin'.*mean bins"),
        ('{"blocks": [{"view": "Hierarchical", "mesure": "Sample"}]}', "did you mean measure"),
        ('{"blocks": [{"measure": "Sample", "measure": "Fuzzy"}]}', '"measure" is given twice'),
        ('{"blocks": [{"measure": {"type": "Diversity", "bins": "3"}}]}', "bins must be"),
        ('{"blocks": [["Hierarchical", "Diversity"]]}', "unknown block"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ValueError, match=f"a.json.*{cause}"):
        read_recipe(tmp_path / "a.json")


def test_extract_and_train_take_a_recipe_and_a_selection(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    listing = str(manifest(labelled_folders(tmp_path / "data", windows=4), "load"))
    extractor = te.Extractor([(te.Multiscale(3), te.Permutation())])
    (tmp_path / "mine.JSON").write_text(json.dumps(extractor.to_config()))
    options = ["--preset", "mine.JSON", "--where", "load=0,2"]
    assert main(["extract", listing, "--out", "store", *options]) == 0
    summary = te.extract(listing, "store", extractor, where={"load": [0, 1]})
    assert (len(summary.unchanged), len(summary.extracted), summary.withdrawn) == (3, 3, [])
    assert main(["train", "store", "--out", "model", "--label-by", "load", *options]) == 0
    model = te.Model.load("model")
    assert model.windows == {"0": 12, "2": 12}
    assert model.extractor.to_config() == extractor.to_config()
