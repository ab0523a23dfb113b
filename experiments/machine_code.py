"""Count the instructions in the loops of a kernel that was compiled for an H100.

NVRTC comes with no disassembler, and only branches and barriers need to be told apart.
"""

import struct

INSTRUCTION_BYTES = 16
BRANCH, BARRIER = 0x947, 0xB1D


def instructions(cubin):
    """The instructions of a cubin with one kernel, each as an integer."""
    (table,) = struct.unpack_from("<Q", cubin, 0x28)
    size, count = struct.unpack_from("<HH", cubin, 0x3A)
    sections = [struct.unpack_from("<8xQ8xQQ", cubin, table + size * k) for k in range(count)]
    executable = 0x4
    ((start, length),) = [(at, length) for flags, at, length in sections if flags & executable]
    places = range(start, start + length, INSTRUCTION_BYTES)
    return [int.from_bytes(cubin[at : at + INSTRUCTION_BYTES], "little") for at in places]


def opcode(instruction):
    return instruction & 0xFFF


def jump(branch):
    """How many instructions a branch skips. Its count of 32-bit words is split over two fields."""
    words = (branch >> 34 & 2**48 - 1) << 8 | branch >> 16 & 0xFF
    return (words - 2**56 if words >= 2**55 else words) // 4


def loops(code):
    """The places of each loop's instructions, outermost first."""
    ends = {}
    for place, instruction in enumerate(code):
        if opcode(instruction) == BRANCH and jump(instruction) < -1:
            ends[place + 1 + jump(instruction)] = place + 1
    # Every loop lies within the one over rows. Code after that only jumps back to where it left.
    rows_end = ends[min(ends)]
    return [range(start, end) for start, end in sorted(ends.items()) if end <= rows_end]


def hot_loops(cubin):
    """The instructions in each hot loop, largest first, without those of the loops inside it.

    A thread does its own work in loops with no barrier. Those count as hot that are at least a
    third as long as the longest.
    """
    code = instructions(cubin)
    found, sizes = loops(code), []
    for loop in found:
        if BARRIER not in (opcode(code[place]) for place in loop):
            inner = (other for other in found if other.start > loop.start and other[-1] in loop)
            sizes.append(len(set(loop).difference(*inner)))
    return sorted((size for size in sizes if 3 * size >= max(sizes)), reverse=True)
