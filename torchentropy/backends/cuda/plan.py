"""How one kernel is put together and called. Nothing here needs a GPU."""

import re
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.resources import files

import torch
from torch import Tensor

from torchentropy.methods.numerics import MEAN_BITS

ENTRY = "run"
WARP = 32
MOST_THREADS = 512
# The start of shared memory, where the warps exchange partial results of up to 16 bytes.
EXCHANGE_BYTES = 16 * MOST_THREADS // WARP
# Global memory for the buffers that do not fit on chip, unless one block needs more.
SCRATCH_BUDGET = 2**29

_ALIGNMENT = 16
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_STRIDES = ("window_stride", "channel_stride", "time_stride")
_C_TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.int32: "int",
    torch.uint8: "unsigned char",
    torch.uint32: "unsigned",
    torch.uint64: "u64",
}

_ENTRY_SOURCE = """
extern "C" __global__ void __launch_bounds__({threads}, {blocks}) {entry}({parameters}) {{
  const Job job = {{{fields}}};
  for (long long row = blockIdx.x; row < rows; row += gridDim.x) {{
    const int group = unsigned(row) % unsigned(groups);
    const long long window = unsigned(row) / unsigned(groups);
    Real* result = results + window * row_width + first_column + group * outputs;
    compute(job, window, group * job.joined, result);
    __syncthreads();
  }}
}}
"""


@dataclass(frozen=True)
class Chip:
    """What a plan needs to know of a GPU."""

    architecture: str
    multiprocessors: int
    shared_bytes: int


@dataclass(frozen=True)
class Buffer:
    """One block's array: in shared memory if `on_chip`, or else in its share of global scratch."""

    dtype: torch.dtype
    on_chip: bool
    offset: int
    size: int


@dataclass(frozen=True)
class Table:
    """Numbers that a kernel reads from global memory."""

    values: tuple[float, ...]
    dtype: torch.dtype


# With `functools.cache`, threads that start together would each make a copy, and the last would
# free the others, while a kernel on another stream may still be reading one.
_tables: dict[tuple[Table, torch.device], Tensor] = {}
_uploading = threading.Lock()


