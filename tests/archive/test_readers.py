"""Reader processes change no byte of a store, fail alone, and leave nothing behind."""

import dataclasses
import errno
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
import torch
from scipy.io import wavfile

import torchentropy as te
from tests.archive.archives import WINDOW, contents, make_archive, noise, run, save, settings
from torchentropy.archive import computing, writer
from torchentropy.common.option_names import naming_flags, option
from torchentropy.data import Source, find_sources
from torchentropy.data.pipeline import batches, reader_pool, records
from torchentropy.data.pipeline.reader_process import ReaderCrashError, ReaderProcess

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
# Run by every new interpreter. A file's name says what happens to the process that opens it.
TRAPS = """
import os, sys, time

def trap(event, arguments):
    if event == "open" and str(arguments[0]).endswith("crash.npy"):
        os.kill(os.getpid(), 11)
    if event == "open" and str(arguments[0]).endswith("hang.npy"):
        os.mkdir(os.path.dirname(arguments[0]) + "/../reached")
        time.sleep(600)

sys.addaudithook(trap)
"""


def reader_processes(parent):
    children = psutil.Process(parent).children(recursive=True)
    return [child for child in children if "reader_process" in " ".join(child.cmdline())]


@pytest.fixture
def traps(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(TRAPS)
    root = Path(te.__file__).parents[1]
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'site'}{os.pathsep}{root}")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Every way into a slot: in place, converted, too wide for float32, and over several slots."""
    folder = tmp_path_factory.mktemp("mixed")
    for index in range(12):
        x = noise(index, 2, 5 * WINDOW + 31 * index)
        save(folder / f"{index}a.npy", x)
        save(folder / f"{index}b.npy", x[::-1].T.astype(float) + 1e6 * (index % 2))
        wavfile.write(folder / f"{index}c.wav", 8000, (3000 * x.T).astype(np.int16))
    x = noise(99, 2, 2_200_001)
    x[0, 2_100_000] = np.nan
    save(folder / "5long.npy", x)
    (folder / "7bad.npy").write_bytes(b"junk")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"hop": 200}, {"window": 2048, "hop": 9001, "preset": "diagnosis"}]
)
def test_a_store_is_the_same_bit_for_bit_with_any_readers(mixed, tmp_path, monkeypatch, options):
    monkeypatch.setattr(reader_pool, "JOB_FILES", 5)
    run(mixed, tmp_path / "0", settings(**options), readers=0)
    monkeypatch.setattr(writer, "COMMIT_SECONDS", (0.01, 0.01))
    run(mixed, tmp_path / "3", settings(**options), readers=3)
    assert contents(tmp_path / "3") == contents(tmp_path / "0")
    assert "5long.npy" in "".join(te.read_store(tmp_path / "3").recordings)
    assert not reader_processes(os.getpid())


@pytest.mark.slow
def test_every_way_into_a_slot_gives_the_files_own_windows(mixed):
    table = te.compute_features(mixed, window=WINDOW, readers=2)
    for name, rows in table.rows.groupby("source").indices.items():
        windows = te.data.cut_windows(te.read(name).samples, WINDOW)
        np.testing.assert_allclose(table.values[rows], te.preset("mhde")(windows), atol=5e-3)
    assert (len(table.recordings), len(table.failures), sum(table.flags == "gap")) == (37, 1, 1)


@pytest.mark.slow
def test_a_window_larger_than_a_slot(tmp_path):
    x = noise(0, 9_000_000)
    table = te.compute_features(save(tmp_path / "a.npy", x), window=4_400_000, readers=1)
    np.testing.assert_array_equal(table.values, te.preset("mhde")(x[:8_800_000].reshape(2, 1, -1)))


