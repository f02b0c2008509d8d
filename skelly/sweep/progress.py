"""What a sweep shows while it runs, on standard error, and its closing table."""

from __future__ import annotations

import os
import shlex
import time
from collections import Counter
from typing import Any, NamedTuple

from rich import box
from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from skelly.base import files
from skelly.base.messages import warn
from skelly.base.secrets import masked_params
from skelly.base.terminal import new_console
from skelly.base.text import brief, counted, duration_text, printable
from skelly.errors import BadFile, SkellyError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.record import DONE, Status
from skelly.index.index import Index
from skelly.postprocess.selection import Best
from skelly.postprocess.view import View
from skelly.sweep.options import Options
from skelly.sweep.reservations import status_of
from skelly.sweep.work import Point

_REDRAW_S = 0.5
_LOG_EVERY_S = 60.0
_MAX_FAILURES_LISTED = 50
_STYLES = {"completed": "", "pruned": "dim", "failed": "red"}


class PointOutcome(NamedTuple):
    """How a point ended. `earlier` means that it had before this run began."""

    trial_id: str
    status: Status
    reason: str | None
    earlier: bool


class SweepProgress:
    """A line per finished trial, above a summary that a terminal redraws and a log repeats.

    Attributes:
        trial_ids: The sweep's trials so far, in order.
        counts: How many points are `completed`, `pruned` and `failed`, earlier runs included.
    """

    def __init__(self, project: ProjectDir, total: int, options: Options) -> None:
        self.trial_ids: dict[str, None] = {}
        self._failures: list[tuple[Point, PointOutcome]] = []
        self._project, self._total, self._options = project, total, options
        self.counts: Counter[str] = Counter()
        self._earlier = 0
        self._console = new_console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._started_at = self._due_at = time.monotonic()

    def __enter__(self) -> SweepProgress:
        self._open()
        if self._console.is_terminal:
            self._live.start()
        else:
            self._due_at += _LOG_EVERY_S
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._live.stop()
        if kind is not None and not issubclass(kind, KeyboardInterrupt | SystemExit):
            return
        self._close(kind)

    def _open(self) -> None:
        self._say(f"Sweeping {counted(self._total, 'trial')} into {self._place()}")

    def _close(self, kind: type[BaseException] | None) -> None:
        if self._failures:
            self._console.print(self._failure_table())
        self._say(self._tally([]), "bold")
        if best := self._best():
            self._say(best)
        elif self._options.metric and kind is None:
            self._say(f"The trials could not be ranked by --metric {self._options.metric}.")
        if kind is not None or self._failures:
            self._say("Run the same command again to go on with what is missing.")
        if kind is None:
            self._say(f"Compare them with: skelly report {shlex.quote(self._place())}")

    def show_outcome(self, point: Point, outcome: PointOutcome) -> None:
        """Count a finished point."""
        self.trial_ids[outcome.trial_id] = None
        status = outcome.status if outcome.status in DONE else "failed"
        self.counts[status] += 1
        if status == "failed":
            self._failures.append((point, outcome))
        if outcome.earlier:
            self._earlier += 1
            return
        about = f"[{self.counts.total()}/{self._total}] {status} {_label(outcome.trial_id, point)}"
        self._say(f"{about}: {outcome.reason}" if outcome.reason else about, _STYLES[status])

    def show_retry(self, trial_id: str, point: Point, reason: str) -> None:
        """Say that a trial goes round again."""
        self._say(f"retrying {_label(trial_id, point)}: {reason}", "yellow")

    def show_unfinished(self, trial_ids: list[str]) -> None:
        """Bring the summary up to date, if that is due."""
        self.trial_ids.update(dict.fromkeys(trial_ids))
        began = time.monotonic()
        if began < self._due_at:
            return
        tally, best = self._tally(trial_ids), self._best()
        if self._console.is_terminal:
            bar = ProgressBar(self._total, self.counts.total(), width=40)
            lines = [Text(printable(line)) for line in (tally, best) if line]
            self._live.update(Group(bar, Text(), *lines), refresh=True)
        else:
            self._say(f"{tally}. {best or ''}")
        # In a large project, looking must not take the driver's time from driving.
        interval_s = _REDRAW_S if self._console.is_terminal else _LOG_EVERY_S
        self._due_at = began + max(interval_s, 20 * (time.monotonic() - began))

    def _tally(self, unfinished: list[str]) -> str:
        done = self.counts.total()
        running = sum(status_of(self._project, trial_id) == "running" for trial_id in unfinished)
        counts = {**self.counts, "running": running}
        parts = [f"{count:,} {status}" for status, count in counts.items() if count]
        parts += [f"{self._earlier:,} of them done before"] if self._earlier else []
        if unfinished and done > self._earlier:
            pace_s = (time.monotonic() - self._started_at) / (done - self._earlier)
            parts.append(f"about {duration_text(pace_s * (self._total - done))} left")
        return f"{done:,} of {self._total:,} finished" + (f": {', '.join(parts)}" if parts else "")

    def _best(self) -> str | None:
        def find(whole: View) -> Best:
            return whole.only(self.trial_ids).alone().best(self._options.metric, self._options.mode)

        try:
            best = View.read(Index(self._project), find)
        except BadFile as error:
            warn(str(error))
            return None
        except SkellyError:  # Nothing is logged yet, or no metric says which way is better.
            return None
        text = f"Best {best.metric}: {best.value:.6g}, in trial {best.trial_id[-6:]}"
        has_failed = any(end.trial_id == best.trial_id for _, end in self._failures)
        return f"{text}, which failed" if has_failed else text

    def _failure_table(self) -> Table:
        unlisted = len(self._failures) - _MAX_FAILURES_LISTED
        caption = f"and {unlisted:,} more" if unlisted > 0 else None
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, caption=caption)
        for header in ("trial", "status", "values", "why"):
            table.add_column(header, overflow="fold", no_wrap=header in ("trial", "status"))
        for point, outcome in self._failures[:_MAX_FAILURES_LISTED]:
            cells = (outcome.trial_id[-6:], outcome.status, _values(point), outcome.reason or "")
            table.add_row(*(Text(printable(cell)) for cell in cells))
        return table

    def _place(self) -> str:
        path, here = self._project.path, files.absolute(os.curdir)
        return str(path.relative_to(here) if path.is_relative_to(here) else path)

    def _say(self, line: str, style: str = "") -> None:
        self._console.print(Text(printable(line), style), soft_wrap=True)


class OpenEndedProgress(SweepProgress):
    """For work that may stop at any point short of its total, and whose caller sums it up."""

    def reason(self, trial_id: str) -> str | None:
        """Return why a trial did not complete."""
        return next((end.reason for _, end in self._failures if end.trial_id == trial_id), None)

    def note(self, line: str) -> None:
        """Say something between the trials' lines."""
        self._say(line, "dim")

    def _open(self) -> None:
        pass

    def _close(self, kind: type[BaseException] | None) -> None:
        if kind is not None:
            self._say("Run the same command again to go on with what is missing.")

    def _best(self) -> None:
        return None


def _label(trial_id: str, point: Point) -> str:
    return f"{trial_id[-6:]} {_values(point)}".rstrip()


def _values(point: Point) -> str:
    return " ".join(f"{name}={_value(v)}" for name, v in masked_params(point.values).items())


def _value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return value if isinstance(value, str) else brief(value)