@dataclass
class Plan:
    """A kernel for windows of one shape: its source, its memory and its arguments.

    The kernel's files see `constants` as macros, and `settings` and `buffers` as fields of `job`.
    Only the constants and the buffers' places are compiled in, so one kernel serves many shapes.
    """

    chip: Chip
    dtype: torch.dtype
    length: int
    #: The channels in a row. A block computes one row at a time.
    joined: int
    #: Buffers to keep out of shared memory even if they would fit.
    off_chip: frozenset[str] = frozenset()
    files: tuple[str, ...] = ()
    threads: int = WARP
    #: The most threads in a block, and the blocks that a multiprocessor's registers must hold.
    bounds: tuple[int, int] = (MOST_THREADS, 1)
    constants: dict[str, object] = field(default_factory=dict)
    settings: dict[str, int | float | Table] = field(default_factory=dict)
    buffers: dict[str, Buffer] = field(default_factory=dict)
    shared_bytes: int = EXCHANGE_BYTES
    scratch_bytes: int = 0
    _placed: dict[torch.device, list[Tensor | int | float]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def room(self) -> int:
        """The size of the largest buffer that still fits on chip."""
        return self.chip.shared_bytes - self.shared_bytes - _ALIGNMENT

    def reserve(self, name: str, dtype: torch.dtype, count: int, on_chip: bool = True) -> None:
        """Add a buffer, on chip if it fits beside the earlier ones."""
        size = count * dtype.itemsize
        on_chip = on_chip and size <= self.room and name not in self.off_chip
        offset = self.shared_bytes if on_chip else self.scratch_bytes
        self.buffers[name] = Buffer(dtype, on_chip, offset, size)
        # There is always a gap, in which a sanitizer can catch an overrun.
        end = offset + (size // _ALIGNMENT + 1) * _ALIGNMENT
        if on_chip:
            self.shared_bytes = end
        else:
            self.scratch_bytes = end

    def spread(self, items: int) -> None:
        """Take a thread for each item, in whole warps, within the bounds."""
        self.threads = min(max(-(-items // WARP), 2) * WARP, self.bounds[0])

    @cached_property
    def source(self) -> str:
        """The whole CUDA C++ program."""
        fields = {"samples": "const Real*", "length": "int", "joined": "int"}
        fields |= dict.fromkeys([*_STRIDES, "outputs", "row_width", "first_column"], "long long")
        fields |= {name: _c_type(value) for name, value in self.settings.items()}
        parameters = fields | dict.fromkeys(["rows", "groups", "scratch_bytes"], "long long")
        parameters |= {"results": "Real*", "scratch": "unsigned char*"}
        values = [f"({kind}){name}" for name, kind in fields.items()]
        for name, buffer in self.buffers.items():
            fields[name] = f"{_C_TYPES[buffer.dtype]}*"
            parameters[f"{name}_at"] = "long long"
            memory = "shared" if buffer.on_chip else "scratch + blockIdx.x * scratch_bytes"
            values.append(f"({fields[name]})({memory} + {name}_at)")
        # The launcher passes every Python int as 64 bits.
        declared = [f"{'long long' if k == 'int' else k} {name}" for name, k in parameters.items()]
        constants = {"Real": _C_TYPES[self.dtype], "MEAN_BITS": MEAN_BITS, **self.constants}
        return "\n".join(
            [
                *(f"#define {name} {value}" for name, value in constants.items()),
                _read("block.cuh"),
                f"struct Job {{ {' '.join(f'{kind} {name};' for name, kind in fields.items())} }};",
                *map(_read, _with_includes(self.files)),
                _ENTRY_SOURCE.format(
                    entry=ENTRY,
                    threads=self.bounds[0],
                    blocks=self.bounds[1],
                    parameters=", ".join(declared),
                    fields=", ".join(values),
                ),
            ]
        )

    def launch(self, windows: Tensor, results: Tensor, columns: range | None = None) -> "Launch":
        """The grid and the arguments that fill contiguous `results` from non-empty `windows`.

        With `columns`, the kernel's values go only there in each window's row.
        """
        width = results.numel() // len(windows)
        columns = columns or range(width)
        groups = windows.shape[1] // self.joined
        rows = len(windows) * groups
        blocks = min(rows, self.chip.multiprocessors * 256)
        if self.scratch_bytes:
            affordable = max(1, SCRATCH_BUDGET // self.scratch_bytes)
            blocks = min(rows, self.chip.multiprocessors * 4, affordable)
        scratch = windows.new_empty(blocks * self.scratch_bytes, dtype=torch.uint8)
        settings = self._settings_on(windows.device)
        # In the order in which `source` declares them.
        arguments: list[Tensor | int | float] = [windows, self.length, self.joined]
        arguments += [*windows.stride(), len(columns) // groups, width, columns.start, *settings]
        arguments += [rows, groups, self.scratch_bytes, results, scratch]
        arguments += [buffer.offset for buffer in self.buffers.values()]
        return Launch(self, blocks, arguments)

    def _settings_on(self, device: torch.device) -> list[Tensor | int | float]:
        """The settings as arguments. They are kept, since finding a table reads all its numbers."""
        if device not in self._placed:
            self._placed[device] = [
                _on_device(value, device) if isinstance(value, Table) else value
                for value in self.settings.values()
            ]
        return self._placed[device]


@dataclass(frozen=True)
class Launch:
    """One call of a kernel. The arguments keep their tensors alive until it is queued."""

    plan: Plan
    blocks: int
    arguments: list[Tensor | int | float]

    @property
    def parameters(self) -> list[int | float]:
        """The arguments, with each tensor as its address."""
        return [x.data_ptr() if isinstance(x, Tensor) else x for x in self.arguments]


def _c_type(value: int | float | Table) -> str:
    if isinstance(value, Table):
        return f"const {_C_TYPES[value.dtype]}*"
    return "double" if isinstance(value, float) else "int"


@cache
def _text(name: str) -> str:
    return (files(__package__) / "kernels" / name).read_text(encoding="utf-8")


def _with_includes(names: Iterable[str]) -> list[str]:
    """The files, each once and after those that it includes. One text is one key in the cache."""
    chains = ([*_with_includes(_INCLUDE.findall(_text(name))), name] for name in names)
    return list(dict.fromkeys(name for chain in chains for name in chain))


def _read(name: str) -> str:
    return f'#line 1 "{name}"\n{_INCLUDE.sub("", _text(name))}'


def _on_device(table: Table, device: torch.device) -> Tensor:
    """The one copy on a device. It is complete and never freed, so any stream may read it."""
    with _uploading:
        if (table, device) not in _tables:
            # This thread may be allocating from a CUDA graph's pool, where nothing may stay.
            with ThreadPoolExecutor(1) as other:
                copy = other.submit(torch.tensor, table.values, dtype=table.dtype, device=device)
            _tables[table, device] = copy.result()
        return _tables[table, device]
