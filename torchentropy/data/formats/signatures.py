"""Tell a file's format from its first bytes."""

import re
import struct

#: How many of them are needed. HDF5's signature may follow a block of the user's.
SIGNED = 2056

_HDF5 = b"\x89HDF\r\n\x1a\n"
_SIGNATURES = re.compile(
    rb"(?P<npy>\x93NUMPY)|(?P<hdf5>\x89HDF|MATLAB 7\.3)|(?P<tdms>TDSm)|(?P<parquet>PAR1[\0-\x1f])"
    rb"|(?P<mat>MATLAB 5\.0|.{124}(\0\x01IM|\x01\0MI))|(?P<zip>PK\x03\x04)|(?P<gzip>\x1f\x8b)"
    rb"|(?P<audio>(RIFF|RIFX|RF64|BW64)....WAVE|riff\.\x91|fLaC|FORM....AIF[FC])"
    rb"|(?P<uff>(\xef\xbb\xbf)?[\r\n]* {4}-1\s*\n +(58b?|15|18|55|82|151|164|1858|24\d\d)\s"
    rb"(?!\s*-?\d+\s*\n))",
    re.S,
)
_BINARY = re.compile(rb"[\0-\x08\x0e-\x19]")
_SUFFIXES = {
    suffix: kind
    for kind, suffixes in {
        "npy": ".npy",
        "npz": ".npz",
        "mat": ".mat",
        "hdf5": ".h5 .hdf5 .hdf",
        "tdms": ".tdms",
        "uff": ".uff .unv .uff58",
        "parquet": ".parquet .pq",
        "audio": ".wav .flac .w64 .aif .aiff",
    }.items()
    for suffix in suffixes.split()
}


def find_format(start: bytes, suffix: str) -> str:
    """Name a file's format. Its suffix counts only for binary content with no signature."""
    if not start:
        raise ValueError("is empty")
    named = _SUFFIXES.get(suffix.lower(), "text")
    if (signed := _SIGNATURES.match(start)) and signed.lastgroup:
        return signed.lastgroup
    if any(start.startswith(_HDF5, offset) for offset in (512, 1024, 2048)):
        return "hdf5"
    if _is_mat4(start):
        return "mat"
    if named == "uff":
        return named if re.match(rb"\W*-1\s", start) else "text"
    return named if named != "text" and _BINARY.search(start.rstrip(b"\0")) else "text"


def _is_mat4(start: bytes) -> bool:
    """Recognise MAT version 4, which starts with five integers and a variable's name."""
    if len(start) < 24 or b"\0" not in start[:4]:
        return False
    for machine, order in enumerate("<>"):
        kind, rows, columns, imaginary, size = struct.unpack_from(f"{order}5i", start)
        if kind // 100 == 10 * machine and min(rows, columns) >= 0 and imaginary in (0, 1):
            return re.fullmatch(rb"[A-Za-z]\w*\0", start[20 : 20 + max(size, 0)]) is not None
    return False
