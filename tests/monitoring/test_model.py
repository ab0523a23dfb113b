"""Long random histories of two machines, beside a model that knows which is failing."""

import random
import shutil
from itertools import count

import pytest

import torchentropy as te
from tests.monitoring.plant import Logger
from torchentropy.cli import main
from torchentropy.monitoring import updating
from torchentropy.monitoring.history.logbook import Logbook
from torchentropy.monitoring.notes import MachineNote

STEPS = 40


class Model:
    """The pump's files and what is true of it. The fan is healthy throughout."""

    def __init__(self, root, seed, monkeypatch):
        self.root, self.random, self.monkeypatch = root, random.Random(seed), monkeypatch
        self.pump, self.fan = Logger(root / "0" / "pump"), Logger(root / "fan", name="{number}")
        self.pump.add(8), self.fan.add(6)
        self.rows, self.is_failing, self.is_fan_lost = 8, False, False
        self.is_baseline_due = False
        self.numbers, self.options = count(1), []
        self.due_notes = set()

    def any_file(self):
        return self.random.choice(sorted(self.pump.folder.iterdir()))

    def record(self, is_faulty):
        self.rows += 1
        self.is_failing |= is_faulty
        return self.pump.add(1, 4 * is_faulty)[0]

    def wrong_name(self):
        number = 59 - next(self.numbers)  # So that none is later than another of its kind.
        name = self.random.choice(["test{}", "2095-01-01_00{:02}", "2000-01-01_00{:02}"])
        return self.pump.folder / f"{name.format(number)}.wav"

    def arrive(self):
        self.is_failing = False
        if self.random.random() < 0.6:
            self.record(True)
            return
        # A baseline is taken on trust, so one that is due is completed before any new fault.
        for _ in range(5 if self.is_baseline_due else 1):
            self.record(False)
        self.is_baseline_due = False

    def misdate(self):
        self.record(self.random.random() < 0.5).rename(self.wrong_name())
        self.due_notes.add(MachineNote.DOUBTFUL_TIMES)

    def overwrite(self):
        target = self.any_file()
        self.record(False).replace(target)

    def delete(self):
        if len(list(self.pump.folder.iterdir())) > 3:
            self.any_file().unlink()

    def touch(self):
        self.any_file().touch()

    def rename(self):
        self.any_file().rename(self.wrong_name())

    def move(self):
        folder = self.root / str(next(self.numbers)) / "pump"
        folder.parent.mkdir()
        self.pump.folder = self.pump.folder.rename(folder)

    def copy(self):
        path = self.any_file()
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))

    def damage(self):
        machine = self.random.choice(["pump", "pump", "fan"])
        patterns = ["machine.json", "machine.spare", "store/part-*1.parquet"]
        if machine == "fan":
            patterns, self.is_fan_lost = ["machine.*"], True
        for path in self.root.glob(f"out/{machine}-*/{self.random.choice(patterns)}"):
            path.write_bytes(path.read_bytes()[:-9])

    def renew(self):
        """Repair a failing pump, well or not. A good repair is followed by a whole baseline."""
        if self.is_failing:
            self.options, self.is_failing = ["--renew", "pump"], False
            for is_faulty in self.random.choice([[True], [False] * 5]):
                self.record(is_faulty)
            self.is_baseline_due = self.is_failing
            self.due_notes.add(MachineNote.RENEWAL_CHECKED)

    def interrupt(self):
        """Stop a run after it has read or written, and compare its repeat with an unbroken twin."""
        self.random.choice([self.arrive, self.renew])()
        twin = shutil.copytree(self.root / "out", self.root / f"twin{next(self.numbers)}")
        owner, name = self.random.choice([(updating, "extract"), (Logbook, "write")])
        step = getattr(owner, name)

        def interrupted(*args, **options):
            step(*args, **options)
            raise KeyboardInterrupt

        with self.monkeypatch.context() as patch:
            patch.setattr(owner, name, interrupted)
            self.command(self.root / "out")
        self.command(twin), self.command(self.root / "out")
        assert self.run(twin).readings == self.run().readings

    def command(self, out):
        inputs = [self.pump.folder, self.fan.folder, "--out", out, "--baseline", 5]
        return main(["monitor", *map(str, inputs), *self.options])

    def run(self, out=None):
        fleet = te.monitor([self.pump.folder, self.fan.folder], out or self.root / "out", 5)
        machines = {machine.name: machine for machine in fleet.machines}
        assert machines.keys() == {"pump", "fan"}
        assert machines["fan"].state == ("error" if self.is_fan_lost else "ok")
        return machines["pump"]

    def check(self):
        code, pump = self.command(self.root / "out"), self.run()
        assert code == (3 if self.is_failing else int(self.is_fan_lost))
        assert (pump.state == "alarm") == self.is_failing
        assert self.due_notes <= {note.kind for note in pump.notes}
        assert pump.state in ("alarm", "ok", "baseline")
        assert len(pump.readings) == self.rows
        self.options, self.due_notes = [], set()


EVENTS = (
    *("arrive", "arrive", "misdate", "overwrite", "delete", "touch", "rename", "move", "copy"),
    *("interrupt", "damage", "renew"),
)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_no_history_hides_an_alarm_or_doubles_a_row(tmp_path, monkeypatch, seed):
    model = Model(tmp_path, seed, monkeypatch)
    model.check()
    for event in model.random.choices(EVENTS, k=STEPS):
        print("event:", event)
        getattr(model, event)()
        model.check()
