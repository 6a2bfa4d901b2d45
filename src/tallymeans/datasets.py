"""Reading the files that well-known data sets come in."""

import gzip
import math
import os
import struct
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from tallymeans._base.parameters import check_limit
from tallymeans._kernels.arrays import Array

__all__ = ["read_idx"]

#: The most bytes of data that `read_idx` unpacks by default.
IDX_LIMIT = 2**33

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MOST_DIMENSIONS = 32
_PIECE_BYTES = 2**20


def read_idx(path: str | os.PathLike[str], *, max_bytes: int = IDX_LIMIT) -> Array:
    """Read an IDX file, the format of MNIST. A name that ends in ``.gz`` is unpacked.

    Parameters
    ----------
    path : str or path-like
    max_bytes : int, default=8 GiB
        A file whose header claims more data is refused.

    Returns
    -------
    ndarray
        With the file's shape and type, in native byte order. MNIST's images are (n, 28, 28)
        uint8: use ``images.reshape(len(images), -1)`` for rows.

    Raises
    ------
    ValueError
        If the file is cut off, too long, damaged or not IDX.
    """
    check_limit("max_bytes", max_bytes)
    path = Path(path)
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        try:
            return _parse(stream, max_bytes)  # type: ignore[arg-type]
        except EOFError:
            raise ValueError(f"Cannot read {path}: it is cut off.") from None
        except (ValueError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"Cannot read {path} as an IDX file: {error}.") from None


def _parse(stream: IO[bytes], max_bytes: int) -> Array:
    magic = _read_exactly(stream, 4, "header")
    if magic[:2] == b"\x1f\x8b":
        raise ValueError("it holds gzip data, so unpack it or end its name in .gz")
    if magic[:2] != b"\0\0" or magic[2] not in _IDX_TYPES or not 0 < magic[3] <= _MOST_DIMENSIONS:
        raise ValueError(f"it starts with {bytes(magic)!r}, which is not an IDX magic number")
    dtype = np.dtype(_IDX_TYPES[magic[2]])
    shape = struct.unpack(f">{magic[3]}I", _read_exactly(stream, 4 * magic[3], "header"))
    n_bytes = math.prod(shape) * dtype.itemsize
    if n_bytes > max_bytes:
        raise ValueError(
            f"its header claims {n_bytes:,} bytes, and max_bytes is {max_bytes:,}; "
            "it may be damaged or cut off"
        )
    values = np.frombuffer(_read_exactly(stream, n_bytes, "data"), dtype).reshape(shape)
    if stream.read(1):
        raise ValueError(f"it goes on past the {n_bytes:,} bytes of data that its header claims")
    return values if dtype.isnative else values.byteswap(inplace=True).view(dtype.newbyteorder())


def _read_exactly(stream: IO[bytes], n_bytes: int, part: str) -> bytearray:
    """Read in pieces, so that memory follows what the file holds and not what it claims."""
    data = bytearray()
    while len(data) < n_bytes:
        piece = stream.read(min(_PIECE_BYTES, n_bytes - len(data)))
        if not piece:
            raise ValueError(f"it is cut off after {len(data):,} of {n_bytes:,} bytes of {part}")
        data += piece
    return data
