"""Replacing a file all at once, so that a failure leaves the old one whole."""

import errno
import functools
import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO


def replace_file(path: Path, write: Callable[[IO[bytes]], None]) -> None:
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
            write(stream)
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
