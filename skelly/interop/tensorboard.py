"""A stand-in for TensorBoard's `SummaryWriter`, as torch and tensorboardX spell it."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any

from skelly.base import files
from skelly.base.messages import only_warning, warn
from skelly.base.metric_names import is_split
from skelly.base.params import flatten_params
from skelly.base.secrets import scrub
from skelly.base.text import storable
from skelly.base.values import is_real, same, unwrapped
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.interop.loggers.trial_link import TrialLink
from skelly.tracking.runtime import writers_links

__all__ = ["SummaryWriter"]

_MAX_FILE_NAME_CHARS = 60


def _unsupported(method: str) -> Callable[..., None]:
    def ignore(self: object, *args: Any, **kwargs: Any) -> None:
        warn(f"SummaryWriter.{method} records nothing. Keep a file with skelly.artifact().")

    return ignore


class SummaryWriter:
    """Writes scalars, hyper-parameters, images and text to a trial, and no event files.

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
        self._unnumbered: Counter[str] = Counter()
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
        """Keep an image as `artifacts/TAG/STEP.png`."""
        from skelly.interop.loggers.pictures import picture

        self._keep(tag, global_step, ".png", lambda to: picture(img_tensor, dataformats).save(to))

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Keep a batch of images as one grid."""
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
        """Keep a matplotlib figure, or a list of them, as images."""
        step, is_list = self._step(tag, global_step), isinstance(figure, list)
        for index, each in enumerate(figure if is_list else [figure]):
            self._keep(tag, step, f"-{index}.png" if is_list else ".png", each.savefig)
            if close and "matplotlib.pyplot" in sys.modules:
                sys.modules["matplotlib.pyplot"].close(each)

    def add_text(
        self,
        tag: str,
        text_string: str,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Keep text as `artifacts/TAG/STEP.md`."""
        text = storable(scrub(str(text_string)))
        self._keep(tag, global_step, ".md", lambda to: to.write_text(text, encoding="utf-8"))

    # A trial has no place for these. Each warns once, so that a script still runs.
    add_audio = _unsupported("add_audio")
    add_custom_scalars = _unsupported("add_custom_scalars")
    add_custom_scalars_marginchart = _unsupported("add_custom_scalars_marginchart")
    add_custom_scalars_multilinechart = _unsupported("add_custom_scalars_multilinechart")
    add_embedding = _unsupported("add_embedding")
    add_graph = _unsupported("add_graph")
    add_histogram = _unsupported("add_histogram")
    add_histogram_raw = _unsupported("add_histogram_raw")
    add_image_with_boxes = _unsupported("add_image_with_boxes")
    add_mesh = _unsupported("add_mesh")
    add_onnx_graph = _unsupported("add_onnx_graph")
    add_openvino_graph = _unsupported("add_openvino_graph")
    add_pr_curve = _unsupported("add_pr_curve")
    add_pr_curve_raw = _unsupported("add_pr_curve_raw")
    add_tensor = _unsupported("add_tensor")
    add_video = _unsupported("add_video")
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

    def _step(self, tag: str, given: Any) -> Any:
        if given is not None:
            return given
        self._unnumbered[tag] += 1
        return self._unnumbered[tag] - 1

    def _prefixed(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            tag if str(tag).startswith(self._prefix) else f"{self._prefix}{tag}": value
            for tag, value in values.items()
        }

    def _log(self, values: Mapping[str, Any], step: Any) -> None:
        if link := self._opened():
            self._last_step = step
            link.log(self._prefixed(values), _whole(step))

    def _keep(self, tag: str, step: Any, ending: str, write: Callable[[Path], object]) -> None:
        """Have `write` make `artifacts/TAG/STEP`, whatever characters the tag holds."""
        if (link := self._opened()) is None:
            return
        name = _file_name(f"{_whole(self._step(tag, step))!s:0>6}") + ending
        with link.writing() as recorder, only_warning():
            if recorder is not None:
                parts = [_file_name(part) for part in f"{self._prefix}{tag}".split("/") if part]
                folder = TrialDir(recorder.dir).artifacts.joinpath(*parts)
                folder.mkdir(parents=True, exist_ok=True)
                with files.replacing(folder / name) as draft:
                    write(draft)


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
