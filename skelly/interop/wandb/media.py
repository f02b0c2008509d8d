"""W&B's media classes, and what each logged value that is no number becomes.

A value that cannot be stored is left out with a warning. NumPy and Pillow load on first use.
"""

from __future__ import annotations

import contextlib
import io
import json
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Set
from pathlib import Path
from typing import Any

from skelly.base.messages import warn
from skelly.base.text import brief, storable
from skelly.base.values import is_array, is_real, unwrapped
from skelly.errors import SkellyError
from skelly.interop.wandb.unknown import Incomplete
from skelly.tracking.media.value import MediaValue, is_path, listed

_LONGEST_LIST = 32  # An array of more values is a histogram, of as many bins.
_LONGEST_TEXT = 2**20  # More would crowd its row's numbers out of the journal's line.
_DEFAULT_FPS = 4
# What NumPy, torch and the file system raise on data that is not what it should be.
_BAD_DATA = (
    SkellyError,
    ArithmeticError,
    AttributeError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


@contextlib.contextmanager
def or_left_out(what: str) -> Iterator[None]:
    """Turn a fault in the data into one warning."""
    try:
        yield
    except _BAD_DATA as error:
        warn(f"{what} is left out, and training goes on. {error}", key=f"left out: {what}")


class Media(Incomplete):
    """Stands for a value of skelly's, or for text. That is None if it could not be made."""

    _value: MediaValue | str | None = None

    def stored(self) -> MediaValue | str | None:
        """Return what a row or a table's cell holds for it."""
        return self._value

    def _make(self, make: Callable[[], MediaValue | str]) -> None:
        with or_left_out(f"A wandb.{type(self).__name__}"):
            self._value = make()


class Image(Media):
    """What `skelly.Image` takes, with its rule for black and white. Overlays are not kept."""

    def __init__(
        self,
        data_or_path: Any,
        mode: str | None = None,
        caption: Any = None,
        grouping: Any = None,
        classes: Any = None,
        boxes: Any = None,
        masks: Any = None,
        file_type: str | None = None,
        normalize: bool = True,
    ) -> None:
        from skelly.tracking.media import image

        if any(overlay is not None for overlay in (boxes, masks)):
            warn("A wandb.Image is kept without its masks and boxes. Draw them on it to keep them.")
        if isinstance(data_or_path, Image):
            data_or_path = data_or_path.stored()
        self._make(lambda: image.Image(_in_colour(data_or_path, mode), _caption(caption)))

    @property
    def image(self) -> Any:
        """Its pixels, as a PIL image."""
        import PIL.Image

        value: Any = self._value
        return value and PIL.Image.open(io.BytesIO(value.encoded().content))


def _in_colour(data: Any, mode: str | None) -> Any:
    """A mode says how to read an array's channels."""
    if mode not in ("CMYK", "HSV", "YCbCr") or getattr(data, "dtype", None) != "uint8":
        return data
    import PIL.Image

    return PIL.Image.frombytes(mode, data.shape[1::-1], data.tobytes())


def _caption(caption: Any) -> Any:
    return caption if caption is None or is_real(unwrapped(caption)) else str(caption)


class Audio(Media):
    """What `skelly.Audio` takes."""

    def __init__(self, data_or_path: Any, sample_rate: Any = None, caption: Any = None) -> None:
        from skelly.tracking.media import audio

        rate = None if is_path(data_or_path) else sample_rate
        self._make(lambda: audio.Audio(data_or_path, rate, _caption(caption)))


class Video(Media):
    """A file, a file's bytes in a buffer, or frames by time, channel, height and width."""

    def __init__(
        self,
        data_or_path: Any,
        caption: Any = None,
        fps: Any = None,
        format: str | None = None,
        audio: Any = None,
    ) -> None:
        if audio is not None:
            warn("A wandb.Video is kept without its audio. Log that as a wandb.Audio.")
        self._make(lambda: _video(data_or_path, fps or _DEFAULT_FPS, _caption(caption)))


def _video(data: Any, fps: Any, caption: Any) -> MediaValue:
    from skelly.tracking.media import arrays, pixels, video

    if isinstance(data, io.BytesIO):
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "video")).write_bytes(data.getvalue())
            return video.Video(file, fps, caption)
    if is_array(data) and len(data.shape) >= 4:
        frames = arrays.as_array(data, "A video's frames are numbers")
        ordered = pixels.channels_last(frames, prefer_first=True)
        data = frames if ordered is None else ordered
    return video.Video(data, fps, caption)


class Histogram(Media):
    """Numbers to count, or the counts and edges that `numpy.histogram` returns."""

    def __init__(self, sequence: Any = None, np_histogram: Any = None, num_bins: int = 64) -> None:
        from skelly.tracking.media import histogram

        if np_histogram is None:
            self._make(lambda: histogram.Histogram(sequence, num_bins))
        else:
            self._make(lambda: histogram.of_counts(np_histogram[0], np_histogram[1]))


