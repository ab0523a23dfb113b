import ntpath
import os
from types import SimpleNamespace

import numpy as np
import pytest

from tests.data.files import write_cwru, write_qpzz
from torchentropy.data import find_sources, read
from torchentropy.data.datasets import cwru, phm2009
from torchentropy.data.formats import opening


@pytest.mark.parametrize("name", ["99.mat", "Normal_2.mat", "1750rpm.mat"])
def test_99_gives_its_own_record_and_not_the_copy_of_98(tmp_path, name):
    own = write_cwru(tmp_path / name, 98, 99)
    recording = read(tmp_path / name)
    assert (recording.channels, recording.rate) == (("DE", "FE"), 48_000)
    assert np.array_equal(recording.samples, own)
    assert not np.array_equal(read(tmp_path / name, "X098_DE_time").samples, own[:1])
    (source,) = find_sources([f"cwru:{tmp_path}"])
    assert (source.label, source.groups["load"], source.resample) == ("normal", "2", 12_000)


def test_an_unknown_pair_of_records_is_not_guessed(tmp_path):
    last = write_cwru(tmp_path / "merged.mat", 105, 118)
    with pytest.raises(ValueError, match=r"X105_DE_time.*X118_DE_time.*channels"):
        read(tmp_path / "merged.mat")
    assert np.array_equal(read(tmp_path / "merged.mat", "X118_FE_time").samples, last[1:])


@pytest.mark.parametrize(
    ("variable", "rate"), [(105, 12_000), (109, 48_000), (48, 12_000), (278, 12_000), (999, None)]
)
def test_the_rate_follows_the_variables_and_not_the_name(tmp_path, variable, rate):
    write_cwru(tmp_path / "97.mat", variable)
    assert read(tmp_path / "97.mat").rate == rate


def test_the_catalogue_has_every_published_file():
    assert len(cwru.RECORDS) == 161
    assert len(cwru.TEN_CLASSES) == 40


def test_cwru_leaves_out_copies_and_strangers_but_not_damaged_files(tmp_path, caplog):
    for name, number in [("105.mat", 105), ("IR007_0.mat", 105), ("other.mat", 999)]:
        write_cwru(tmp_path / name, number)
    (tmp_path / "118.mat").write_text("<html>")
    assert [s.label for s in find_sources([f"cwru:{tmp_path}"])] == ["inner_007", "ball_007"]
    assert "IR007_0.mat" in caplog.text
    assert "other.mat" in caplog.text


def test_a_phm_run_counts_once_zipped_and_unzipped(tmp_path):
    for name in ("spur 1_30hz_High_1.txt", "spur 1_30hz_High_1.zip", "helical 2_45hz_Low_2.txt"):
        (tmp_path / name).touch()
    helical, spur = find_sources([f"phm2009:{tmp_path}"])
    assert (helical.label, spur.label) == ("helical 2", "spur 1")
    assert helical.groups == {"gear": "helical", "speed": "45", "load": "low", "repeat": "2"}


def test_a_phm_run_is_known_by_its_name_after_a_forward_slash_on_windows(tmp_path, monkeypatch):
    np.savetxt(path := tmp_path / "spur 1_30hz_High_1.txt", np.sin(np.arange(100)))
    monkeypatch.setattr(opening, "os", SimpleNamespace(sep="\\", path=ntpath, fspath=os.fspath))
    assert read(path.as_posix()).rate == phm2009.RATE


def test_qpzz_gives_the_five_accelerometers(tmp_path):
    written = write_qpzz(tmp_path)
    sources = find_sources([f"qpzz:{tmp_path}"])
    assert len({source.label for source in sources}) == 6
    for source in sources:
        recording = read(source.path, source.channels, source.rate)
        assert np.array_equal(recording.samples, written[source.path.name][3:8])
        assert recording.rate == 5120


@pytest.mark.parametrize(
    ("name", "place"), [("cwru", "case.edu"), ("phm2009", "PHM Society"), ("qpzz", "Qianpeng")]
)
def test_a_missing_data_set_says_where_to_get_it(tmp_path, name, place):
    with pytest.raises(FileNotFoundError, match=place):
        find_sources([f"{name}:{tmp_path / 'absent'}"])
