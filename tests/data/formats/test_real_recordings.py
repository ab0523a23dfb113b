import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat, wavfile

from tests.data.files import opened
from torchentropy.data import find_sources, read


@pytest.mark.parametrize(
    ("name", "shape", "rate"),
    [
        ("cwru/97.mat", (2, 243_938), 48_000),
        ("cwru/98.mat", (2, 483_903), 48_000),
        ("cwru/105.mat", (3, 121_265), 12_000),
        ("cwru-quirks/174.mat", (2, 63_788), 48_000),
        ("cwru-quirks/3001.mat", (1, 120_801), 12_000),
        ("mfpt/InnerRaceFault_vload_1.mat", (1, 146_484), 48_828),
        ("mfpt/OuterRaceFault_vload_1.mat", (1, 146_484), 48_828),
        ("ims/2004.02.12.10.32.39", (4, 20_480), None),
        ("ims/2004.02.19.06.22.39", (4, 20_480), None),
        ("formats/cooling tower pump.tdms", (3, 10_000), 5000),
        ("formats/big_endian.tdms", (2, 3500), 1000),
        ("formats/Sample_UFF58_ascii.uff", (1, 79_292), 65_536),
        ("formats/Sample_UFF58b_bin.uff", (1, 79_292), 65_536),
        ("formats/short.lvm", (2, 10), 25_600),
        ("formats/multi_time_column.lvm", (2, 3), 51_200),
        ("formats/long_single_header_multi_ch.lvm", (3, 16_384), 1024),
        ("formats/vibedata.csv", (2, 4096), 2048),
        ("formats/desk_trial.txt", (2, 4096), 2048),
        ("formats/PC_fan.csv", (3, 34_493), None),
        ("formats/20221026_141413.mat", (2, 122_881), 2048),
        ("formats/24bit-16kHz-bext-mono.wav", (1, 219_429), 16_000),
    ],
)
def test_shape_and_rate(real_data, name, shape, rate):
    recording = read(real_data / name)
    assert (recording.samples.shape, recording.rate) == (shape, rate)
    assert np.isfinite(recording.samples).all()


def test_a_spectrum_is_refused(real_data):
    with pytest.raises(ValueError, match=r"spectrum.*not a time signal"):
        read(real_data / "formats/sample_dataset58_psd.uff")


def test_every_cwru_file_gives_its_variables(real_data):
    sources = find_sources([f"cwru:{real_data / 'cwru'}"])
    assert len(sources) == len(list((real_data / "cwru").glob("*.mat")))
    assert len({source.label for source in sources}) == 10
    for source in sources:
        recording, number = read(source.path, ["FE", "DE"]), int(source.path.stem)
        variables = loadmat(source.path)
        assert np.array_equal(recording.samples[0], variables[f"X{number:03d}_FE_time"][:, 0])
        assert recording.rate == source.rate == (48_000 if source.label == "normal" else 12_000)
        if f"X{number:03d}RPM" in variables:
            assert abs(variables[f"X{number:03d}RPM"].item() - int(source.groups["speed"])) < 11


def test_femto_gives_its_two_accelerometers(real_data):
    sources = find_sources([real_data / "femto"])
    assert len(sources) == 233
    for source in sources:
        recording = read(source.path)
        separator = ";" if source.label == "Bearing1_4" else ","
        assert recording.rate == 25_600
        assert np.array_equal(recording.samples, np.loadtxt(source.path, delimiter=separator).T[4:])


def test_phm_reads_alike_zipped_and_unzipped(real_data, tmp_path):
    sources = find_sources([f"phm2009:{real_data / 'phm2009'}"])
    assert (len(sources), len({source.label for source in sources})) == (24, 8)
    with zipfile.ZipFile(sources[0].path) as archive:
        text = archive.extract(archive.namelist()[0], tmp_path)
    expected = np.loadtxt(text).T
    assert np.array_equal(read(text).samples, expected[:2])
    assert np.array_equal(read(text, [0, 1, 2]).samples, expected)
    recording = read(sources[0].path, sources[0].channels)
    assert np.array_equal(recording.samples, expected[:2])
    assert recording.rate == pytest.approx(66_666.67)


def test_values_match_other_readers(real_data):
    formats = real_data / "formats"
    table = pd.read_csv(formats / "PC_fan.csv", float_precision="round_trip")
    assert np.array_equal(read(formats / "PC_fan.csv").samples, table[["X", "Y", "Z"]].T)
    assert read(formats / "short.lvm").samples[:, 0].tolist() == [0.914018, 1.204792]
    text, binary = (read(formats / f"Sample_UFF58{kind}.uff") for kind in ("_ascii", "b_bin"))
    np.testing.assert_allclose(text.samples, binary.samples, rtol=1e-5, atol=1e-8)
    with pytest.warns(wavfile.WavFileWarning):
        _, counts = wavfile.read(formats / "24bit-16kHz-bext-mono.wav")
    assert np.array_equal(read(formats / "24bit-16kHz-bext-mono.wav").samples[0], counts / 2**31)


def test_a_true_cwru_record_keeps_its_rate(real_data):
    for path in real_data.glob("cwru*/*.mat"):
        assert read(path, rate=5).rate == read(path).rate


def test_only_true_pauses_are_breaks(real_data):
    assert not any(opened(path).breaks for path in real_data.glob("femto/*/*.csv"))
    # Its stamps step by 0 to 6 ms, but for two pauses of 40 s.
    stamps = pd.read_csv(real_data / "formats/PC_fan.csv")["DATETIME"]
    pauses = stamps.index[stamps.diff() > 1000].tolist()
    assert opened(real_data / "formats/PC_fan.csv").breaks == pauses
    assert len(pauses) == 2
