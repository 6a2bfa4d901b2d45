"""Saving and loading models, as one versioned .npz file with no pickle in it."""

import contextlib
import io
import os
from pathlib import Path
from typing import IO, Any

from tallymeans._base.parameters import check_limit
from tallymeans.storage import archive, old_pickles
from tallymeans.storage.files import replace_file
from tallymeans.storage.models import from_record, to_record
from tallymeans.storage.values import Packer, Unpacker

old_pickles.install()

#: The most bytes that `load` unpacks by default.
LOAD_LIMIT = 2**32


def save(model: Any, path: str | os.PathLike[str] | IO[bytes]) -> None:
    """Write a fitted model to exactly this path. If that fails, an older file there stays whole.

    Parameters
    ----------
    model : a fitted estimator of tallymeans, or a `Pipeline` of them
        `TfidfTransformer` and `StandardScaler` may be steps too.
    path : str, path-like or binary file object
        A file object is written from where it stands, and left open.

    Raises
    ------
    TypeError
        If the model holds something that cannot be stored, such as a callable `init`.
    """
    packer = Packer()
    packed = packer.pack(to_record(model), type(model).__name__)
    try:
        from_record(Unpacker(packer.arrays).unpack(packed))
    except ValueError as error:
        raise ValueError(f"Cannot save a model that could not be loaded: {error}") from None
    if isinstance(path, str | os.PathLike):
        return replace_file(Path(path), lambda file: archive.write(file, packed, packer.arrays))
    # A zip is written out of order, which a socket or a file that appends would not allow.
    _check_binary(path, "write")
    archive.write(draft := io.BytesIO(), packed, packer.arrays)
    rest = draft.getbuffer()
    while rest:
        # An unbuffered file may take only a part, and one that does not block may take nothing.
        n_written = path.write(piece := bytes(rest[: 2**20]))
        if n_written is None and isinstance(path, io.RawIOBase):
            raise BlockingIOError("Cannot save to a file that does not block: it is full.")
        rest = rest[len(piece) if n_written is None else n_written :]


def load(path: str | os.PathLike[str] | IO[bytes], *, max_bytes: int = LOAD_LIMIT) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str, path-like or binary file object
        A file object is read from where it stands to its end, and left open.
    max_bytes : int, default=4 GiB
        A file that would unpack to more is refused.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, inconsistent, too large, too new, or not a saved model.
    """
    check_limit("max_bytes", max_bytes)
    with contextlib.ExitStack() as closing:
        if isinstance(path, str | os.PathLike):
            stream: IO[bytes] = closing.enter_context(Path(path).open("rb"))
        else:
            stream, path = _seekable(path, max_bytes), str(getattr(path, "name", "the file"))
        try:
            packed, arrays = archive.read(stream, max_bytes)
            return from_record(Unpacker(arrays).unpack(packed))
        except ValueError as error:
            raise ValueError(f"Cannot load {path}: {error}") from None
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
            raise ValueError(f"Cannot load {path}: its header is malformed ({error!r}).") from None


def _check_binary(file: Any, method: str) -> None:
    can = getattr(file, {"read": "readable", "write": "writable"}[method], lambda: True)
    if isinstance(file, io.TextIOBase) or not (hasattr(file, method) and can()):
        raise TypeError(
            f"Expected a path, or a file that is open to {method} in binary mode, "
            f"but found a {type(file).__name__}."
        )


def _seekable(file: IO[bytes], max_bytes: int) -> IO[bytes]:
    """A zip is read from its end."""
    _check_binary(file, "read")
    if getattr(file, "seekable", bool)():
        return file
    whole = io.BytesIO()
    while piece := file.read(2**20):
        if whole.write(piece) and whole.tell() > max_bytes:
            raise ValueError(f"Cannot load the file: it is longer than max_bytes, {max_bytes:,}.")
    whole.seek(0)
    return whole
