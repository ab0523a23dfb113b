"""The kernels on real threads, under ThreadSanitizer and AddressSanitizer."""

import dataclasses

import pytest

from tests.backends.cuda.cases import EVERY_KERNEL, assert_matches_torch, awkward_windows
from tests.backends.cuda.emulator import (
    CRAMPED,
    Emulated,
    Sanitized,
    SanitizerReport,
    sanitizer_builder,
)
from torchentropy import backends
from torchentropy.backends import cuda
from torchentropy.backends.operations import Entropies, Summaries
from torchentropy.methods.pairwise import PairwiseMeasure

pytestmark = pytest.mark.slow

MHDE = EVERY_KERNEL[0]
each_kernel = pytest.mark.parametrize("operation", EVERY_KERNEL, ids=str)


class Small(Sanitized):
    """Two blocks of two warps, so that every loop over rows and over items goes round again."""

    def launch(self, launch):
        plan = dataclasses.replace(launch.plan, threads=64)
        super().launch(dataclasses.replace(launch, plan=plan, blocks=2))


@pytest.fixture(scope="module")
def thread_sanitizer(tmp_path_factory):
    return sanitizer_builder(tmp_path_factory.mktemp("tsan"), "thread")


@pytest.fixture(scope="module")
def address_sanitizer(tmp_path_factory):
    return sanitizer_builder(tmp_path_factory.mktemp("asan"), "address")


def windows_for(operation):
    if isinstance(operation, Summaries):
        return awkward_windows(1665)
    if not isinstance(operation, Entropies):
        return awkward_windows(333)
    return awkward_windows(151 if isinstance(operation.measure, PairwiseMeasure) else 1201)


@each_kernel
def test_no_thread_races(operation, plug_in, thread_sanitizer):
    plug_in(Small(thread_sanitizer))
    assert_matches_torch(operation, windows_for(operation))


@each_kernel
def test_no_access_leaves_its_buffer(operation, plug_in, address_sanitizer):
    """With 9000 bytes of shared memory, some buffers are on chip and some in global scratch."""
    plug_in(Small(address_sanitizer, dataclasses.replace(CRAMPED, shared_bytes=9000)))
    assert_matches_torch(operation, windows_for(operation))


WITHOUT_BARRIER = {
    "count_cosines(job, scaling);\n  __syncthreads();": "count_cosines(job, scaling);"
}


@pytest.mark.parametrize(
    ("operation", "sabotage"),
    [
        (MHDE, WITHOUT_BARRIER),
        (EVERY_KERNEL[-1], {"current = reduced;\n    __syncthreads();": "current = reduced;"}),
        (
            EVERY_KERNEL[-3],
            {"    __syncthreads();\n    if constexpr (APART": "    if constexpr (APART"},
        ),
    ],
    ids=["after counting", "between reduction steps", "between Fourier passes"],
)
def test_a_removed_barrier_is_a_race(operation, sabotage, plug_in, thread_sanitizer):
    plug_in(Small(thread_sanitizer)).sabotage = sabotage
    with pytest.raises(SanitizerReport, match="data race"):
        cuda.run(operation, windows_for(operation))


def test_a_removed_barrier_gives_wrong_numbers_on_fibres(plug_in, fibres):
    plug_in(Emulated(fibres)).sabotage = WITHOUT_BARRIER
    windows = awkward_windows(2048)[:1]
    assert (cuda.run(MHDE, windows) - backends.run("torch", MHDE, windows)).abs().max() > 1e-3


def test_an_overrun_between_buffers_is_caught(plug_in, address_sanitizer):
    plug_in(Small(address_sanitizer)).sabotage = {"i < NODES * SLOTS": "i <= NODES * SLOTS"}
    with pytest.raises(SanitizerReport, match="use-after-poison"):
        cuda.run(MHDE, windows_for(MHDE))
