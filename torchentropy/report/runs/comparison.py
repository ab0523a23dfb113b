"""A comparison in TensorBoard: a curve for each recipe, and a row of HParams for each row."""

from pathlib import Path

import numpy as np

from torchentropy.diagnosis.evaluation.settings import Setting, differing
from torchentropy.diagnosis.evaluation.tables import by_recipe, cleanness, noise_levels
from torchentropy.diagnosis.evaluation.trials import Trial, Trials
from torchentropy.diagnosis.examples import recipe_name
from torchentropy.report.plots.comparison import level_places
from torchentropy.report.runs.results import data_words, metrics_of
from torchentropy.report.tensorboard import BoardRun

# A step is a whole number, so finer levels are counted in parts of a dB.
_STEPS_A_DECIBEL = {1: "dB", 10: "0.1 dB", 100: "0.01 dB", 1000: "0.001 dB"}


def log_comparison(logdir: Path, trials: Trials) -> None:
    """Add the runs of a comparison's rows and, if there are several noise levels, of its curves."""
    columns = _setting_columns(trials.rows)
    shared = {"split": trials.rows[0].split, "data": data_words(trials.table)}
    for number, row in enumerate(trials.rows):
        own = {"preset": row.preset, "head": row.head, "noise": _noise_text(row.test_snr)}
        if any(other.snr != other.test_snr for other in trials.rows):
            own["training noise"] = _noise_text(row.snr)
        settings = {name: values[number] for name, values in columns.items()}
        p_value = row.gap.p_value if row.gap else None
        metrics = {"spread": row.fold_std, "p against the best": p_value}
        with BoardRun(logdir, f"{row.recipe} result") as run:
            run.add_result(settings | own | shared, metrics_of(row) | metrics)
    if len(noise_levels(trials)) > 1:
        _log_curves(logdir, trials)


def _log_curves(logdir: Path, trials: Trials) -> None:
    places = level_places(noise_levels(trials))
    noisy = np.array([snr for snr in places if snr is not None])
    exact = (per for per in _STEPS_A_DECIBEL if np.allclose(noisy * per, np.round(noisy * per)))
    per = next(exact, max(_STEPS_A_DECIBEL))
    steps = {snr: round(place * per) for snr, place in places.items()}
    axis = f"step is SNR in {_STEPS_A_DECIBEL[per]}"
    if None in steps:
        axis += f", and {steps[None]} is no noise"
    for names, rows in by_recipe(trials.rows).items():
        with BoardRun(logdir, f"{recipe_name(*names)} curve") as run:
            for row in sorted(rows, key=lambda row: cleanness(row.test_snr)):
                step = steps[row.test_snr]
                run.writer.add_scalar(f"against noise/accuracy ({axis})", row.window_accuracy, step)
                run.writer.add_scalar(f"against noise/spread ({axis})", row.fold_std, step)


def _setting_columns(rows: list[Trial]) -> dict[str, list[Setting]]:
    """Return each differing setting's values. A column has one type: numbers, or else text."""
    columns: dict[str, list[Setting]] = {}
    for name, title in differing([row.settings for row in rows]).items():
        values = [row.settings.get(name) for row in rows]
        if not all(type(value) in (int, float, type(None)) for value in values):
            values = [None if value is None else str(value) for value in values]
        is_taken = title in ("preset", "head", "noise", "split", "data")
        columns[name if is_taken else title] = values
    return columns


def _noise_text(snr: float | None) -> str:
    return "none" if snr is None else f"{snr:g} dB"
