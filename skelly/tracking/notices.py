"""What rank 0 tells the other ranks, and how they know that it is meant for them.

No call here is collective, since rank 0 may open a trial alone. It leaves a notice in the project,
and in the process group's store, which needs no shared disk. A notice's topic says which line of
the script it comes from and how often that line has run, so a trial that only rank 0 opens does
not shift those after it.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from skelly.base import files
from skelly.errors import SkellyError
from skelly.folder import liveness
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.tracking import ranks, runtime
from skelly.tracking.boards import FolderBoard, StoreBoard

Notice = dict[str, Any]

# How long a rank waits for a notice that it can go on without.
PATIENCE_S = 10.0
POLL_S = 0.05
_START_APART_S = 10.0
_LIFE_S = 30 * 86_400


def call_site(*details: object) -> str:
    """Name the lines of the user's own code that led to this call."""
    lines = []
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        path = frame.f_code.co_filename
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        is_library = package == "skelly" or package in sys.stdlib_module_names
        if path.endswith(".py") and not is_library and "-packages" not in path:
            lines.append((os.path.basename(path), frame.f_lineno))
    return f"{zlib.crc32(ascii((lines, details)).encode()):08x}"


def next_topic(site: str) -> str:
    """Return the topic of the next notice from a place in the script."""
    runtime.turns[site] += 1
    return f"{runtime.turns[site]}-{site}"


def is_first(topic: str) -> bool:
    """Say whether a topic is the first from its place in the script."""
    return topic.startswith("1-")


def is_about(notice: Notice, project: ProjectDir) -> bool:
    """Say whether rank 0 means this project, which another node may mount at another path."""
    is_here = "trial" in notice and project.trial(TrialDir(notice["trial"]).id).exists()
    return is_here or os.path.realpath(notice["project"]) == os.path.realpath(project.path)


def post(project: ProjectDir, topic: str, content: Notice, *, is_awaited: bool) -> None:
    """As rank 0, leave a notice. One that no rank awaits is kept for those that may yet start."""
    if runtime.kept_apart:  # It only seems to be rank 0, whose notice it would write over.
        return
    notice = content | {"id": os.urandom(8).hex(), "project": str(project.path)}
    runtime.notices.append((project, topic, notice))
    if is_awaited:
        with contextlib.suppress(OSError):  # The trial itself says so, if it cannot be written.
            project.path.mkdir(parents=True, exist_ok=True)
        _publish(project, topic, notice)
        _clear_old(project)


def post_again() -> None:
    """Repeat the notices so far. Ranks that start late run the script from its top."""
    for earlier in list(runtime.notices):
        _publish(*earlier)


def _publish(project: ProjectDir, topic: str, notice: Notice) -> None:
    import json

    text = json.dumps(notice | {"process": liveness.this_process(), "at": time.time()})
    with contextlib.suppress(OSError):
        project.launches.mkdir(exist_ok=True)
        FolderBoard(project.launches / ranks.launch_name()).write(f"{topic}.json", text)
    if store := StoreBoard.of_group():
        store.write(f"{topic}.json", text)


def _clear_old(project: ProjectDir) -> None:
    with contextlib.suppress(OSError):
        for old in project.launches.iterdir():
            with contextlib.suppress(OSError):
                is_old = old.stat().st_mtime < time.time() - _LIFE_S
                if is_old and not TrialDir(old).exists():  # A trial that was set aside is kept.
                    files.remove(old)


