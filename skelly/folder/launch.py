"""How a trial was started: its script, and the flags and config that gave its parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from skelly.folder.document import Document, Key


class Launch(Document):
    """A record's `launch`. Every key may be absent. See docs/reference/format.md."""

    script = Key[str | None](None)
    module = Key[str | None](None)
    function = Key[str | None](None)
    picked = Key[str | None](None)
    block = Key[int | None](None)
    start_dir = Key[str | None](None)

    style = Key[Literal["argparse", "decorator", "call"] | None](None)
    argv = Key[Sequence[str]](())
    script_argv = Key[Sequence[str] | None](None)
    job_argv = Key[Sequence[str] | None](None)
    config = Key[Mapping[str, Any]]({})
    types = Key[Mapping[str, Any]]({})
    dataclasses = Key[Mapping[str, list[str]]]({})
    checked = Key[Sequence[str]](())

    sweep = Key[Mapping[str, Any] | None](None)
    rerun_of = Key[str | None](None)
    imported = Key[Mapping[str, Any] | None](None)
