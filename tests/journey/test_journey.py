"""Every option works with every command, and what one step writes, the next one opens."""

import inspect
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import torchentropy as te
from tests.journey.drawing import VALUES, draw, list_goals, meets
from tests.journey.options import (
    BARE,
    CLUSTER,
    COMMANDS,
    FROM_STORE,
    PARSERS,
    SAMPLES,
    causes_due,
    in_python,
    is_refused,
    options_of,
)
from tests.journey.outputs import OPENERS, open_outputs, open_store
from torchentropy import cli
from torchentropy.cli import exit_codes
from torchentropy.common.option_names import naming_flags
from torchentropy.data.simulate import simulate_bearing
from torchentropy.lightning import RecordingsDataModule

pytestmark = pytest.mark.slow

JOURNEYS, REFUSED = draw(seed=0)
RATE = 12_000
STATES = ("normal", "inner", "outer")
RECORDINGS = ["archive", "manifest.csv"]
DELETED, ADDED = Path("archive/inner/3.npz"), Path("archive/outer/3.npz")
REMEMBERED = ("--dates", "--rate", "--channels", "--resample", "--window")
FUNCTIONS = {
    "extract": te.extract,
    "train": te.train,
    "evaluate": te.evaluate,
    "compare": te.compare,
    "diagnose": te.diagnose,
    "monitor": te.monitor,
    "bearing": te.analyse_bearing,
}


