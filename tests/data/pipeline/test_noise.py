import numpy as np
import pytest
import torch
from scipy import stats

import torchentropy as te
from tests.diagnosis.rig import save
from torchentropy.archive.variants import Variant
from torchentropy.data.pipeline import batches
from torchentropy.diagnosis.inputs import Loading, load_tables

WINDOW = 256


class Samples(te.Extractor):
    """Gives the windows themselves, as the recipes see them."""

    def __init__(self):
        super().__init__([(te.Whole(), te.Diversity())])

    def forward(self, windows):
        return torch.as_tensor(windows).flatten(1).clone()

    def feature_names(self, channels):
        return [str(number) for number in range(len(channels) * WINDOW)]


def noises(inputs, levels=(0,), seed=0, **options):
    """By file name: the clean windows, and the noise that each level added to them."""
    variants = [Variant(Samples(), snr) for snr in (None, *levels)]
    loading = Loading.pick({"window": WINDOW, **options})
    clean, *noisy = load_tables(inputs, "mhde", loading, variants, seed).variants
    values = np.stack([clean.values, *(table.values - clean.values for table in noisy)])
    values = values.reshape(len(variants), len(clean.values), -1, WINDOW)
    rows = clean.rows.groupby("source").indices
    return {name.rpartition("/")[2]: values[:, own] for name, own in rows.items()}


def recordings(folder, count=3):
    rng = np.random.default_rng(0)
    signals = rng.uniform(-1, 1, (count, 2, 40 * WINDOW)) * [[1], [50]] + [[20], [0]]
    return [save(folder / f"{number}.wav", x) for number, x in enumerate(signals)]


def test_it_is_white_and_gaussian_at_the_stated_ratio_in_each_channel(tmp_path):
    levels = (-6, 0, 10)
    clean, *added = np.concatenate([*noises(recordings(tmp_path), levels).values()], axis=1)
    for snr, noise in zip(levels, added, strict=True):
        ratios = 10 * np.log10(clean.var(axis=-1).mean(axis=0) / (noise**2).mean(axis=(0, 2)))
        np.testing.assert_allclose(ratios, snr, atol=0.15)
    unit = added[1] / clean.std(axis=-1, keepdims=True)
    assert stats.kstest(unit.ravel(), "norm").pvalue > 0.01
    for a, b in [(unit[..., 1:], unit[..., :-1]), (unit[:, 0], unit[:, 1]), np.split(unit, 3)[:2]]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.03


def test_only_the_seed_changes_it(tmp_path, monkeypatch):
    files = recordings(tmp_path)
    expected = noises(files, hop=100)
    others = [noises(files[::-1], hop=100, readers=1), noises(files[1:2], (0, 5), hop=100)]
    others.append(noises(recordings(tmp_path / "moved"), hop=100))
    monkeypatch.setattr(batches, "SLOT_WINDOWS", 7)
    monkeypatch.setattr("torchentropy.archive.variants.SLOT_BYTES", 5000)
    for other in [*others, noises(files, hop=100)]:
        for name, values in other.items():
            np.testing.assert_array_equal(values[:2], expected[name])
    assert not np.allclose(noises(files, hop=100, seed=1)["0.wav"][1], expected["0.wav"][1])


@pytest.mark.parametrize("hop", [WINDOW, WINDOW // 2])
def test_windows_that_overlap_or_repeat_share_none(tmp_path, hop):
    period = np.random.default_rng(0).standard_normal(WINDOW // 2)
    noise = noises(save(tmp_path / "a.wav", np.tile(period, 40)), hop=hop)["a.wav"][1]
    alike = np.corrcoef(noise.reshape(-1, WINDOW // 2))
    assert np.abs(alike - np.eye(len(alike))).max() < 0.45