class Seat:
    """Where one rank looks for one notice.

    An earlier launch on the same address left notices of the same names. So a rank signs for the
    one that it takes, and passes over any that its predecessor signed for.
    """

    def __init__(self, folder: Path, topic: str, holder: str, signature: str) -> None:
        self._folder, self._topic = FolderBoard(folder), topic
        self._holder, self._signature = holder, signature
        self.project = ProjectDir(folder.parents[1])
        self._first_seen: dict[str, str | None] = {}

    @classmethod
    def take(cls, project: ProjectDir, topic: str) -> Seat:
        """Return this process's seat for a topic."""
        return cls(
            project.launches / ranks.launch_name(), topic, ranks.label(), os.urandom(6).hex()
        )

    @classmethod
    def parse(cls, text: str) -> Seat:
        """Undo `str`, in a child of the rank."""
        return cls(Path(text).parent, *Path(text).name.split("."))

    def __str__(self) -> str:
        return str(self._folder.path / f"{self._topic}.{self._holder}.{self._signature}")

    def look(self, *, in_store: bool = True) -> Notice | None:
        """Take the notice, if rank 0 has left it."""
        store = StoreBoard.of_group() if in_store else None
        found = store and self._read(store, self._topic)
        # Without an address, another launch that is running now may have the same name.
        if not found and (store is None or ranks.has_address()):
            found = self._read(self._folder, self._topic)
        if found:
            self.sign(found, store)
        return found or None

    def has_store(self) -> bool:
        """Say whether rank 0 can be heard without a shared disk."""
        return StoreBoard.of_group() is not None

    def wait(self, look: Callable[[], Any] | None = None, *, afresh: bool = False) -> Any:
        """Look for a while, unless the last wait showed that rank 0 cannot be heard."""
        deadline = time.monotonic() + (PATIENCE_S if afresh or not runtime.waited_in_vain else 0)
        while not (found := (look or self.look)()) and time.monotonic() < deadline:
            time.sleep(POLL_S)
        runtime.waited_in_vain = not found
        return found

    def from_other_lines(self) -> list[Notice]:
        """List the notices of trials that rank 0 opened elsewhere in the script, oldest first."""
        turn = self._topic.partition("-")[0]
        names = (name for name in self._folder.names() if name.startswith(f"{turn}-"))
        topics = (name.removesuffix(".json") for name in names if name.endswith(".json"))
        found = [self._read(self._folder, topic) for topic in topics if topic != self._topic]
        return sorted((each for each in found if each and "trial" in each), key=lambda n: n["at"])

    def sign(self, notice: Notice, store: StoreBoard | None = None) -> None:
        """Mark a notice as taken by this seat."""
        mark = f"{notice['topic']}.{self._holder}", f"{notice['id']} {self._signature}"
        self._folder.write(*mark)
        if store is not None:
            store.write(*mark)

    def trial_of(self, notice: Notice) -> TrialDir:
        """Return a notice's trial. Nodes may mount one project at different paths."""
        told = TrialDir(notice["trial"])
        own = self.project.trial(told.id)
        return own if notice["is_in_project"] and (own.exists() or not told.exists()) else told

    def _read(self, board: FolderBoard | StoreBoard, topic: str) -> Notice | None:
        import json

        text = board.read(f"{topic}.json")
        is_new = self._first_seen.setdefault(f"{type(board).__name__} {topic}", text) != text
        if text is None:
            return None
        notice: Notice = json.loads(text) | {"topic": topic}
        signed, _, signature = (board.read(f"{topic}.{self._holder}") or "").partition(" ")
        if signed == notice["id"]:
            return notice if signature == self._signature else None
        # Only torchrun's store outlives a launch.
        is_ours = isinstance(board, StoreBoard) and not ranks.is_elastic()
        return notice if is_new or is_ours or self._is_of_this_launch(notice) else None

    def _is_of_this_launch(self, notice: Notice) -> bool:
        alive, started_at = liveness.is_alive(notice["process"]), liveness.started_at()
        if alive or notice["at"] >= started_at:
            return True
        if alive is not None:
            return False
        # Only torchrun starts the ranks of all machines together, and after their predecessors.
        if not ranks.is_elastic() and notice["at"] >= started_at - _START_APART_S:
            return True
        if "trial" not in notice:
            return False
        try:
            record = (trial := self.trial_of(notice)).read()
            is_its_attempt = record.latest.process == notice["process"]
            return is_its_attempt and trial.last_active(record) >= started_at
        except (SkellyError, OSError):
            return False


def as_rank_zero(project: ProjectDir, question: str, answer: Callable[[], Any]) -> Any:
    """Return rank 0's answer, as JSON, to a question whose answer changes as rank 0 goes on."""
    topic = next_topic(call_site(question))
    if ranks.is_follower():
        seat = Seat.take(project, topic)
        notice = seat.wait() or {}
        if notice and not (ranks.is_declared() or is_about(notice, project)):
            return answer()
        if "answer" in notice:
            return notice["answer"]
        # Rank 0 posts before it goes on, so while there is no notice, nothing has changed.
        own = answer()
        return (seat.look() or {}).get("answer", own)
    content = {}
    try:
        content["answer"] = found = answer()
    finally:
        post(project, topic, content, is_awaited=ranks.is_distributed() and project.path.exists())
    return found
