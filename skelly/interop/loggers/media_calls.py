"""The calls with which the frameworks' loggers take media, named as in Lightning's W&B logger."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from skelly.base.text import brief
from skelly.errors import SkellyError
from skelly.interop.loggers.trial_link import TrialLink
from skelly.tracking.media.audio import Audio
from skelly.tracking.media.image import Image
from skelly.tracking.media.table import Table
from skelly.tracking.media.value import MediaValue
from skelly.tracking.media.video import Video


class MediaCalls:
    """Each call logs one row on rank 0, by default at the framework's present step."""

    _link: TrialLink

    def _is_writing_rank(self) -> bool:
        raise NotImplementedError

    def _present_step(self) -> int | None:
        raise NotImplementedError

    def log_image(
        self, key: str, images: Sequence[Any], step: int | None = None, *, caption: Any = None
    ) -> None:
        """Log a list of what `skelly.Image` takes, with a list of captions or one for all."""
        self._log_media(key, step, lambda: _each(Image, images, caption=caption))

    def log_audio(
        self,
        key: str,
        audios: Sequence[Any],
        step: int | None = None,
        *,
        sample_rate: Any = None,
        caption: Any = None,
    ) -> None:
        """Log a list of what `skelly.Audio` takes. Each option is a list, or one value for all."""
        options = {"sample_rate": sample_rate, "caption": caption}
        self._log_media(key, step, lambda: _each(Audio, audios, **options))

    def log_video(
        self,
        key: str,
        videos: Sequence[Any],
        step: int | None = None,
        *,
        fps: Any = 10,
        caption: Any = None,
        format: Any = None,
    ) -> None:
        """Log a list of what `skelly.Video` takes, with options as in `log_audio`.

        `format` is W&B's, and has no effect.
        """
        self._log_media(key, step, lambda: _each(Video, videos, fps=fps, caption=caption))

    def log_table(
        self,
        key: str,
        columns: Iterable[str] | None = None,
        data: Any = None,
        dataframe: Any = None,
        step: int | None = None,
    ) -> None:
        """Log a `skelly.Table` of `data` or of `dataframe`."""
        if data is not None and dataframe is not None:
            raise SkellyError(
                f"The table {key!r} has both data and a dataframe. Give one.", kind="conflict"
            )
        rows = dataframe if data is None else data
        self._log_media(key, step, lambda: Table([] if rows is None else rows, columns))

    def log_text(
        self,
        key: str,
        columns: Iterable[str] | None = None,
        data: Any = None,
        dataframe: Any = None,
        step: int | None = None,
    ) -> None:
        """Log text as a table, as `log_table` does."""
        self.log_table(key, columns, data, dataframe, step)

    def _log_media(self, key: str, step: int | None, make: Callable[[], object]) -> None:
        if not self._is_writing_rank():
            return
        try:
            value = make()
        except SkellyError as error:
            raise SkellyError(f"Cannot log {key!r}: {error}", kind=error.kind) from None
        self._link.log({key: value}, self._present_step() if step is None else step)


def _each(make: Callable[..., MediaValue], given: Any, **options: Any) -> list[MediaValue]:
    if not isinstance(given, list | tuple):
        raise SkellyError(f"give a list, even of one, not {brief(given)}.")
    columns = {name: _for_each(name, option, len(given)) for name, option in options.items()}
    return [
        data
        if isinstance(data, MediaValue) and make is not Image
        else make(data, **{name: column[at] for name, column in columns.items()})
        for at, data in enumerate(given)
    ]


def _for_each(name: str, option: Any, count: int) -> list[Any]:
    if not isinstance(option, list | tuple) and not getattr(option, "shape", ()):
        return [option] * count
    if len(option) != count:
        raise SkellyError(f"{name} lists {len(option)} values for {count}. Give one for each.")
    return list(option)


def has_media(value: Any) -> bool:
    """Say whether a value of a framework's dict is media, or holds any."""
    if isinstance(value, Mapping):
        return any(map(has_media, value.values()))
    parts = value if isinstance(value, list | tuple) else [value]
    return any(isinstance(part, MediaValue) for part in parts)
