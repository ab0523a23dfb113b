import dataclasses
import pickle
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from torchentropy.data import Source, find_sources
from torchentropy.data.sources.folders import natural_keys


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("0.5\n-0.5\n")


def found(root, *inputs):
    return [(s.path.relative_to(root).as_posix(), s.label) for s in find_sources(inputs or [root])]


def test_first_level_folders_are_labels_and_the_order_is_natural(tmp_path):
    touch(tmp_path, "ok/10.csv", "ok/2.csv", "inner/day 1/a", "loose.dat")
    (tmp_path / "ok/loop").symlink_to(tmp_path)
    expected = [("inner/day 1/a", "inner"), ("loose.dat", None), ("ok/2.csv", "ok")]
    assert found(tmp_path) == [*expected, ("ok/10.csv", "ok")]


@example(["３", "０２", "1"])
@given(st.lists(st.text("0019０２aB-_. é", min_size=1, max_size=6)))
def test_natural_keys_order_names_as_their_words_and_numbers_do(names):
    def words_and_numbers(name):
        parts = re.split(r"(\d+)", name.casefold())
        return [int(part) if place % 2 else part for place, part in enumerate(parts)]

    keys = dict(zip(names, natural_keys(names), strict=True))
    assert sorted(names, key=keys.get) == sorted(names, key=words_and_numbers)


@pytest.mark.parametrize("name", [".list", "list", "list.", "list.CSV"])
def test_a_manifest_needs_no_suffix(name, tmp_path):
    touch(tmp_path, "1.npy")
    (tmp_path / name).write_text("path,label\n1.npy,ok\n")
    [source] = find_sources(tmp_path / name)
    assert (source.path.name, source.label) == ("1.npy", "ok")


def test_a_listed_source_is_like_one_that_was_made_by_hand(tmp_path):
    touch(tmp_path, "ok/1.csv")
    path, folder = tmp_path / "ok/1.csv", str(tmp_path)
    by_hand = Source(path, str(path), "ok", origin=folder, folder=folder)
    for use in (repr, hash, dataclasses.asdict, dataclasses.replace):
        [listed] = pickle.loads(pickle.dumps(find_sources(tmp_path)))
        assert use(listed) == use(by_hand)
    assert dataclasses.replace(listed, path=tmp_path).file == folder
    with pytest.raises(dataclasses.FrozenInstanceError):
        listed.path = tmp_path


def test_names_are_unique_and_do_not_depend_on_how_the_input_is_spelled(tmp_path, monkeypatch):
    touch(tmp_path, "2023/data/1.csv", "2024/data/1.csv")
    names = [source.name for source in find_sources([tmp_path])]
    monkeypatch.chdir(tmp_path / "2023")
    again = find_sources(["data", "data/1.csv", "../2024/data/"])
    assert [source.name for source in again] == names
    assert len(set(names)) == 2


def test_stray_files_are_left_out_and_named(tmp_path, caplog):
    strays = ["README.txt", "rig.jpg", "run/temp_00001.csv"]
    kept = ["other/temp_00001.csv", "run/acc_00001.csv", "run/unknown.xyz"]
    touch(tmp_path, *strays, *kept, ".DS_Store", ".git/x", "out/_store.json", "out/0.parquet")
    (tmp_path / "list.csv").write_text("path,label\nrun/acc_00001.csv,ok\n")
    assert [name for name, _ in found(tmp_path)] == kept
    for name in (*strays, "features: out", "list.csv"):
        assert name in caplog.text


def test_inputs_that_give_nothing(tmp_path):
    touch(tmp_path, "empty/README.md", "store/_store.json")
    for item, message in [
        (tmp_path / "absent", "does not exist"),
        ("mfpt:data", "cwru:DIR"),
        (tmp_path / "empty", "no recordings"),
        (tmp_path / "store", "store of features"),
    ]:
        with pytest.raises((ValueError, OSError), match=message):
            find_sources([item])


MANIFEST = "path,label,group,rate\nruns/b 1.csv,NA,007,25600.5\nruns/a.csv,Außenring,8,\n"


