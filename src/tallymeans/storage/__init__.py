"""Saving and loading models, as one versioned .npz file with no pickle in it."""

import os
from pathlib import Path
from typing import Any

from tallymeans._base.parameters import check_limit
from tallymeans.storage import archive, old_pickles
from tallymeans.storage.models import from_record, to_record
from tallymeans.storage.values import Packer, Unpacker

old_pickles.install()

#: The most bytes that `load` unpacks by default.
LOAD_LIMIT = 2**32


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to exactly this path. If that fails, an older file there stays whole.

    Parameters
    ----------
    model : a fitted estimator of tallymeans, or a `Pipeline` of them
        `TfidfTransformer` and `StandardScaler` may be steps too.
    path : str or path-like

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
    archive.write(Path(path), packed, packer.arrays)


def load(path: str | os.PathLike[str], *, max_bytes: int = LOAD_LIMIT) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
    max_bytes : int, default=4 GiB
        A file that would unpack to more is refused.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, inconsistent, too large, too new, or not a saved model.
    """
    check_limit("max_bytes", max_bytes)
    with Path(path).open("rb") as stream:
        try:
            packed, arrays = archive.read(stream, max_bytes)
            return from_record(Unpacker(arrays).unpack(packed))
        except ValueError as error:
            raise ValueError(f"Cannot load {path}: {error}") from None
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
            raise ValueError(f"Cannot load {path}: its header is malformed ({error!r}).") from None
