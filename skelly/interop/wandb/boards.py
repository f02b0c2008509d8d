"""`sync_tensorboard`: what a script hands to a writer of event files goes to its run as well."""

from __future__ import annotations

import functools
import gc
import os
import sys
import tempfile
import weakref
from pathlib import Path
from types import ModuleType
from typing import Any

from skelly.base.messages import only_warning, warn
from skelly.base.secrets import scrub
from skelly.base.text import storable
from skelly.base.values import is_real
from skelly.tracking import runtime

# torch's SummaryWriter writes through the first.
_WRITERS = ("tensorboard.summary.writer.event_file_writer", "tensorboardX.event_file_writer")
_STEP = "global_step"
_AMONG = "_skelly_among"  # On a writer: the folders of the first run that had it.


class _Folders:
    """The folders that one run's events go to. Each but a lone one puts its name before tags."""

    def __init__(self) -> None:
        self.known: set[str] = set()
        self._prefixes: dict[str, str] = {}
        # Writers may be made before their run. Those that another run has had are no sign.
        kinds = tuple(_tapped)
        for each in gc.get_objects() if kinds else ():
            if issubclass(type(each), kinds) and _AMONG not in vars(each) and not _is_closed(each):
                self.add(each)

    def add(self, writer: Any) -> None:
        """Count a writer's folder, and those that an earlier run had beside it."""
        self.known |= {_folder_of(writer), *vars(writer).setdefault(_AMONG, self.known)}

    def prefix(self, writer: Any) -> str:
        """It is settled by the folder's first value, so that no curve changes its name."""
        if (folder := _folder_of(writer)) not in self._prefixes:
            self.add(writer)
            prefix = "".join(
                f"{part}/" for part in Path(folder).relative_to(self._top(folder)).parts
            )
            while prefix in self._prefixes.values():  # Two curves must not become one.
                prefix = f"{Path(folder).name}/{prefix}"
            self._prefixes[folder] = prefix
        return self._prefixes[folder]

    def _top(self, folder: str) -> str:
        if _root is not None and Path(folder).is_relative_to(_root):
            return _root
        return os.path.commonpath(self.known)


# What `patch` has asked for, which holds for every later run.
_is_patched = False
_root: str | None = None
_tapped: list[type] = []
_synced: weakref.WeakKeyDictionary[Any, _Folders] = weakref.WeakKeyDictionary()


def sync(run: Any) -> None:
    """Give this run the events that are written while it is `wandb.run`."""
    _listen()
    _synced[run] = _Folders()


def patch(
    save: bool = True,
    tensorboard_x: bool | None = None,
    pytorch: bool | None = None,
    root_logdir: str | os.PathLike[str] = "",
    **_: Any,
) -> None:
    """Give every run its events, with each tag after its folder's path in `root_logdir`."""
    global _is_patched, _root
    _is_patched, _root = True, os.path.abspath(root_logdir) if root_logdir else None
    _listen()


def unpatch() -> None:
    """Undo `patch` and `sync_tensorboard`."""
    global _is_patched, _root
    _is_patched, _root = False, None
    _synced.clear()


def has_writer(run: Any) -> bool:
    """Say whether some writer's events go to this run."""
    return run in _synced and bool(_synced[run].known)


@functools.cache
def _listen() -> None:
    for name in _WRITERS:  # Importing tensorboardX would load torch.
        runtime.imports.when_loaded(name, _tap)
    runtime.imports.when_loaded("tensorflow", _warn_of_tensorflow)


def _warn_of_tensorflow(_: ModuleType) -> None:
    warn(
        "sync_tensorboard follows the SummaryWriter of torch and of tensorboardX, and not "
        "tf.summary. Run `skelly import` on any event files that TensorFlow writes."
    )


def _tap(module: ModuleType) -> None:
    """Wrap the class's own methods, since callers may have imported it or made writers already."""
    writer_class = module.EventFileWriter
    start, add_event = writer_class.__init__, writer_class.add_event

    @functools.wraps(start)
    def starting(writer: Any, *args: Any, **kwargs: Any) -> None:
        start(writer, *args, **kwargs)
        _folder_of(writer)
        if (run := _listening_run()) is not None:
            _synced[run].add(writer)

    @functools.wraps(add_event)
    def adding(writer: Any, event: Any) -> None:
        add_event(writer, event)
        if event.summary.value and (run := _listening_run()) is not None:
            _record(run, _synced[run].prefix(writer), event)

    writer_class.__init__, writer_class.add_event = starting, adding
    _tapped.append(writer_class)


def _is_closed(writer: Any) -> bool:
    return bool(getattr(getattr(writer, "_async_writer", writer), "_closed", False))


def _folder_of(writer: Any) -> str:
    """Kept on the writer, as the script may change directory."""
    if "_skelly_folder" not in vars(writer):
        writer._skelly_folder = os.path.abspath(writer.get_logdir())
    return str(writer._skelly_folder)


def _listening_run() -> Any:
    run = sys.modules[__name__.rpartition(".")[0]].run
    if run is not None and _is_patched and run not in _synced:
        _synced[run] = _Folders()
    return run if run is not None and run in _synced else None


def _record(run: Any, prefix: str, event: Any) -> None:
    row = {}
    for item in event.summary.value:
        if item.HasField("simple_value"):
            row[prefix + item.tag] = item.simple_value
        else:
            with only_warning():
                row |= _other_value(prefix, item)
    if any(map(is_real, row.values())):  # A row of only media stays out of the numbers.
        row.setdefault(_STEP, event.step)
    if row:
        run._log_at(row, event.step)


def _other_value(prefix: str, item: Any) -> dict[str, Any]:
    from skelly.interop import event_files
    from skelly.interop.loggers import summaries
    from skelly.tracking.media.table import Table

    name, kind = prefix + item.tag, item.WhichOneof("value")
    plugin = item.metadata.plugin_data.plugin_name
    match plugin or kind:
        case "scalars" | "tensor" if _is_single(item.tensor):
            return {name: event_files.number_in(item.tensor)}
        case "text":
            texts = (each.decode(errors="replace") for each in item.tensor.string_val)
            table = Table([{"text": storable(scrub(text))} for text in texts])
            return {name.removesuffix(event_files.TEXT_SUFFIX): table}
        case "histo":
            found = item.histo
            limits, counts = list(found.bucket_limit), list(found.bucket)
            return {name: summaries.raw_histogram(found.min, found.max, limits, counts)}
        case "image":
            content = item.image.encoded_image_string
            make = summaries.Video if content.startswith(b"GIF") else summaries.Image
            return {name: _from_file(make, content)}
        case "audio":
            return {name: _from_file(summaries.Audio, item.audio.encoded_audio_string)}
    warn(f"TensorBoard's {plugin or kind!r} data is in the event files, and not in the trial.")
    return {}


def _is_single(tensor: Any) -> bool:
    return all(dimension.size == 1 for dimension in tensor.tensor_shape.dim)


def _from_file(make: Any, content: bytes) -> object:
    """Media take encoded bytes only from a file, which they read at once."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "event")
        path.write_bytes(content)
        return make(path)