class Journey:
    """One set of options, taken through the commands in the current folder."""

    def __init__(self, options, capsys):
        self.options, self.capsys = options, capsys
        self.rng = np.random.default_rng(0)
        for state in STATES:
            for number in range(3):
                self.record(f"archive/{state}/{number}.npz", state)
        self.record(DELETED, "inner")
        self.write_manifest()
        self.record("today.npz", "outer")
        for day in range(13, 18):
            self.record(f"pump/{day}.06.2025.npz", "normal")
            self.record(f"healthy/{day}.05.2025.npz", "normal")
        recipe = te.Extractor([(te.Multiscale(3), te.Dispersion())]).to_config()
        Path("recipe.json").write_text(json.dumps(recipe))

    def record(self, path, state):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        channels = {
            name: simulate_bearing(state, 1, severity=3, seed=self.rng).samples[0]
            for name in ("DE", "FE")
        }
        if "--tacho" in self.options:
            pulses = np.arange(RATE) / RATE * 1772 / 60 * int(self.options.get("--pulses", 1))
            channels["tach"] = 5.0 * (pulses % 1 < 0.1)
        np.savez(path, **channels, **({} if BARE in self.options else {"fs": RATE}))

    def write_manifest(self):
        paths = sorted(Path("archive").glob("*/*.npz"))
        rows = pd.DataFrame({"path": paths, "load": [int(path.stem) % 3 for path in paths]})
        rows["health"] = ["sound" if path.parent.name == "normal" else "worn" for path in paths]
        rows.to_csv("manifest.csv", index=False)
        stated = {} if BARE in self.options else {"rpm": 1772, "geometry": "9 7.94 39.04"}
        pd.DataFrame([{"path": "today.npz"} | stated]).to_csv("today.csv", index=False)

    def arguments(self, command, without=()):
        """The drawn options that the command takes. Each command has its own outputs."""
        words = []
        for flag, action in options_of(command).items():
            if flag in self.options and flag not in without:
                value = self.options[flag]
                if action.dest in OPENERS:
                    value = f"{command}-{value}"
                words += [flag] if value is True else [flag, value]
        return words

    def required(self, command):
        """What a command cannot do without."""
        return {
            "extract": [*RECORDINGS, "--out", "new"],
            "train": [*self.examples, "--out", "new"],
            "diagnose": ["fit.model", "today.npz"],
            "monitor": ["pump", "--out", "new"],
            "bearing": ["today.csv"],
        }.get(command, self.examples)

    def keywords(self, command, without=()):
        """The same options as keyword arguments, but for those that only show the result."""
        keywords = {}
        for flag, action in options_of(command).items():
            if flag in self.options and flag not in without:
                words = [flag] if action.nargs == 0 else [flag, self.options[flag]]
                args = PARSERS[command].parse_args([*self.required(command), *words])
                keywords[action.dest] = vars(args)[action.dest]
        if "baseline" in keywords and keywords["baseline"][0].isdecimal():
            keywords["baseline"] = int(keywords["baseline"][0])
        of_output = {"json", "per_machine", "figure_kind", *OPENERS}
        return {name: keywords[name] for name in keywords.keys() - of_output}

    def run(self, command, *given, without=(), code=0):
        """Run a command, open what it wrote, and return what it printed."""
        words = [command, *given, *self.arguments(command, without)]
        actual = cli.main(words)
        printed, errors = self.capsys.readouterr()
        assert actual == code, f"{' '.join(words)}\n{errors}"
        open_outputs(command, cli.build_parser().parse_args(words))
        return printed

    def call(self, command, *given, without=()):
        """Call the command's function. Its notes name flags, so that they equal the command's."""
        with naming_flags():
            return FUNCTIONS[command](*given, **self.keywords(command, without))

    def assert_prints(self, printed, results):
        """The command printed these results of Python's, but for the time that they took."""
        if "--json" in self.options:
            wanted = [json.loads(json.dumps(result.to_dict())) for result in results]
            lines = map(json.loads, printed.splitlines())
            assert [*map(untimed, lines)] == [*map(untimed, wanted)]
        else:
            assert printed.strip() == "\n".join(map(str, results)).strip()

    @property
    def examples(self):
        return ["store"] if FROM_STORE in self.options else RECORDINGS

    def extract(self):
        count = 7 if "--where" in self.options else 10
        assert f"{count} extracted, 0 unchanged" in self.run(
            "extract", *RECORDINGS, "--out", "store"
        )
        assert len(self.call("extract", RECORDINGS, "twin").extracted) == count
        DELETED.unlink()
        self.record(ADDED, "outer")
        self.write_manifest()
        # Each resumes the other's store.
        printed = self.run("extract", *RECORDINGS, "--out", "twin")
        assert f"1 extracted, {count - 1} unchanged" in printed
        assert len(self.call("extract", RECORDINGS, "store").extracted) == 1

        table, twin = open_store("store"), open_store("twin")
        pd.testing.assert_frame_equal(table.to_pandas(), twin.to_pandas())
        assert table.withdrawn == twin.withdrawn == {str(DELETED.resolve())}
        for name, value in self.keywords("extract").items():
            assert getattr(table.settings, name, value) == value
        wanted = {"DE": ("DE",), None: ("DE", "FE")}.get(self.options.get("--channels"))
        assert table.channels == (wanted or ("FE", "DE"))
        assert table.rate == float(self.options.get("--resample", RATE))

    def inspect(self):
        self.run("inspect", "store", code=0 if self.arguments("inspect") else exit_codes.REFUSED)

    def class_windows(self, with_withdrawn):
        table = te.read_store("store")
        rows = table.to_pandas()
        if not with_withdrawn:
            rows = rows[~rows["source"].isin(table.withdrawn)]
        return Counter(rows[self.options.get("--label-by", "label")])

    @property
    def learnt_windows(self):
        return self.class_windows({FROM_STORE, "--include-withdrawn"} <= self.options.keys())

    def train_and_diagnose(self):
        self.run("train", *self.examples, "--out", "fit.model")
        model = self.call("train", self.examples)
        assert model.windows == te.Model.load("fit.model").windows == self.learnt_windows
        printed = self.run("diagnose", "fit.model", "today.npz")
        [verdict] = self.call("diagnose", model, ["today.npz"])
        self.assert_prints(printed, [verdict])
        assert verdict.label == ("worn" if "--label-by" in self.options else "outer")

    def evaluate(self):
        printed = self.run("evaluate", *self.examples)
        evaluation = self.call("evaluate", self.examples)
        self.assert_prints(printed, [evaluation])
        assert evaluation.classes == sorted(self.learnt_windows)
        if "--test-snr" in self.options:  # Noise that a model never saw may well defeat it.
            assert evaluation.test_snr == float(self.options["--test-snr"])
            evaluation = self.call("evaluate", self.examples, without=["--test-snr"])
        assert evaluation.window_accuracy > 0.7

    def compare(self):
        printed = self.run("compare", *self.examples)
        comparison = self.call("compare", self.examples)
        assert comparison.windows == self.learnt_windows.total()
        assert len(comparison.rows) == 2 ** len(self.options.keys() & {"--presets", "--heads"})
        if "--json" in self.options:
            self.assert_prints(printed, comparison.rows)
        else:
            assert all(f"{100 * row.window_accuracy:.1f}" in printed for row in comparison.rows)

    def monitor(self):
        renewal = ("--renew", "--since", "--accept")
        self.run("monitor", "pump", "--out", "history", without=renewal)
        self.call("monitor", ["pump"], "twin-history", without=renewal)
        for day in (18, 19):
            self.record(f"pump/{day}.06.2025.npz", "outer")
        is_judged = "--baseline" in self.options and "--renew" not in self.options
        fleet = self.call("monitor", ["pump"], "twin-history", without=["--baseline"])
        [pump] = fleet.machines
        given = {*self.options}
        names_part = {"--rpm", "--tacho"} & given and {"--geometry", "--orders"} & given
        if is_judged:
            assert pump.state == "alarm"
        elif "--renew" not in self.options:
            # A race that is named twice in a row raises a machine during its baseline too.
            assert pump.state == ("watch" if names_part else "baseline")
        assert not fleet.failures
        if is_judged and names_part:
            assert pump.bearing.verdict == "outer"
        # The command leaves out what the manual says is "as before".
        printed = self.run(
            "monitor",
            *("pump", "--out", "history"),
            without=("--baseline", *REMEMBERED),
            code=3 if pump.state == "alarm" else 0,
        )
        if "--per-machine" in self.options:
            row, wanted = json.loads(printed), pump.to_dict()
            assert row | {"age_seconds": None} == wanted | {"age_seconds": None}
        elif "--json" in self.options:
            self.assert_prints(printed, fleet.readings)
        else:
            assert pump.summary in printed

    def bearing(self):
        printed = self.run("bearing", "today.csv")
        [verdict] = self.call("bearing", ["today.csv"])
        self.assert_prints(printed, [verdict])
        assert verdict.verdict == "outer"

    def data_module(self):
        keywords = self.keywords("train")
        taken = keywords.keys() & inspect.signature(RecordingsDataModule).parameters.keys()
        table = te.read_store("store")
        module = RecordingsDataModule(
            RECORDINGS, features=table.settings.module, **{name: keywords[name] for name in taken}
        )
        module.setup()
        assert module.classes == sorted(self.class_windows(with_withdrawn=False))
        assert module.feature_names == table.feature_names
        for loader in module.train_dataloader(), module.val_dataloader(), module.test_dataloader():
            features, targets = module.on_after_batch_transfer(next(iter(loader)), 0)
            assert features.shape == (len(targets), len(table.feature_names))
            assert torch.isfinite(features).all()

    def be_refused(self, command, causes):
        """The command and the function give a true cause, and the command writes nothing."""
        words = [command, *self.required(command), *self.arguments(command)]
        given = {
            "extract": [RECORDINGS, "new"],
            "diagnose": ["fit.model", "today.npz"],
            "monitor": ["pump", "new"],
            "bearing": ["today.csv"],
        }.get(command, [self.examples])
        files = set(Path().iterdir())
        try:
            code = cli.main(words)
        except SystemExit as stop:  # The parser's own refusal.
            code, causes_in_python = stop.code, ["not both"]
        else:
            causes_in_python = [in_python(cause) for cause in causes]
        errors = self.capsys.readouterr().err
        assert any(cause in errors for cause in causes), f"{' '.join(words)}\n{errors}"
        if code == exit_codes.SOME_FAILED:
            # A missing rate is each file's fault, so these commands go on to the next file.
            assert command in ("extract", "monitor", "bearing")
            assert "--rate" in causes
            assert "--rate" in errors
            shutil.rmtree("new", ignore_errors=True)
            return
        assert code == exit_codes.REFUSED
        assert set(Path().iterdir()) == files
        with pytest.raises(ValueError, match="|".join(causes_in_python)):
            FUNCTIONS[command](*given, **self.keywords(command, ()))