@pytest.mark.parametrize(
    "content",
    [
        MANIFEST,
        "\ufeff" + MANIFEST.replace("\n", "\r\n"),
        MANIFEST.replace(",", ";").replace("25600.5", "25600,5"),
        MANIFEST.replace(",", "\t").replace("25600.5", "25.6005 kHz"),
        MANIFEST.replace(",", " , ").replace("/", "\\"),
        MANIFEST.replace("path,label,group,rate", '"File Name",Label,GROUP,Sample rate (Hz)'),
        "Files of pump 3\n\n" + MANIFEST.replace("\n", ",\n\n") + ",,,\n",
    ],
    ids=range(7),
)
def test_manifests_as_people_save_them(tmp_path, content):
    (tmp_path / "list.CSV").write_bytes(content.encode())
    sources = find_sources([tmp_path / "list.CSV"])
    assert [(s.path, s.label, s.groups, s.rate) for s in sources] == [
        (tmp_path / "runs/b 1.csv", "NA", {"group": "007"}, 25600.5),
        (tmp_path / "runs/a.csv", "Außenring", {"group": "8"}, None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MANIFEST.replace("25600.5", '"25,600"').encode(), "line 2.*ambiguous"),
        (MANIFEST.replace("25600.5", "25600,5").encode(), "line 2.*no heading"),
        (MANIFEST.replace("runs/a.csv", "").encode(), "line 3.*path is empty"),
        (MANIFEST.replace("a.csv", "b 1.csv").encode(), "both 'NA' and 'Außenring'"),
        (MANIFEST.encode("latin-1"), "UTF-8"),
        (b"path,label\n", "no recordings"),
    ],
    ids=range(6),
)
def test_bad_manifests(tmp_path, content, message):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        find_sources([tmp_path / "list.csv"])


def test_a_manifest_may_list_folders_and_bare_names(tmp_path):
    touch(tmp_path, "ok/1.csv", "ok/2.csv", "2004.02.12")
    (tmp_path / "list.csv").write_text("label,path\ngood,ok\nbad,2004.02.12\n")
    expected = [("ok/1.csv", "good"), ("ok/2.csv", "good"), ("2004.02.12", "bad")]
    assert found(tmp_path, tmp_path / "list.csv") == expected


@pytest.mark.parametrize("order", [1, -1])
def test_a_folder_and_its_manifest_are_merged_in_either_order(tmp_path, order):
    touch(tmp_path, "data/ok/1.csv", "data/ok/2.csv")
    (tmp_path / "a.csv").write_text("path,label,machine,rate\ndata/ok/1.csv,ok,Pump 1,100\n")
    (tmp_path / "b.csv").write_text("path,machine,load\ndata/ok/1.csv,pump_1,3\n")
    first, second = find_sources([tmp_path / name for name in ("data", "a.csv", "b.csv")][::order])
    assert (first.label, first.rate, first.folder) == ("ok", 100, str(tmp_path / "data"))
    assert first.groups == {"machine": "Pump 1" if order > 0 else "pump_1", "load": "3"}
    assert (first.has_folder_label, second.has_folder_label, second.groups) == (False, True, {})


@pytest.mark.parametrize(
    ("row", "message"),
    [("worn,A,100", "one label"), ("ok,B,100", "'A' and 'B'.*one unit"), ("ok,A,200", "one rate")],
)
def test_inputs_that_contradict_each_other_are_refused(tmp_path, row, message):
    touch(tmp_path, "data/ok/1.csv")
    (tmp_path / "a.csv").write_text("path,unit,rate\ndata/ok/1.csv,A,100\n")
    (tmp_path / "b.csv").write_text(f"path,label,unit,rate\ndata/ok/1.csv,{row}\n")
    with pytest.raises(ValueError, match=message):
        find_sources([tmp_path / name for name in ("data", "a.csv", "b.csv")])


@pytest.mark.parametrize("order", [1, -1])
def test_a_narrower_row_beats_a_folders_row(tmp_path, order):
    touch(tmp_path, "runs/1.csv", "runs/2.csv", "runs/late/3.csv")
    rows = ["runs,ok,A,100", "runs/2.csv,worn,,200", "runs/late,,B,"][::order]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,unit,rate", *rows]))
    sources = find_sources(tmp_path / "list.csv")
    stated = {
        source.path.name: (source.label, source.groups["unit"], source.rate) for source in sources
    }
    assert stated == {
        "1.csv": ("ok", "A", 100),
        "2.csv": ("worn", "A", 200),
        "3.csv": ("ok", "B", 100),
    }


@pytest.mark.parametrize("title", ["Sampling rate (kHz)", "rate_kHz", "fs [KHZ]"])
@pytest.mark.parametrize("cell", ["25.6", "25,6", "25,600", "25.6 kHz", "25600 Hz"])
def test_a_rate_column_in_kilohertz(tmp_path, title, cell):
    (tmp_path / "list.csv").write_text(f"path;{title}\na.csv;{cell}\n")
    [source] = find_sources(tmp_path / "list.csv")
    assert (source.rate, source.groups) == (25_600, {})


def test_a_recording_that_mentions_a_path_is_no_manifest(tmp_path):
    (tmp_path / "a.csv").write_text("Path,C:\\data\\a.csv\nx,y\n" + "0.5,0.25\n-0.5,0.1\n" * 9)
    assert found(tmp_path) == [("a.csv", None)]


def test_femto_temperatures_are_left_out_only_beside_its_vibration(tmp_path, caplog):
    for name in ("run/acc_00001.csv", "run/temp_00001.csv", "oven/temp_00002.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("1\n2\n")
    names = [source.path.name for source in find_sources(tmp_path)]
    assert names == ["temp_00002.csv", "acc_00001.csv"]
    assert "run/temp_00001.csv" in caplog.text
