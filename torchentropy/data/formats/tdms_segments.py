"""What npTDMS does not tell of a TDMS file: where samples lie, and each segment's own timing.

It reads only whole chunks, and keeps only a property's last value. The layout is the one in
National Instruments' "TDMS File Format Internal Structure".
"""

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

_LEAD_IN = 28
_HAS_METADATA, _NEW_OBJECTS, _HAS_SAMPLES, _INTERLEAVED, _BIG_ENDIAN = 2, 4, 8, 32, 64
_NO_SAMPLES, _AS_BEFORE = 0xFFFFFFFF, 0
_SCALER_SIZES = {0x1269: 20, 0x126A: 17}
_TEXT, _TIME = 0x20, 0x44
_TYPES = dict(enumerate("bhiqBHIQfd", 1))
_TYPES |= {0: "0s", 0x19: "f", 0x1A: "d", 0x21: "?", _TIME: "16s", 0x8000C: "8s", 0x10000D: "16s"}
_TIMING = ("wf_start_time", "wf_start_offset", "wf_increment")


class Share(NamedTuple):
    """A channel's samples and bytes in each chunk. DAQmx channels share their bytes."""

    samples: int
    size: int
    is_daqmx: bool = False


class Segment(NamedTuple):
    """A run of `size` bytes of samples at `offset`, in chunks made of `shares` by channel path.

    `timing` has the timing properties that it states for each channel, with times in seconds.
    The next segment starts at `end`.
    """

    offset: int
    size: int
    shares: dict[str, Share]
    timing: dict[str, dict[str, float]]
    byte_order: str
    is_interleaved: bool
    end: int

    @property
    def chunk_size(self) -> int:
        shared = max((share.size for share in self.shares.values() if share.is_daqmx), default=0)
        return shared or sum(share.size for share in self.shares.values())


def read_segments(file: IO[bytes]) -> Iterator[Segment]:
    """Yield each segment of a file whose metadata is whole."""
    position, end = 0, file.seek(0, 2)
    known: dict[str, Share] = {}
    listed: dict[str, Share | None] = {}
    shares: dict[str, Share] = {}
    while file.seek(position) + _LEAD_IN <= end and (lead := file.read(_LEAD_IN))[:4] == b"TDSm":
        contents, timing = int.from_bytes(lead[4:8], "little"), {}
        order = ">" if contents & _BIG_ENDIAN else "<"
        length, metadata = struct.unpack(f"{order}QQ", lead[12:])
        offset, position = position + _LEAD_IN + metadata, min(position + _LEAD_IN + length, end)
        if offset > position:
            return
        if contents & _HAS_METADATA:
            listed = {} if contents & _NEW_OBJECTS else listed
            timing = _Metadata(file.read(metadata), order).update(listed, known)
            shares = {path: share for path, share in listed.items() if share}
        size = position - offset if contents & _HAS_SAMPLES else 0
        yield Segment(offset, size, shares, timing, order, bool(contents & _INTERLEAVED), position)


class _Metadata:
    """A reader of one segment's metadata."""

    def __init__(self, content: bytes, order: str) -> None:
        self._content, self._order, self._at = content, order, 0

    def update(
        self, listed: dict[str, Share | None], known: dict[str, Share]
    ) -> dict[str, dict[str, float]]:
        """Enter each object's share, and return the timing that is stated."""
        timing: dict[str, dict[str, float]] = {}
        for _ in range(self._take("I")[0]):
            path, (index,) = self._text(), self._take("I")
            if index not in (_NO_SAMPLES, _AS_BEFORE):
                known[path] = self._share(index)
            listed[path] = None if index == _NO_SAMPLES else known.get(path)
            for _ in range(self._take("I")[0]):
                name, value = self._text(), self._value()
                if name in _TIMING and isinstance(value, int | float):
                    timing.setdefault(path, {})[name] = value
        return timing

    def _share(self, index: int) -> Share:
        kind, _, samples = self._take("IIQ")
        if index in _SCALER_SIZES:
            (scalers,) = self._take("I")
            self._at += scalers * _SCALER_SIZES[index]
            widths = [self._take("I")[0] for _ in range(self._take("I")[0])]
            return Share(samples, samples * sum(widths), is_daqmx=True)
        if kind == _TEXT:
            return Share(samples, self._take("Q")[0])
        return Share(samples, samples * struct.calcsize("<" + _TYPES[kind]))

    def _value(self) -> object:
        (kind,) = self._take("I")
        if kind == _TIME:
            fraction, seconds = self._take("Qq") if self._order == "<" else self._take("qQ")[::-1]
            return seconds + fraction / 2**64
        return self._text() if kind == _TEXT else self._take(_TYPES[kind])[0]

    def _text(self) -> str:
        return self._take(f"{self._take('I')[0]}s")[0].decode(errors="replace")

    def _take(self, layout: str) -> tuple:
        values = struct.unpack_from(self._order + layout, self._content, self._at)
        self._at += struct.calcsize(self._order + layout)
        return values