def untimed(result):
    return {name: value for name, value in result.items() if not name.endswith("seconds")}


@pytest.fixture
def journey(options, request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if options.get("--scheduler") == CLUSTER:
        options = options | {"--scheduler": request.getfixturevalue("scheduler")}
    capsys.readouterr()
    return Journey(options, capsys)


def test_every_option_has_sample_values():
    assert [flag for flag in VALUES if not VALUES[flag]] == [], "add values to SAMPLES"
    assert SAMPLES.keys() <= VALUES.keys()
    assert PARSERS.keys() - {*COMMANDS} == {"demo", "info"}


def test_every_pair_of_options_is_covered_and_nearly_all_get_through():
    goals = list_goals()
    left = [goal for goal in goals if not any(meets(options, goal) for options in JOURNEYS)]
    assert all(any(meets(options, goal) for options in REFUSED) for goal in left)
    assert len(left) < len(goals) / 100
    assert not any(map(is_refused, JOURNEYS))
    assert all(map(is_refused, REFUSED))


@pytest.mark.parametrize("options", JOURNEYS)
def test_journey(journey):
    journey.extract()
    journey.inspect()
    journey.train_and_diagnose()
    journey.evaluate()
    journey.compare()
    journey.monitor()
    journey.bearing()
    journey.data_module()


@pytest.mark.parametrize("options", REFUSED, ids=" ".join)
def test_refusal(journey):
    te.extract(RECORDINGS, "store")
    DELETED.unlink()
    journey.write_manifest()
    te.extract(RECORDINGS, "store")
    te.train("store").save("fit.model")
    for command in COMMANDS:
        if causes := causes_due(command, journey.options):
            journey.be_refused(command, causes)