class Html(Media):
    """Markup, a file of it or its path. It is kept as text, which nothing ever renders."""

    def __init__(self, data: Any, inject: bool = True, data_is_not_path: bool = False) -> None:
        self._make(lambda: _markup(data, may_be_path=not data_is_not_path))

    @property
    def html(self) -> str:
        """The markup."""
        return str(self._value or "")


def _markup(data: Any, *, may_be_path: bool) -> str:
    if hasattr(data, "read"):
        if data.seekable():
            data.seek(0)
        data = data.read()
    elif may_be_path and is_path(data) and str(data).endswith(".html") and os.path.isfile(data):
        data = Path(data).read_bytes()
    return storable(data.decode(errors="replace") if isinstance(data, bytes) else str(data))


class _Unstorable(Media):
    """A kind for which skelly has no viewer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def stored(self) -> None:
        warn(
            f"skelly cannot store a wandb.{type(self).__name__}, so it is left out and training "
            "goes on. To keep it, write it to a file and call wandb.save()."
        )


class Object3D(_Unstorable):
    """A mesh or a point cloud, which is left out."""

    @classmethod
    def from_file(cls, *args: Any, **kwargs: Any) -> Object3D:
        """Take anything."""
        return cls()

    from_numpy = from_point_cloud = from_file


class Molecule(_Unstorable):
    """A molecule, which is left out."""

    @classmethod
    def from_smiles(cls, *args: Any, **kwargs: Any) -> Molecule:
        """Take anything."""
        return cls()

    from_rdkit = from_smiles


class Plotly(_Unstorable):
    """A plotly figure, which is left out."""


class Graph(_Unstorable):
    """A model's graph, which is left out."""


class Classes(_Unstorable):
    """The names of a mask's classes, which are left out."""


class JoinedTable(_Unstorable):
    """Two tables that W&B's pages join, which is left out."""


class Chart(Media):
    """A chart of `wandb.plot`. Its data is kept, under its name with `_table` after it."""

    def __init__(self, table: Media | None) -> None:
        self.table = table

    def stored(self) -> MediaValue | str | None:
        """Return its table as it is now."""
        return None if self.table is None else self.table.stored()


def converted(name: str, value: Any) -> dict[str, Any]:
    """Return a row's entry for a logged value that is no number or dict; none if it is left out."""
    with or_left_out(f"The value of {name!r}"):
        stored = _stored(name, value)
        if isinstance(stored, str) and len(stored) > _LONGEST_TEXT:
            stored = _column("html" if isinstance(value, Html) else "text", [stored])
        if stored is not None:
            return {f"{name}_table" if isinstance(value, Chart) else name: stored}
    return {}


def _stored(name: str, value: Any) -> Any:
    if isinstance(value, Media):
        return value.stored()
    if value is None or isinstance(value, MediaValue | str) or is_real(value):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | tuple | Set | range):
        return _of_list(name, list(value))
    if is_picture(value):
        return Image(value).stored()
    if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.DataFrame):
        from skelly.tracking.media.table import Table

        return Table(value.reset_index(drop=True))
    if is_array(value):
        if (size := math.prod(value.shape)) > _LONGEST_LIST:
            return Histogram(value, num_bins=_LONGEST_LIST).stored()
        return value if size == 1 else _as_text(value)
    if hasattr(value, "__fspath__") or hasattr(value, "isoformat"):
        return value.isoformat() if hasattr(value, "isoformat") else str(value)
    if hasattr(value, "numpy"):  # TensorFlow's tensors have no `item`.
        return _stored(name, value.numpy())
    raise SkellyError(
        f"skelly cannot store the {type(value).__name__} {brief(value)}. To keep it, write it to "
        "a file and call wandb.save()."
    )


def is_picture(value: Any) -> bool:
    """Recognise a PIL image, a matplotlib figure or axes, and pyplot itself."""
    figure = getattr(value, "figure", None)
    return hasattr(value, "getbands") or hasattr(value, "savefig") or hasattr(figure, "savefig")


def _of_list(name: str, values: list[Any]) -> Any:
    if not any(isinstance(each, Media | MediaValue) or is_picture(each) for each in values):
        return _as_text(values) if values else None
    stored = [found for each in values if (found := _stored(name, each)) is not None]
    if all(isinstance(each, Html) for each in values):
        return _column("html", stored)
    return listed(name, stored) or None


def _column(name: str, cells: list[Any]) -> MediaValue:
    from skelly.tracking.media.table import Table

    return Table({name: cells})


def _as_text(values: Any) -> str:
    return json.dumps(values, default=plain, ensure_ascii=False).encode(errors="replace").decode()


def plain(value: Any) -> Any:
    """Return what JSON can hold of a value that it does not know: at worst, its text."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Set | range) else str(value)
