"""An odd file fails alone, and an archive with no common header is refused whole."""

import io
import os
import re
import sys
import zipfile

import numpy as np
import pytest
import soundfile
from scipy import signal

import torchentropy as te
from tests.archive.archives import WINDOW, contents, noise, run, save
from tests.data.files import TABLE_FORMATS, write_table, write_uff_function
from torchentropy.cli import main
from torchentropy.common.option_names import option
from torchentropy.data.columns.units import unit_of
from torchentropy.data.pipeline import survey
from torchentropy.data.pipeline.schema import MismatchError
from torchentropy.diagnosis.inputs import InputNote


def archive_of(folder, files, odd, rate=8000, channels=2, label=lambda index: "ab"[index % 2]):
    for index in range(files):
        shape, hertz = (channels, rate) if index in odd else (2, 8000)
        save(folder / label(index) / f"{index}.wav", noise(index, shape, WINDOW), hertz)
    return folder


def save_columns(path, header, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.transpose(columns), "%.9g", ",", header=header, comments="")
    return path


@pytest.mark.parametrize("odd", [0, 17, 59])
@pytest.mark.parametrize(
    ("header", "cause"),
    [({"rate": 1000}, "1000 Hz.*8000 Hz"), ({"channels": 1}, "ch0.*ch0, ch1")],
)
def test_an_odd_file_fails_by_name_wherever_it_is(tmp_path, capsys, odd, header, cause):
    archive = archive_of(tmp_path / "in", 60, {odd}, **header)
    assert main(["extract", str(archive), "--out", str(tmp_path / "out"), "--window", "256"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert f"/{odd}.wav" in line
    assert re.search(cause, line)
    assert "--resample" not in line
    table = te.read_store(tmp_path / "out")
    assert (len(table.recordings), table.rate, table.channels) == (59, 8000, ("ch0", "ch1"))


@pytest.mark.parametrize("first_look", [0, 10])
@pytest.mark.parametrize(("odd", "is_refused"), [(10, False), (11, True), (50, True)])
def test_nine_in_ten_must_agree(tmp_path, monkeypatch, odd, is_refused, first_look):
    # With no first look, the refusal comes late, and takes back what was written.
    monkeypatch.setattr(
        survey, "_spread", lambda sources, count: [*range(len(sources))][: count * first_look]
    )
    archive = archive_of(tmp_path / "in", 100, range(100 - odd, 100), rate=16_000)
    if is_refused:
        with pytest.raises(MismatchError, match=option("resample", 8000)):
            run(archive, tmp_path / "out")
        assert not (tmp_path / "out").exists()
    else:
        assert len(run(archive, tmp_path / "out").failures) == odd


def test_a_whole_label_that_differs_is_refused(tmp_path):
    def label(index):
        return "rare" if index in (30, 31) else "usual"

    archive = archive_of(tmp_path / "in", 60, {30, 31}, rate=16_000, label=label)
    (archive / "rare" / "0.wav").write_bytes(b"junk")
    with pytest.raises(MismatchError, match=f"'rare'.*{option('resample', 8000)}"):
        run(archive, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    (archive / "rare").rename(tmp_path / "rare")
    run(archive, tmp_path / "out")
    before = contents(tmp_path / "out")
    (tmp_path / "rare").rename(archive / "rare")
    with pytest.raises(MismatchError, match="'rare'"):
        run(archive, tmp_path / "out")
    assert contents(tmp_path / "out") == before
    save(archive / "rare" / "99.wav", noise(99, 2, WINDOW), 8000)
    assert len(run(archive, tmp_path / "out").failures) == 3


def test_files_that_differ_from_the_store_fail_however_many(tmp_path):
    run(save(tmp_path / "a.wav", noise(0, WINDOW), 8000), tmp_path / "out")
    later = [save(tmp_path / f"{n}.wav", noise(n, WINDOW), 16_000) for n in range(1, 5)]
    failures = run(later, tmp_path / "out").failures
    assert list(failures) == [str(path) for path in later]
    assert all(re.search("8000 Hz.*store", cause) for cause in failures.values())


def test_named_channels_are_matched_by_name_within_a_run_and_between_runs(tmp_path):
    x = noise(0, 2, 2 * WINDOW)
    save(tmp_path / "in" / "0.npy", x)
    save_columns(tmp_path / "in" / "1.csv", "DE,FE", x)
    save_columns(tmp_path / "in" / "2.csv", "fe,de", x[::-1])
    run(tmp_path / "in", tmp_path / "out")
    assert not run(save_columns(tmp_path / "3.csv", "FE,DE", x[::-1]), tmp_path / "out").failures
    first, *others = te.read_store(tmp_path / "out").values.reshape(4, -1)
    np.testing.assert_array_equal(others, [first] * 3)


@pytest.mark.parametrize("channels", [None, 0])
def test_channels_in_different_units_are_never_matched_by_position(tmp_path, channels):
    for index, header in enumerate(["Acc (g)", "acc [G]", "X", "Vel (mm/s)", "DE_g"]):
        save_columns(tmp_path / f"{index}.csv", header, noise(index, 1, WINDOW))
    with pytest.raises(MismatchError, match="units"):
        te.compute_features(tmp_path, window=WINDOW, channels=channels)
    (tmp_path / "2.csv").unlink()
    [(name, cause)] = te.compute_features(
        tmp_path, window=WINDOW, channels=channels
    ).failures.items()
    assert name == str(tmp_path / "3.csv")
    assert re.search(r"Vel \(mm/s\).*Acc \(g\)", cause)


@pytest.mark.parametrize("headers", [("Acc (g)", "Vel (mm/s)"), ("DE\ng", "DE\nmm/s")])
def test_a_model_refuses_other_units(tmp_path, headers):
    for index in range(4):
        save_columns(
            tmp_path / "in" / "ab"[index % 2] / f"{index}.csv", headers[0], noise(index, 1, 4096)
        )
    model = te.train(tmp_path / "in", preset="mhde")
    new = save_columns(tmp_path / "new.csv", headers[1], noise(9, 1, 4096))
    for channels in (None, [0]):
        assert "mm/s" in te.diagnose(model, new, channels=channels)[0].error


@pytest.mark.parametrize(
    ("unit", "names"),
    [
        ("m/s2", ["a (m/s²)", "a [m/s^2]", "a (m/s/s)", "a (m s-2)", "a_m/s2", "a (m/sec^2)"]),
        ("in/s", ["v (ips)", "v (in/s)", "v (inch/s pk)"]),
        ("um", ["d (µm)", "d [um]"]),
        ("", ["Acc (DE)", "motor V", "X105_DE_time", "Acc (1)", "bearing"]),
    ],
)
def test_spellings_of_a_unit(unit, names):
    assert [unit_of(name) for name in names] == [unit] * len(names)


def two_recorders(folder, files=4):
    """Two classes of the same noise, one recorded at 48 kHz and one at 12 kHz."""
    for index in range(2 * files):
        x, factor = noise(index, 48_000 * 2), 4 if index < files else 1
        x = signal.resample_poly(x, 1, factor)
        save(folder / f"by {factor}" / f"{index}.wav", x.astype(np.float32), 48_000 // factor)
    return folder


@pytest.mark.parametrize("rate", [12_000, 48_000])
def test_the_edges_of_filters_do_not_tell_classes_apart(tmp_path, rate):
    archive = two_recorders(tmp_path)
    leaky = te.evaluate(archive, resample=rate, band=0)
    assert leaky.baseline.window_accuracy > 0.95
    assert InputNote.NO_COMMON_BAND in [note.kind for note in leaky.notes]
    honest = te.evaluate(archive, resample=rate)
    assert max(honest.window_accuracy, honest.baseline.window_accuracy) < 0.7


def test_a_store_and_a_model_keep_their_band(tmp_path):
    archive, store = two_recorders(tmp_path / "in", files=2), tmp_path / "out"
    te.extract(archive, store, resample=48_000)
    expected = te.read_store(store).values[:46]
    alone = save(tmp_path / "copy.wav", te.read(archive / "by 1" / "2.wav").samples, 48_000)
    te.extract(alone, store, resample=48_000)
    np.testing.assert_array_equal(te.read_store(store).values[-46:], expected)
    te.train(store).save(tmp_path / "model")
    assert te.Model.load(tmp_path / "model").settings.band == 4500
    stored = {
        verdict.source: verdict.distance for verdict in te.diagnose(tmp_path / "model", store)
    }
    for verdict in te.diagnose(tmp_path / "model", archive):
        assert verdict.distance == pytest.approx(stored[verdict.source])


def test_a_store_that_took_a_second_rate_later_is_not_trained_on(tmp_path):
    archive, store = two_recorders(tmp_path / "in", files=2), tmp_path / "out"
    (archive / "by 1").rename(tmp_path / "later")
    te.extract(archive, store, resample=12_000)
    (tmp_path / "later").rename(archive / "by 1")
    te.extract(archive, store, resample=12_000)
    with pytest.raises(ValueError, match=option("band", 4500)):
        te.train(store)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("suffix", [*TABLE_FORMATS, "wav", "flac", "npy", "uff"])
def test_a_name_need_not_be_utf_8(tmp_path, suffix):
    path, samples = tmp_path / f"plain.{suffix}", noise(0, 8 * WINDOW) / 8
    if suffix in TABLE_FORMATS:
        write_table(path, {"x": samples})
    elif suffix == "uff":
        write_uff_function(path, samples)
    elif suffix == "npy":
        save(path, samples)
    else:
        soundfile.write(path, samples, 8000)
    run(path, tmp_path / "plain")
    latin = os.fsdecode("usé".encode("latin-1"))
    summary = run(path.rename(tmp_path / f"{latin}.{suffix}"), tmp_path / latin)
    assert summary.failures == {}
    np.testing.assert_array_equal(
        te.read_store(tmp_path / latin).values, te.read_store(tmp_path / "plain").values
    )


def test_an_npz_that_overstates_its_array_is_truncated(tmp_path):
    header, path = io.BytesIO(), tmp_path / "huge.npz"
    stated = {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(header, stated)
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("x.npy", header.getvalue() + bytes(80))
    [cause] = run(path, tmp_path / "store").failures.values()
    assert re.search(f"truncated.* 80 .* {8 * 10**15} ", cause)
    assert path.name not in cause


def test_a_file_too_large_for_memory_is_said_to_be(tmp_path, monkeypatch):
    np.savez(tmp_path / "large.npz", x=noise(0, WINDOW))
    monkeypatch.setattr(np.lib.format, "read_array", lambda *_, **__: np.empty(1 << 58))
    [cause] = run(tmp_path / "large.npz", tmp_path / "store").failures.values()
    assert "memory" in cause
