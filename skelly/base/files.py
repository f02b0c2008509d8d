"""Copying, deleting and replacing files so that none is ever seen half written."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path

StrPath = str | os.PathLike[str]

_DRAFT = ".tmp-"
_REPLACE_DELAYS_S = (0.01, 0.03, 0.1, 0.3, 1.0) if os.name == "nt" else ()


def absolute(path: StrPath) -> Path:
    """Pin a path to the current folder. Links are kept, so it still reads as the user typed it."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def is_inside(path: StrPath, folder: StrPath) -> bool:
    """Say whether a path is still in a folder once every link is followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def aside(path: Path) -> Path:
    """Return an unused hidden name beside `path`, with the same extension."""
    return path.with_name(draft_name() + path.suffix)


def draft_name() -> str:
    """Return an unused hidden name for a write in progress."""
    return f"{_DRAFT}{os.urandom(6).hex()}"


def is_draft(name: str) -> bool:
    """Say whether a file name looks like that of a write in progress, or one that was killed."""
    return name.startswith(_DRAFT)


def is_from_aside(name: str) -> bool:
    """Say whether a name is exactly as `aside` makes them, and so is skelly's to delete."""
    return re.fullmatch(rf"{re.escape(_DRAFT)}[0-9a-f]{{12}}(\..*)?", name) is not None


def remove(path: Path) -> None:
    """Delete a file, link or folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        import shutil

        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Delete a file or folder, so that a kill never leaves part of it under its name."""
    if path.is_dir() and not path.is_symlink():
        _remove_hidden(path.rename(aside(path)))
    else:
        remove(path)


def _remove_hidden(path: Path) -> None:
    """NFS keeps a folder in which a reader has a file open. It is left as any dead draft is."""
    try:
        remove(path)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EBUSY):
            raise


def copy(source: Path, target: Path) -> None:
    """Copy a file or folder with its files' times, following links and leaving out broken ones.

    The copy is shared like any new file, by the umask and the folder's group. `copytree` and
    `copy2` would bring the source's modes along, and clear a folder's setgid bit.
    """
    import shutil

    status = source.stat()
    if source.is_dir():
        target.mkdir()
        for entry in source.iterdir():
            if entry.exists() or not entry.is_symlink():
                copy(entry, target / entry.name)
    else:
        target.touch(0o777 if status.st_mode & stat.S_IXUSR else 0o666)
        shutil.copyfile(source, target)
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def sync(path: Path) -> None:
    """Force a file's contents, or a folder's list of names, onto the disk."""
    if path.is_dir():
        # Windows and some network filesystems cannot sync a folder.
        with contextlib.suppress(OSError):
            _fsync(path, os.O_RDONLY)
    else:
        _fsync(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)


def _fsync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move_into_place(source: Path, target: Path) -> None:
    """Rename a finished file or folder over `target`.

    That is atomic unless a folder is involved. Then the name is missing for a moment.
    """
    if not (target.is_dir() or (source.is_dir() and target.exists())):
        _replace(source, target)
        return
    old = aside(target)
    try:
        target.rename(old)
        _replace(source, target)
    except BaseException:
        if os.path.lexists(old) and not os.path.lexists(target):
            old.rename(target)
        raise
    _remove_hidden(old)


def _replace(source: Path, target: Path) -> None:
    """Windows refuses to replace a file while a reader has it open, which is never for long."""
    for delay_s in _REPLACE_DELAYS_S:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(delay_s)
    return os.replace(source, target)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it is synced and renamed to `path` if the block succeeds."""
    draft = aside(path)
    try:
        yield draft
        sync(draft)
        move_into_place(draft, path)
    finally:
        with contextlib.suppress(OSError):
            remove(draft)