def test_every_core_reads_a_large_input_and_none_a_small_one(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    cases = [("a.mat", 2**24, 9, 0), ("a.zip", 2**24, 9, 3), ("a.mat", 2**25, 9, 3)]
    for name, size, count, expected in [*cases, ("a.csv", 100, 400, 2)]:
        with reader_pool.open_readers(
            [size] * count, [te.data.Source(Path(name), name)] * count, None
        ):
            assert len(psutil.Process().children()) >= expected
            time.sleep(0.05)
            assert len(reader_processes(os.getpid())) == expected


@pytest.fixture
def texts(tmp_path, monkeypatch):
    """CSV files that count as long, on a machine with three cores."""
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    monkeypatch.setattr(reader_pool, "SLOT_BYTES", 1000)
    monkeypatch.setattr(reader_pool, "LONG_TEXT_BYTES", 1000)
    (tmp_path / "texts").mkdir()
    for index in range(12):
        length = 100 if index == 5 else (3 + index) * WINDOW
        np.savetxt(tmp_path / "texts" / f"{index}.csv", noise(index, length, 2), "%.4f", ",")
    return tmp_path / "texts"


def test_threads_read_long_text_into_the_same_store(texts, tmp_path, monkeypatch):
    threads, read_spans = set(), batches.read_spans

    def read_and_note(*arguments):
        threads.add(threading.current_thread().name)
        return read_spans(*arguments)

    with naming_flags():
        run(texts, tmp_path / "one", readers=0)
        monkeypatch.setattr(batches, "read_spans", read_and_note)
        [cause] = run(texts, tmp_path / "threads").failures.values()
    assert contents(tmp_path / "threads") == contents(tmp_path / "one")
    assert len(threads) > 1
    assert "--window" in cause


@pytest.mark.parametrize(("cores", "in_threads"), [(2, True), (3, False)])
def test_much_text_goes_to_processes_only_on_more_than_two_cores(cores, in_threads, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    sources = [Source(Path(f"{number}.CSV"), str(number)) for number in range(3)]
    assert reader_pool._suits_threads([2**30] * 3, sources) == in_threads


@pytest.mark.slow
def test_the_size_of_a_slot_changes_no_byte(mixed, tmp_path, monkeypatch):
    run(mixed, tmp_path / "small", readers=0)
    for module in (computing, reader_pool):
        monkeypatch.setattr(module, "SLOT_BYTES", batches.GPU_JOB_BYTES)
    run(mixed, tmp_path / "large", readers=1)
    assert contents(tmp_path / "large") == contents(tmp_path / "small")


@pytest.mark.parametrize(("files", "megabytes"), [(63, 16), (64, 32), (255, 112), (999, 128)])
def test_jobs_are_large_only_if_every_reader_still_gets_a_job(files, megabytes):
    sizes = [2**24] * files
    with reader_pool.open_readers(sizes, [], 0, most_job_bytes=batches.GPU_JOB_BYTES) as readers:
        assert readers.job_bytes == megabytes << 20


def test_the_sizes_of_many_files_come_from_a_few_whatever_their_pattern(tmp_path, monkeypatch):
    monkeypatch.setattr(reader_pool, "MOST_MEASURED", 11)
    for number in range(40):
        (tmp_path / f"{number}.npy").write_bytes(bytes(1000 if number % 2 else 10))
    sizes = reader_pool.likely_sizes(find_sources(tmp_path))
    assert len(sizes) == 40
    assert sum(sizes) == 20 * 1000 + 20 * 10
    assert reader_pool.likely_sizes(find_sources(tmp_path)[:5]) == [10, 1000, 10, 1000, 10]


def test_a_folder_of_large_files_does_not_pass_for_its_small_neighbours(tmp_path, monkeypatch):
    monkeypatch.setattr(reader_pool, "MOST_MEASURED", 4)
    for folder, count, size in [("a", 21, 10), ("b", 3, 1000), ("c", 20, 10)]:
        (tmp_path / folder).mkdir()
        for number in range(count):
            (tmp_path / folder / f"{number}.npy").write_bytes(bytes(size))
    assert reader_pool.likely_sizes(find_sources(tmp_path)) == [10] * 21 + [1000] * 3 + [10] * 20


@pytest.mark.parametrize("readers", [0, 1])
def test_features_in_memory_take_conditions_that_json_cannot_hold(readers, tmp_path):
    np.save(path := tmp_path / "1.npy", np.random.default_rng(0).standard_normal(2048))
    source = Source(path, "1", groups={"load": np.int64(2)})
    table = te.compute_features(source, "mhde", readers=readers)
    for kept in (table, pickle.loads(pickle.dumps(table))):
        assert [record.groups for record in kept.recordings.values()] == [{"load": 2}]


def test_a_record_is_sent_with_its_json_and_otherwise_pickled_as_any_dataclass(tmp_path):
    np.save(tmp_path / "1.npy", np.random.default_rng(0).standard_normal(2048))
    [record] = te.compute_features(tmp_path, "mhde", readers=0).recordings.values()
    assert [*vars(record)] == [field.name for field in dataclasses.fields(record)]
    sent = pickle.loads(records.pickled_with_json(record))
    assert len(vars(sent)) == len(vars(record)) + 1
    assert records.records_json([sent, record]) == json.dumps([record.to_config()] * 2)
    torch.save(record, tmp_path / "record.pt")
    with torch.serialization.safe_globals([records.Record]):
        assert torch.load(tmp_path / "record.pt", weights_only=True) == record


def test_readers_are_pinned_side_by_side_and_all_freed():
    together, pinned = threading.Barrier(2, timeout=30), set()

    @contextmanager
    def pin(memory):
        together.wait()
        pinned.add(id(memory))
        yield
        pinned.remove(id(memory))

    with reader_pool.open_readers([2**24] * 2, [], 2, pin) as readers:
        [[count]] = readers.map(lambda job, run: [len(pinned)], [reader_pool.Job()])
    assert (count > 0, pinned) == (True, set())


@pytest.mark.slow
def test_a_run_on_the_cpu_imports_nothing_of_the_cuda_back_end(archive):
    code = f"import sys, torchentropy as te; te.extract({str(archive)!r}, 'out', window=256, "
    code += "device='cpu'); assert 'torchentropy.backends.cuda' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=archive.parent)


@posix_only
@pytest.mark.slow
def test_a_reader_that_crashes_fails_only_its_file(tmp_path, traps):
    archive = make_archive(tmp_path / "archive", files=12)
    save(archive / "good" / "0crash.npy", noise(50, WINDOW))
    summary = run(archive, tmp_path / "store", readers=2)
    [(name, cause)] = summary.failures.items()
    assert (Path(name).name, len(summary.extracted)) == ("0crash.npy", 12)
    assert "Segmentation fault" in cause


@pytest.fixture
def reader():
    reader = ReaderProcess()
    yield reader
    reader.close()


def run_code(reader, code):
    """What an expression for an iterator yields in the reader's process."""

    class Producer:
        def __reduce__(self):
            return eval, (f"lambda take_slot, os=__import__('os'): {code}",)

    return list(reader.run(Producer()))


def test_a_reader_leaves_standard_input_free_for_libraries(reader):
    """On Windows, one that looks at it while it loads would wait for the next request."""
    assert run_code(reader, "[os.path.samestat(os.fstat(0), os.stat(os.devnull))]") == [True]


@pytest.mark.slow
def test_a_pipe_that_breaks_as_on_windows_means_a_crash(reader, monkeypatch):
    assert run_code(reader, "[1]") == [1]

    def die(message):
        reader._process.kill()
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(reader, "_input", Mock(write=die, close=reader._input.close))
    with pytest.raises(ReaderCrashError):
        run_code(reader, "[2]")
    assert run_code(reader, "[3]") == [3]


def test_a_reader_that_cannot_start_is_no_files_fault(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHOME", str(tmp_path))
    with pytest.raises(OSError, match=option("readers", 0)):
        run(make_archive(tmp_path / "archive"), tmp_path / "store", readers=1)
    assert not (tmp_path / "store").exists()


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_or_shared_memory(tmp_path, traps, stop):
    archive = make_archive(tmp_path / "archive", files=300, windows=1)
    save(archive / "worn" / "299hang.npy", noise(999, WINDOW))
    shared = set(Path("/dev/shm").glob("*"))
    command = ["extract", archive, "--out", tmp_path / "store", "--window", "256", "--readers", "2"]
    process = subprocess.Popen(
        [sys.executable, "-m", "torchentropy", *command], stderr=subprocess.PIPE, text=True
    )
    while not (archive / "reached").exists():
        assert process.poll() is None
        time.sleep(0.01)
    started = reader_processes(process.pid)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    _, left = psutil.wait_procs(started, timeout=0.2)
    assert len(started) == 2
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in left)
    assert not {path for path in Path("/dev/shm").glob("*") if "sem." not in path.name} - shared


@pytest.mark.slow
@posix_only
def test_ctrl_c_ends_a_run_inside_a_kernel_of_many_minutes(tmp_path, traps):
    save(tmp_path / "in" / "0.npy", noise(0, 2_000_000))
    code = "import torchentropy as te; extractor = te.Extractor([(te.Whole(), te.Sample())]); "
    code += "extractor(te.read('in/0.npy').samples[None, :, :999]); print(flush=True); "
    code += "te.extract('in', 'out', extractor, window=2_000_000, readers=1)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) as process:
        try:
            process.stdout.readline()
            spent = psutil.Process(process.pid).cpu_times
            enough = spent().user + 1.5
            while spent().user < enough:
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()


SCRIPT = """
from dataclasses import dataclass
import torchentropy as te

@dataclass(frozen=True, kw_only=True)
class Mine(te.Permutation):
    pass

print("once")
extractor = te.Extractor([(te.Whole(), Mine())])
summary = te.extract("archive", "store", extractor, window=256, readers=2)
print(len(summary.extracted))
"""


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_may_define_its_own_measure(tmp_path, traps):
    make_archive(tmp_path / "archive")
    (tmp_path / "script.py").write_text(SCRIPT)
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert printed.split() == ["once", "6"]


def test_a_reader_imports_neither_torch_nor_numba():
    code = "import sys; from torchentropy.data.pipeline import reader_process, survey; "
    code += "assert not {'torch', 'numba', 'pandas', 'scipy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_job_takes_every_field_of_its_sources_to_a_reader(tmp_path):
    stated = {field.name: field.name for field in dataclasses.fields(Source)}
    source = Source(**stated | {"path": tmp_path})
    [sent] = pickle.loads(pickle.dumps(reader_pool.Job([source])))
    assert dataclasses.asdict(sent) == dataclasses.asdict(source)
