"""What the five kinds of media have in common. It loads neither NumPy nor Pillow."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.text import brief, storable
from skelly.base.values import is_real, unwrapped
from skelly.errors import BadFile, SkellyError

if TYPE_CHECKING:
    from skelly.folder.media import Item, MediaKind

MAX_FILE_BYTES = 256 * 2**20

# Takes a file's content and suffix, and returns the name by which an item refers to it.
Keep = Callable[[bytes, str], str]


class Encoded(NamedTuple):
    """A file's content, and the suffix that its format has."""

    content: bytes
    suffix: str


class MediaValue:
    """A value that a row lists apart from its numbers and text."""

    kind: MediaKind
    caption: str | None = None

    def item(self, keep: Keep) -> Item:
        """Encode the value, hand any files to `keep`, and return what the row says of it."""
        raise NotImplementedError

    def _set_caption(self, caption: Any, remarks: Sequence[str] = ()) -> None:
        """What skelly did to the data stays with it, since a warning is soon out of sight."""
        text = None if caption is None else _caption_text(caption)
        if remarks:
            remark = "; ".join(remarks)
            what = f"skelly.{type(self).__name__}"
            warn(
                f"{what} was given data outside its usual range ({remark}). The caption says so "
                "wherever that happens. Scale or clip the data yourself to choose otherwise.",
                key=what,
            )
            text = f"{text} [{remark}]" if text else f"[{remark}]"
        self.caption = text

    def _file_item(self, keep: Keep, file: Encoded, **facts: Any) -> Item:
        facts["caption"] = self.caption
        item: Any = {"kind": self.kind, "file": keep(*file)}
        known: Item = item | {key: fact for key, fact in facts.items() if fact is not None}
        return known

    def __repr__(self) -> str:
        caption = f" {brief(self.caption)}" if self.caption else ""
        return f"<skelly.{type(self).__name__}{caption}>"


def _caption_text(caption: Any) -> str:
    """A class's number, as a tensor, is a common caption."""
    plain = unwrapped(caption)
    if not isinstance(plain, str | os.PathLike) and not is_real(plain):
        raise SkellyError(f"A caption is text or one number, not {brief(caption)}.")
    return storable(str(plain))


def listed(name: str, value: Any) -> list[MediaValue] | None:
    """Return the media that a row's value is or lists, or None if it is no such value."""
    if isinstance(value, MediaValue):
        return [value]
    if not isinstance(value, list | tuple):
        return None
    found = [each for each in value if isinstance(each, MediaValue)]
    if value and not found:
        return None
    for each in value:
        if not isinstance(each, MediaValue) or each.kind != found[0].kind:
            raise SkellyError(
                f"The metric {name!r} lists {brief(found[0])} beside {brief(each)}. A list holds "
                "one kind of media; log each kind under its own name, or use a skelly.Table."
            )
    return found


def is_path(data: Any) -> bool:
    """Say whether a value was given as a file."""
    return isinstance(data, str | os.PathLike)


def read_file(given: files.StrPath, kind: MediaKind) -> bytes:
    """Return a file's content now, as the script may delete or overwrite it before it is logged."""
    path = files.absolute(given)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadFile.at(path, f"this is not a file. Give the path of one {kind} file.")
        check_size(status.st_size, f"The {kind} file {path}")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise SkellyError(
            f"Cannot read the {kind} file {brief(str(path), 300)}: "
            f"{getattr(error, 'strerror', error)}. Give the path of a local file that is written.",
            kind="io",
        ) from None


def check_size(size: int, what: str) -> None:
    """Refuse a file that is past the limit."""
    if size > MAX_FILE_BYTES:
        raise SkellyError(
            f"{what} takes {size:,} bytes; the limit is {MAX_FILE_BYTES >> 20} MiB. Log a smaller "
            "one, or keep it with skelly.artifact().",
            kind="too_large",
        )
