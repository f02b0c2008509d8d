"""A stand-in for TensorBoard's `SummaryWriter`, as torch and tensorboardX spell it."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any, TypeVar, cast

from skelly.base import files
from skelly.base.messages import only_warning, warn
from skelly.base.metric_names import is_split
from skelly.base.params import flatten_params
from skelly.base.secrets import scrub
from skelly.base.signatures import signature_of
from skelly.base.text import storable
from skelly.base.values import is_real, same, unwrapped
from skelly.errors import SkellyError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.interop.loggers.trial_link import TrialLink
from skelly.tracking.media.table import Table
from skelly.tracking.runtime import writers_links

__all__ = ["SummaryWriter"]

_MAX_FILE_NAME_CHARS = 60

# Takes the end of an artifact's name, and its content.
_KeepArtifact = Callable[[str, bytes], None]
_Method = TypeVar("_Method", bound=Callable[..., None])


def _summaries() -> ModuleType:
    """A script that logs only scalars loads neither NumPy nor Pillow."""
    from skelly.interop.loggers import summaries

    return summaries


def _unsupported(method: str) -> Callable[..., None]:
    def ignore(self: object, *args: Any, **kwargs: Any) -> None:
        warn(f"SummaryWriter.{method} records nothing. Keep a file with skelly.artifact().")

    return ignore


def _forgiving(method: _Method) -> _Method:
    """skelly 0.1.0 ignored these calls, whatever they were given, so none may end a script."""
    known = signature_of(method).parameters

    @functools.wraps(method)
    def forgiving(*args: Any, **kwargs: Any) -> None:
        what = f"SummaryWriter.{method.__name__}"
        for name in kwargs.keys() - known.keys():
            warn(f"{what} has no argument {name!r}, and goes on without it.")
            del kwargs[name]
        try:
            method(*args, **kwargs)
        except Exception as error:  # noqa: BLE001
            warn(f"Training goes on, but a call of {what} is not recorded: {error}", key=what)

    return cast(_Method, forgiving)


class SummaryWriter:
    """Writes scalars, hyper-parameters, media and text to a trial, and no event files.

    Args:
        log_dir: Names the trial. Writers of `NAME/train` and `NAME/val` share the trial `NAME`.
        comment: Names the trial, if there is no `log_dir`.
        logdir: tensorboardX's spelling of `log_dir`.
        project: The project's folder. Default: `$SKELLY_PROJECT`, else `proj`.

    The other arguments tune event files, and have no effect.
    """

    _link: TrialLink | None
    _writers: weakref.WeakSet[SummaryWriter]

    def __init__(
        self,
        log_dir: files.StrPath | None = None,
        comment: str | None = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        write_to_disk: bool = True,
        *,
        logdir: files.StrPath | None = None,
        comet_config: object = None,
        project: files.StrPath | None = None,
    ) -> None:
        self._reset(None)
        self._folder = os.fspath(log_dir or logdir or "")
        if not write_to_disk:
            return
        if purge_step:
            warn(
                f"purge_step={purge_step} has no effect: a restarted script logs to a new trial. "
                "To go on with one, use skelly.trial(resume=...) and restore_checkpoint()."
            )
        if self._folder and "://" not in self._folder:
            with only_warning():  # Scripts count on the folder, to save into.
                files.absolute(self._folder).mkdir(parents=True, exist_ok=True)
        self._link, self._writers, self._prefix = _share_for(self._folder, comment, project)
        self._writers.add(self)
        self._link.open()

    def _reset(self, link: TrialLink | None) -> None:
        self._link, self._prefix, self._folder = link, "", ""
        self._writers = weakref.WeakSet()
        self._unnumbered: Counter[Hashable] = Counter()
        self._hparams: dict[str, Any] = {}
        self._last_step: Any = 0

    def get_logdir(self) -> str:
        """Return the folder that was given, else the trial's directory."""
        return self._folder or (str(self._link.dir) if self._link else "")

    log_dir = logdir = property(get_logdir)

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
        *,
        display_name: str = "",
        summary_description: str = "",
    ) -> None:
        """Log the metric `tag`."""
        self._log({tag: scalar_value}, self._step(tag, global_step))

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log one row, with the metrics `main_tag/tag`."""
        values = {f"{main_tag}/{tag}": value for tag, value in tag_scalar_dict.items()}
        self._log(values, self._step(main_tag, global_step))

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: object = None,
        run_name: str | None = None,
        global_step: int | None = None,
        *,
        name: str | None = None,
    ) -> None:
        """Record parameters and their results. Other values for the same names are a new trial."""
        if (link := self._opened()) is None:
            return
        step = self._last_step if global_step is None else global_step
        with only_warning():
            params = flatten_params(hparam_dict)
            if all(same(value, self._hparams.get(key, value)) for key, value in params.items()):
                self._hparams |= params
                link.add_params(params)
                self._log(metric_dict or {}, step)
            else:
                name = run_name or name or link.name
                other = TrialLink("writer", ProjectDir.of(TrialDir(link.dir)), params, name=name)
                other.start()
                other.log(self._prefixed(metric_dict or {}), step)
                other.end()

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log an image, and keep it as `artifacts/TAG/STEP.png` too."""
        self._log_images(
            tag, global_step, lambda: {"": _summaries().picture(img_tensor, dataformats)}
        )

    @_forgiving
    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: Sequence[str] | None = None,
    ) -> None:
        """Log an image with boxes drawn on it, each given as left, top, right and bottom."""

        def drawn() -> dict[str, Any]:
            picture = _summaries().picture(img_tensor, dataformats)
            return {"": _summaries().with_boxes(picture, box_tensor, labels, rescale)}

        self._log_images(tag, self._step_apart(tag, global_step), drawn)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Log a batch of images as one grid."""
        if isinstance(img_tensor, list) and "N" not in dataformats.upper():
            dataformats = f"N{dataformats}"  # tensorboardX names the axes of a list's items.
        self.add_image(tag, img_tensor, global_step, dataformats=dataformats)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: int | None = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """Log a matplotlib figure, or a list of them, as images."""
        is_list = isinstance(figure, list)
        figures = {f"-{at}": each for at, each in enumerate(figure)} if is_list else {"": figure}
        self._log_images(tag, global_step, lambda: figures)
        if close and "matplotlib.pyplot" in sys.modules:
            for each in figures.values():
                sys.modules["matplotlib.pyplot"].close(each)

    @_forgiving
    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: int | None = None,
        sample_rate: int = 44_100,
        walltime: float | None = None,
    ) -> None:
        """Log a sound."""
        step = self._step_apart(tag, global_step)
        self._log_media(tag, step, lambda _: _summaries().Audio(snd_tensor, sample_rate))

    @_forgiving
    def add_video(
        self,
        tag: str,
        vid_tensor: Any,
        global_step: int | None = None,
        fps: float = 4,
        walltime: float | None = None,
        dataformats: str = "NTCHW",
    ) -> None:
        """Log a batch of videos as one grid."""
        step = self._step_apart(tag, global_step)
        self._log_media(tag, step, lambda _: _summaries().video(vid_tensor, dataformats, fps))

    @_forgiving
    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: int | None = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Log a histogram. `bins` is their number or their edges; a method's name gives 64."""
        step = self._step_apart(tag, global_step)
        self._log_media(tag, step, lambda _: _summaries().histogram(values, bins, max_bins))

    @_forgiving
    def add_histogram_raw(
        self,
        tag: str,
        min: float,
        max: float,
        num: int,
        sum: float,
        sum_squares: float,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log a histogram, given each bucket's upper limit and count."""
        given = min, max, bucket_limits, bucket_counts
        step = self._step_apart(tag, global_step)
        self._log_media(tag, step, lambda _: _summaries().raw_histogram(*given))

    def add_text(
        self,
        tag: str,
        text_string: str,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log text as a table of one cell, and keep it as `artifacts/TAG/STEP.md` too."""

        def table(keep: _KeepArtifact) -> Table:
            """As a metric, it would add a row and a column to the script's frames."""
            text = storable(scrub(str(text_string)))
            keep(".md", text.encode())
            return Table([{"text": text}])

        self._log_media(tag, global_step, table)

    # A trial has no place for these. Each warns once, so that a script still runs.
    add_custom_scalars = _unsupported("add_custom_scalars")
    add_custom_scalars_marginchart = _unsupported("add_custom_scalars_marginchart")
    add_custom_scalars_multilinechart = _unsupported("add_custom_scalars_multilinechart")
    add_embedding = _unsupported("add_embedding")
    add_graph = _unsupported("add_graph")
    add_mesh = _unsupported("add_mesh")
    add_onnx_graph = _unsupported("add_onnx_graph")
    add_openvino_graph = _unsupported("add_openvino_graph")
    add_pr_curve = _unsupported("add_pr_curve")
    add_pr_curve_raw = _unsupported("add_pr_curve_raw")
    add_tensor = _unsupported("add_tensor")
    export_scalars_to_json = _unsupported("export_scalars_to_json")

    def flush(self) -> None:
        """Do nothing: each call has written its data by the time it returns."""

    def close(self) -> None:
        """End the writer's own trial, unless another writer still uses it."""
        error = sys.exc_info()[1]  # In a `finally`, the error is on its way out.
        self._close(None if isinstance(error, StopIteration) else error)

    def __enter__(self) -> SummaryWriter:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._close(error)

    def _close(self, error: BaseException | None) -> None:
        self._writers.discard(self)
        if self._link is not None and not self._writers:
            self._link.end(error)

    def _opened(self) -> TrialLink | None:
        """As in TensorBoard, writing to a closed writer opens it again."""
        if self._link is not None and not self._link.is_open:
            self._writers.add(self)
            self._link.open()
        return self._link

    def _step(self, tag: Hashable, given: Any) -> Any:
        if given is not None:
            return given
        self._unnumbered[tag] += 1
        return self._unnumbered[tag] - 1

    def _step_apart(self, tag: str, given: Any) -> Any:
        """Count without moving the steps of a scalar that has the same tag."""
        return self._step(("media", tag), given)

    def _prefixed(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            tag if str(tag).startswith(self._prefix) else f"{self._prefix}{tag}": value
            for tag, value in values.items()
        }

    def _log(self, values: Mapping[str, Any], step: Any) -> None:
        if link := self._opened():
            self._last_step = step
            link.log(self._prefixed(values), _whole(step))

    def _log_images(self, tag: str, step: Any, pictures: Callable[[], dict[str, Any]]) -> None:
        """Log pictures, given by what their artifacts' names have after the step."""

        def images(keep: _KeepArtifact) -> object:
            made = {end: _summaries().Image(each) for end, each in pictures().items()}
            for end, image in made.items():
                keep(f"{end}.png", image.encoded().content)
            return list(made.values())

        self._log_media(tag, step, images)

    def _log_media(self, tag: str, step: Any, make: Callable[[_KeepArtifact], object]) -> None:
        """Log media, which only the rank that writes ever makes."""
        if (link := self._opened()) is None:
            return
        step = _whole(self._step(tag, step))
        with link.writing() as recorder:
            if recorder is None:
                return
            try:
                value = make(functools.partial(self._keep, recorder.trial, tag, step))
            except (SkellyError, OSError) as error:
                warn(f"Training goes on, but {tag!r} is not recorded: {error}")
                return
        link.log(self._prefixed({tag: value}), step)

    def _keep(self, trial: TrialDir, tag: str, step: Any, ending: str, content: bytes) -> None:
        """Write `artifacts/TAG/STEP`, whatever characters the tag holds."""
        parts = [_file_name(part) for part in f"{self._prefix}{tag}".split("/") if part]
        folder = trial.artifacts.joinpath(*parts)
        folder.mkdir(parents=True, exist_ok=True)
        with files.replacing(folder / (_file_name(f"{step!s:0>6}") + ending)) as draft:
            draft.write_bytes(content)


class BorrowedWriter(SummaryWriter):
    """Writes to the trial of a logger, which starts and ends it."""

    def __init__(self, link: TrialLink | None) -> None:
        self._reset(link)

    def _opened(self) -> TrialLink | None:
        return self._link

    def _close(self, error: BaseException | None) -> None:
        pass


def _share_for(
    log_dir: str, comment: str | None, project: files.StrPath | None
) -> tuple[TrialLink, weakref.WeakSet[SummaryWriter], str]:
    """Return a new writer's trial, that trial's open writers, and the prefix of its metrics."""
    name, key, prefix = (comment or "").strip("_- ") or None, object(), ""
    if log_dir:
        folder = files.absolute(log_dir)
        if is_split(folder.name):
            prefix, folder = f"{folder.name}/", folder.parent
        name, key = _trial_name(folder), folder
    for link, writers in writers_links.values():
        if not writers:  # Dropped without close(), as in a loop over configurations.
            link.end()
    project = ProjectDir(project).path
    fresh = TrialLink("writer", project, name=name)
    return *writers_links.setdefault((project, key), (fresh, weakref.WeakSet())), prefix


def _trial_name(folder: Path) -> str | None:
    is_below = folder.is_relative_to(Path.cwd())
    return "/".join(folder.relative_to(Path.cwd()).parts if is_below else folder.parts[-2:]) or None


def _file_name(text: str) -> str:
    return re.sub(r"^\.|\.$|[^\w .@=+-]", "_", text[:_MAX_FILE_NAME_CHARS])


def _whole(step: Any) -> Any:
    """TensorBoard cuts a fractional step short."""
    if type(step) is not int and is_real(number := unwrapped(step)):
        with contextlib.suppress(OverflowError, ValueError):  # Infinity and NaN.
            return int(number)
    return step
