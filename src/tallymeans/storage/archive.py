"""The file: a zip of .npy arrays, one of which holds a JSON header."""

import json
import math
import tokenize
import zipfile
import zlib
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from tallymeans._base.estimator import FORMAT_VERSION
from tallymeans._kernels.arrays import Array

_HEADER = "tallymeans"
_HEADER_GROWTH = 16  # about how many times its own size JSON takes once it is parsed
#: The dtypes that are stored as they are.
PLAIN_KINDS = "biufSUMm"


class _InPieces:
    """NumPy writes 16 MB at a time, and Ctrl-C would wait while they are compressed."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), 2**20):
            self._stream.write(data[start : start + 2**20])


def write(stream: IO[bytes], model: Any, arrays: dict[str, Array]) -> None:
    header = json.dumps({"version": FORMAT_VERSION, "model": model}, allow_nan=False).encode()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in {_HEADER: np.frombuffer(header, np.uint8), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(_InPieces(member), array, (1, 0), allow_pickle=False)


def read(stream: IO[bytes], max_bytes: int) -> tuple[Any, dict[str, Array]]:
    start = stream.tell()
    if not (magic := stream.read(2)) and start:
        raise ValueError("it has been read or written to its end. Call seek(0) first.")
    if magic != b"PK":
        raise ValueError("it is not a model that tallymeans saved, which is a .npz file.")
    try:
        with zipfile.ZipFile(stream) as archive:
            members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
            if (first := members.pop(_HEADER, None)) is None:
                raise ValueError("it is a zip file, but not a model that tallymeans saved.")
            if min(info.header_offset for info in archive.infolist()) > start:
                raise ValueError("another zip file follows it. Give each model a file of its own.")
            size = _HEADER_GROWTH * first.file_size + sum(i.file_size for i in members.values())
            if size > max_bytes:
                raise ValueError(f"it unpacks to {size:,} bytes, and max_bytes is {max_bytes:,}.")
            header = json.loads(_read_array(archive, first).tobytes())
            if header["version"] not in range(1, FORMAT_VERSION + 1):
                raise ValueError(
                    f"its format is version {header['version']!r}, and this release reads up to "
                    f"version {FORMAT_VERSION}. A newer tallymeans may have saved it: upgrade."
                )
            return header["model"], {n: _read_array(archive, info) for n, info in members.items()}
    except (
        EOFError,
        NotImplementedError,
        OSError,
        SyntaxError,
        tokenize.TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ValueError(f"it is cut off or damaged ({error}).") from None


def _read_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Array:
    """NumPy would allocate what an array's own header claims, so that is checked first."""
    is_encrypted = info.flag_bits & 1
    if is_encrypted or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{info.filename} is encrypted, or packed in an unknown way.")
    with archive.open(info) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        if dtype.kind not in PLAIN_KINDS or dtype.itemsize == 0:
            raise ValueError(f"{info.filename} has the dtype {dtype}, which is never stored.")
        if member.tell() + math.prod(shape) * dtype.itemsize != info.file_size:
            raise ValueError(f"{info.filename} does not have the size that it claims.")
        member.seek(0)
        array = npy.read_array(member, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
