"""The file: a zip of .npy arrays, one of which holds a JSON header."""

import errno
import functools
import json
import math
import os
import secrets
import shutil
import tokenize
import zipfile
import zlib
from pathlib import Path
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


def write(path: Path, model: Any, arrays: dict[str, Array]) -> None:
    header = json.dumps({"version": FORMAT_VERSION, "model": model}, allow_nan=False).encode()
    # Through a link, it is the file that is replaced.
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save to {path}: it is not a regular file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    # Renaming asks only the folder's permission, and nothing stops the superuser.
    is_new = not target.exists()
    if not (is_new or (os.access(target, os.W_OK) and target.stat().st_mode & 0o222)):
        raise PermissionError(f"Cannot save to {path}: the file is read-only.")
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    # Nobody else may open the draft before it has the old file's permissions.
    opener = functools.partial(os.open, mode=0o666 if is_new else 0o600)
    try:
        with open(draft, "xb", opener=opener) as stream:
            if not is_new:
                _inherit_access(draft, target)
            with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for name, array in {_HEADER: np.frombuffer(header, np.uint8), **arrays}.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        npy.write_array(_InPieces(member), array, (1, 0), allow_pickle=False)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    _make_rename_durable(target.parent)


def _inherit_access(draft: Path, target: Path) -> None:
    """The owner, the group, the mode and any access control list."""
    old, new = target.stat(), draft.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.chown(draft, old.st_uid, old.st_gid)
        except PermissionError:
            raise PermissionError(
                f"Cannot save to {target}: a new file could not keep its owner ({old.st_uid}) and "
                f"group ({old.st_gid}). Save to another path, or remove the file first."
            ) from None
    shutil.copystat(target, draft)


def _make_rename_durable(folder: Path) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows, a folder that may not be read, and some file systems cannot do this.
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise


def read(stream: IO[bytes], max_bytes: int) -> tuple[Any, dict[str, Array]]:
    if stream.read(2) != b"PK":
        raise ValueError("it is not a model that tallymeans saved, which is a .npz file.")
    try:
        with zipfile.ZipFile(stream) as archive:
            members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
            if (first := members.pop(_HEADER, None)) is None:
                raise ValueError("it is a zip file, but not a model that tallymeans saved.")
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
