"""What TensorBoard's events hold, as plain values."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base.values import Value
from skelly.errors import BadFile
from skelly.folder.record import Status
from skelly.importers.runs import Attachment, SourcePoint
from skelly.importers.tools.tensorboard import media
from skelly.interop.event_files import HEADED_TABLE, TEXT_SUFFIX, EventFile, messages, number_in

MAX_TEXT_BYTES = 100_000

_STRING = 7
_NOUNS = {
    "custom_scalars": "chart layouts",
    "graph_def": "graphs",
    "graph_keras_model": "graphs",
    "mesh": "parts of meshes",
    "meta_graph_def": "graphs",
    "obsolete_old_style_histogram": "histograms of an obsolete form",
    "pr_curves": "precision-recall curves",
    "tagged_run_metadata": "profiles",
}
_STATUSES: dict[int, Status] = {1: "completed", 2: "failed", 3: "running"}
_START = 1
_START_BYTES = b"\x08\x01"  # `SessionLog.status = START`, which spares parsing most other events.
_EXACT_IN_A_FLOAT = 2**53


class Restart(NamedTuple):
    """A writer's `purge_step`: what it logged before, from `step` on, was abandoned."""

    time: float
    step: int
    file: int = 0
    event: int = 0


def restarts_in(files: Sequence[EventFile]) -> list[Restart]:
    """Find the restarts in one folder's files."""
    return [
        Restart(event.wall_time, event.step, index, number)
        for index, file in enumerate(files)
        for number, event in file.numbered_events(containing=_START_BYTES)
        if event.session_log.status == _START
    ]


class Contents:
    """Turns events into points, and gathers whatever else they hold.

    Attributes:
        params: The hyper-parameters so far.
        status: How the last session ended, if that is recorded.
    """

    def __init__(self) -> None:
        self.params: dict[str, Any] = {}
        self.status: Status | None = None
        self.left_out: Counter[str] = Counter()

    def points(
        self, files: Sequence[EventFile], restarts: Sequence[Restart] = ()
    ) -> Iterator[SourcePoint]:
        """Yield the scalars, texts and media of one folder's files that no restart abandons."""
        plugins: dict[str, str] = {}  # Writers name a tag's plugin only in its first event.
        for index, file in enumerate(files):
            ahead = [restart for restart in restarts if restart.file >= index]
            turns = {restart.event for restart in ahead if restart.file == index}
            limit = min((restart.step for restart in ahead), default=math.inf)
            for number, event in file.numbered_events():
                step, values = event.step, event.summary.value
                if number in turns:
                    later = (r.step for r in ahead if (r.file, r.event) > (index, number))
                    limit = min(later, default=math.inf)
                if not values and (noun := _NOUNS.get(event.WhichOneof("what"))):
                    self.left_out[noun] += 1
                for item in values:
                    tag, value = item.tag, item.simple_value
                    if not value and not item.HasField("simple_value"):
                        tag = tag or item.node_name
                        value = self._other_value(item, plugins, file.path)
                        if value is None:
                            continue
                        if type(value) is str or plugins[item.tag] == "text":
                            tag = tag.removesuffix(TEXT_SUFFIX)
                    if step < limit:
                        yield event.wall_time, step, tag, value
                    else:
                        self.left_out["values abandoned by a restart with purge_step"] += 1

    def _other_value(
        self, item: Any, plugins: dict[str, str], path: Path
    ) -> Value | list[Attachment] | None:
        plugin = plugins.get(item.tag)
        if not plugin:
            plugin = plugins[item.tag] = item.metadata.plugin_data.plugin_name
        if plugin == "hparams":
            self._read_session(item.metadata.plugin_data.content, path)
            return None
        kind = item.WhichOneof("value")
        if (form := plugin if kind == "tensor" else kind) in media.NOUNS:
            try:
                return media.attachments(item, form) or None
            except ValueError:
                self.left_out[f"{media.NOUNS[form]} that cannot be read"] += 1
                return None
        if kind != "tensor" or plugin not in ("scalars", "text", ""):
            self.left_out[_NOUNS.get(plugin or kind, "summaries of other kinds")] += 1
            return None
        tensor = item.tensor
        is_table = item.metadata.summary_description == HEADED_TABLE
        if is_table or any(dimension.size != 1 for dimension in tensor.tensor_shape.dim):
            noun = "tensors"
            if plugin == "text":
                noun = "tables of text that are empty or have over two dimensions"
                with contextlib.suppress(ValueError):
                    return media.text_table(tensor, item.metadata.summary_description)
        elif tensor.dtype == _STRING and plugin == "text":
            text: bytes = b"".join(tensor.string_val)
            if len(text) <= MAX_TEXT_BYTES:
                return text.decode(errors="replace")
            noun = f"texts of over {MAX_TEXT_BYTES:,} bytes"
        elif (number := number_in(tensor)) is not None:
            return number
        else:
            noun = "tensors"
        self.left_out[noun] += 1
        return None

    def _read_session(self, content: bytes, path: Path) -> None:
        from google.protobuf.message import DecodeError

        try:
            data = messages("plugins.hparams.plugin_data_pb2").HParamsPluginData.FromString(content)
        except DecodeError:
            raise BadFile(
                f"The hyper-parameters in {path} are not in TensorBoard's format. Move the file "
                "away to import the rest of its run."
            ) from None
        if data.HasField("session_start_info"):
            self.params.update(_plain_fields(data.session_start_info.hparams))
            self.status = None
        elif data.HasField("session_end_info"):
            self.status = _STATUSES.get(data.session_end_info.status)


def _plain_fields(fields: Any) -> dict[str, Any]:
    return {name: _plain(fields[name]) for name in sorted(fields)}


def _plain(value: Any) -> Any:
    match value.WhichOneof("kind"):
        case "number_value":
            number = value.number_value
            is_whole = number.is_integer() and abs(number) <= _EXACT_IN_A_FLOAT
            return int(number) if is_whole else number
        case "list_value":
            return [_plain(item) for item in value.list_value.values]
        case "struct_value":
            return _plain_fields(value.struct_value.fields)
        case "string_value" | "bool_value" as kind:
            return getattr(value, kind)
    return None
