"""The report as one HTML file, kept small enough to mail."""

from __future__ import annotations

import time
from pathlib import Path

import orjson

from skelly.base import files
from skelly.base.text import storable
from skelly.dashboard import data
from skelly.dashboard.confinement import confined
from skelly.dashboard.page import build_page
from skelly.dashboard.parts import PARTS
from skelly.errors import SkellyError
from skelly.postprocess.findings import Question
from skelly.postprocess.project import Project
from skelly.postprocess.view import View
from skelly.report.documents import Document

_DATA_BYTES = 9_000_000


def write_html(
    project: Project,
    path: files.StrPath,
    question: Question | None = None,
    where: str | None = None,
) -> Path:
    """Write the report and return its path. The best trials get the most room."""
    target = files.absolute(path)
    if target.is_dir():
        raise SkellyError(f"{target} is a folder. Name a file, such as {target / 'report.html'}.")
    page = View.read(project.index, lambda view: _page(view, question or Question(), where))
    try:
        with files.replacing(target) as draft:
            draft.write_bytes(page.encode())
    except OSError as error:
        raise SkellyError(f"Cannot write {target}: {error.strerror}.", kind="io") from None
    return target


def _page(whole: View, question: Question, where: str | None) -> str:
    project = confined(whole)
    view = project.where(where, question.metric, question.mode)
    _check(view, question)
    snapshots, left_out = _gather(view, question)
    about = {
        "project": storable(view.project.path.name),
        "snapshot": {
            "taken_at": time.time(),
            "where": where and storable(where),
            "trials": len(view.trials),
            "of_trials": len(project.trials),
            "left_out": left_out,
        },
    }
    return build_page(about, orjson.dumps(snapshots))


def _check(view: View, question: Question) -> None:
    """Refuse a mistake in a flag here, and not in the page that someone else will open."""
    if view.trials and question.is_about_configurations:
        view.findings(question)
    elif question.metric is not None:
        view.choose_mode(view.choose_metric(question.metric)[0], question.mode)


def _gather(view: View, question: Question) -> tuple[Document, list[str]]:
    """Give each part its share of the room that is left, so that what one spares is not lost."""
    snapshots, left_out = {}, []
    room, shares = _DATA_BYTES, sum(share for _, share in PARTS.values())
    for name, (part, share) in PARTS.items():
        snapshot = part.snapshot(view, question, max(room, 0) * share // shares)
        left_out += snapshot.get("left_out", [])
        text = data.to_json(snapshot)
        snapshots[name] = orjson.Fragment(text)
        room -= len(text) + 5 * text.count(b"<")  # Each "<" becomes six characters in the page.
        shares -= share
    return snapshots, left_out
