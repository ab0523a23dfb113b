"""Compiled kernels are kept on disk, and trouble there costs only a compilation."""

import os

import pytest

from tests.backends.cuda.emulator import require_nvrtc
from torchentropy.backends.cuda import compiler
from torchentropy.backends.cuda.compiler import cached_cubin, compile_kernel

SOURCE = 'extern "C" __global__ void run(int* x) { *x = 1; }'
OTHER = SOURCE.replace("1", "2")


@pytest.fixture(autouse=True)
def compiled(tmp_path, monkeypatch):
    """What has been compiled, with an empty cache to begin with."""
    require_nvrtc()
    calls = []
    monkeypatch.setattr(compiler, "user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(
        compiler, "compile_kernel", lambda *call: calls.append(call) or compile_kernel(*call)
    )
    return calls


def test_each_source_is_compiled_once_for_each_architecture(compiled):
    kernels = [(SOURCE, "sm_90"), (SOURCE, "sm_80"), (OTHER, "sm_90")]
    for kernel in kernels * 2:
        assert cached_cubin(*kernel) == compile_kernel(*kernel)[0]
    assert compiled == kernels


def test_another_nvrtc_compiles_anew(compiled, monkeypatch):
    cached_cubin(SOURCE, "sm_90")
    monkeypatch.setattr("cuda.bindings.nvrtc.nvrtcVersion", lambda: (0, 99, 0))
    cached_cubin(SOURCE, "sm_90")
    assert len(compiled) == 2


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[:-99], lambda x: x[:99] + bytes([x[99] ^ 1]) + x[100:]],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_file_is_replaced(damage, compiled, tmp_path):
    cubin = cached_cubin(SOURCE, "sm_90")
    (path,) = tmp_path.rglob("*.cubin")
    path.write_bytes(damage(path.read_bytes()))
    assert [cached_cubin(SOURCE, "sm_90") for _ in range(2)] == [cubin] * 2
    assert len(compiled) == 2


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "kernels").touch()
    assert cached_cubin(SOURCE, "sm_90") == compile_kernel(SOURCE, "sm_90")[0]


def test_the_oldest_kernel_goes_when_the_cache_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "MOST_CACHED", 1)
    cached_cubin(SOURCE, "sm_90")
    (old,) = tmp_path.rglob("*.cubin")
    os.utime(old, (0, 0))
    cached_cubin(OTHER, "sm_90")
    (kept,) = tmp_path.rglob("*.cubin")
    assert kept != old


def test_a_failed_compilation_gives_the_compilers_words(tmp_path):
    with pytest.raises(RuntimeError, match=r'NVRTC_ERROR_COMPILATION.*"y" is undefined'):
        cached_cubin(SOURCE.replace("1", "y"), "sm_90")
    assert not list(tmp_path.iterdir())
