"""A stand-in for W&B: `import skelly.interop.wandb as wandb`, or run under `skelly wandb`.

Each run is a trial of the project that `SKELLY_PROJECT` names, or of `proj`. Nothing is sent
anywhere. See docs/guides/wandb.md.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from skelly.base import stand_in
from skelly.base.messages import say, warn
from skelly.interop.wandb import boards, plot, run_settings, runs, submodules, unknown
from skelly.interop.wandb.artifact import Artifact
from skelly.interop.wandb.calls import AlertLevel
from skelly.interop.wandb.errors import CommError, Error, UnsupportedError, UsageError
from skelly.interop.wandb.media import (
    Audio,
    Classes,
    Graph,
    Histogram,
    Html,
    Image,
    JoinedTable,
    Molecule,
    Object3D,
    Plotly,
    Video,
)
from skelly.interop.wandb.plot import plot_table
from skelly.interop.wandb.recording import configs, opening
from skelly.interop.wandb.recording.configs import Config
from skelly.interop.wandb.recording.summaries import Summary
from skelly.interop.wandb.run_settings import Settings
from skelly.interop.wandb.runs import Run
from skelly.interop.wandb.table import Table
from skelly.interop.wandb.util import generate_id
from skelly.tracking import runtime

__all__ = [
    "AlertLevel",
    "Api",
    "Artifact",
    "Audio",
    "Classes",
    "CommError",
    "Config",
    "Error",
    "Graph",
    "Histogram",
    "Html",
    "Image",
    "JoinedTable",
    "Molecule",
    "Object3D",
    "Plotly",
    "Run",
    "Settings",
    "Summary",
    "Table",
    "UsageError",
    "Video",
    "alert",
    "config",
    "define_metric",
    "finish",
    "init",
    "link_model",
    "log",
    "log_artifact",
    "log_model",
    "login",
    "plot",
    "plot_table",
    "require",
    "run",
    "save",
    "setup",
    "summary",
    "teardown",
    "unwatch",
    "watch",
]

# The release of W&B whose calls it follows. Libraries compare it with the least that they need.
__version__ = "0.32.0"


class _NoRun:
    """`wandb.config` or `wandb.summary` outside a run."""

    def __init__(self, name: str) -> None:
        vars(self)["_name"] = name

    def _refuse(self, *args: object) -> Any:
        raise _no_run(f"wandb.{self._name}")

    __getitem__ = __setitem__ = __setattr__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or unknown.is_probe():
            raise AttributeError(name)
        return self._refuse()


run: Run | None = None
config: Any = _NoRun("config")
summary: Any = _NoRun("summary")
# Scripts look here to see whether they are logged in, and turn their logging off if not.
api = SimpleNamespace(api_key="none needed", default_entity=None)

_from_setup = Settings()


def init(
    entity: str | None = None,
    project: str | None = None,
    dir: object = None,
    id: str | None = None,
    name: str | None = None,
    notes: str | None = None,
    tags: Iterable[str] | None = None,
    config: Any = None,
    config_exclude_keys: Iterable[str] | None = None,
    config_include_keys: Iterable[str] | None = None,
    allow_val_change: bool | None = None,
    group: str | None = None,
    job_type: str | None = None,
    mode: str | None = None,
    *,
    reinit: bool | str | None = None,
    resume: bool | str | None = None,
    sync_tensorboard: bool | None = None,
    tensorboard: bool | None = None,
    settings: Settings | Mapping[str, Any] | None = None,
    **others: Any,
) -> Run:
    """Start a run, in the trial that is open or else in one of its own.

    `project`, `group` and `job_type` become tags, and `config` the parameters. With `resume`, the
    trial that has this `id` gains an attempt. `dir` and `entity` make no difference.
    """
    stand_in.dismiss_lookout()
    given = {"entity": entity, "project": project, "run_id": id, "run_name": name}
    asked = run_settings.chosen(
        _from_setup,
        settings,
        given | {"run_notes": notes, "run_group": group, "run_job_type": job_type, "mode": mode},
        {"run_tags": tags, "reinit": reinit, "resume": resume},
        {"allow_val_change": allow_val_change, "sync_tensorboard": sync_tensorboard or tensorboard},
    )
    _check_others(others, asked)
    paths = asked.config_paths or ()
    entries = configs.starting_entries(config, paths, config_include_keys, config_exclude_keys)
    if (previous := _make_way(asked, entries)) is not None:
        return previous
    if asked.mode == "disabled":
        opened = opening.Opened(None, asked.run_id or generate_id())
    else:
        opened = opening.open_trial(asked, entries)
    started = Run(asked, opened, entries, _forget)
    started._start(entries)
    if asked.reinit != "create_new":
        _make_current(started)
    if asked.sync_tensorboard:
        boards.sync(started)
    return started


def _check_others(others: Mapping[str, Any], asked: Settings) -> None:
    for name in ("fork_from", "resume_from"):
        if others.get(name) or getattr(asked, name):
            raise UnsupportedError(
                f"{name} needs W&B's servers, which skelly's stand-in never calls. Use id= with "
                "resume='must', which goes on from the first step that the script logs."
            )
    harmless = ("fork_from", "resume_from", "force", "anonymous", "save_code", "magic")
    for name in (name for name, value in others.items() if value and name not in harmless):
        warn(f"wandb.init({name}=) is not part of skelly's stand-in for W&B, so it does nothing.")


def _make_way(asked: Settings, entries: Mapping[str, Any]) -> Run | None:
    """Finish the open runs if this one is to replace them, or return one that serves for it."""
    own = [each for each in runs.active if each._is_of_this_process]
    if not own or asked.reinit == "create_new":
        return None
    previous, is_in_notebook = own[-1], "ipykernel" in sys.modules
    crash = previous._link.crash if previous._link else None
    is_replaced = asked.reinit in (True, "finish_previous") or crash is not None
    if not (is_replaced or (is_in_notebook and asked.reinit in (None, "default"))):
        if not previous._differs_from(asked, entries):
            return previous
        warn(
            "wandb.init was called with another id, name or config before the last run had "
            "finished. W&B would go on logging to that run. skelly ends it, and starts this one."
        )
    for each in own[::-1]:
        each._end(crash or SystemExit(0))
    return None


def _make_current(now: Run | None) -> None:
    global run, config, summary
    run = now
    config = now.config if now else _NoRun("config")
    summary = now.summary if now else _NoRun("summary")


def _forget(ended: Run) -> None:
    if run is ended:
        _make_current(None)


def _no_run(what: str) -> UsageError:
    return UsageError(f"{what} needs a run. Call wandb.init() first.", kind="outside_trial")


def log(
    data: Mapping[str, Any],
    step: int | None = None,
    commit: bool | None = None,
    sync: bool | None = None,
) -> None:
    """Log to the current run, as `Run.log` does."""
    if run is None:
        raise _no_run("wandb.log")
    run.log(data, step, commit)


def finish(exit_code: int | None = None, quiet: bool | None = None) -> None:
    """End the current run, if there is one."""
    if run is not None:
        run.finish(exit_code)


def _of_current_run(name: str) -> Any:
    @functools.wraps(getattr(Run, name))
    def call(*args: Any, **kwargs: Any) -> Any:
        if run is None:
            raise _no_run(f"wandb.{name}")
        return getattr(run, name)(*args, **kwargs)

    return call


join = finish
alert = _of_current_run("alert")
define_metric = _of_current_run("define_metric")
link_model = _of_current_run("link_model")
log_artifact = _of_current_run("log_artifact")
log_model = _of_current_run("log_model")
mark_preempting = _of_current_run("mark_preempting")
save = _of_current_run("save")
unwatch = _of_current_run("unwatch")
watch = _of_current_run("watch")

restore, use_artifact, use_model = Run.restore, Run.use_artifact, Run.use_model
_SWEEP = "Use `skelly sweep --grid NAME=A,B -- COMMAND`."
sweep = unknown.needing_servers("wandb.sweep", _SWEEP)
agent = unknown.needing_servers("wandb.agent", _SWEEP)
controller = unknown.needing_servers("wandb.controller", _SWEEP)


class Api:
    """W&B's client, which cannot be made."""

    __init__ = unknown.needing_servers("wandb.Api", "Read results with skelly.Project('proj').")


def _attach(
    attach_id: str | None = None, run_id: str | None = None, *, run: Run | None = None
) -> Run:
    """Return another process's run, to log to from this one."""
    place = run._attach_id if run else attach_id
    found = runs.attached(place, run_id or (run.id if run else None))
    if globals()["run"] is None:
        found._on_end = _forget
        _make_current(found)
    return found


attach = _attach


def login(*args: Any, **kwargs: Any) -> bool:
    """Return True. No key is needed, and one that is given is not kept."""
    return True


def require(*args: Any, **kwargs: Any) -> None:
    """Do nothing. W&B's optional features are about its own processes."""


def setup(settings: Settings | Mapping[str, Any] | None = None) -> SimpleNamespace:
    """Give settings to every later run of this process."""
    _from_setup.update(settings if isinstance(settings, Mapping | None) else vars(settings))
    return SimpleNamespace(settings=_from_setup)


def teardown(exit_code: int | None = None) -> None:
    """End every open run, and undo `setup`."""
    for each in runs.active[::-1]:
        each.finish(exit_code)
    vars(_from_setup).clear()


def termlog(string: str = "", *args: Any, **kwargs: Any) -> None:
    """Print a library's message."""
    say(str(string))


def termwarn(string: str, *args: Any, **kwargs: Any) -> None:
    """Print a library's warning, once."""
    warn(str(string))


termerror = termwarn

if not TYPE_CHECKING:  # Hidden from type checkers, which would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        is_importing = sys._getframe().f_back and "importlib" in sys._getframe(1).f_code.co_filename
        if not is_importing and (submodule := submodules.find(name)) is not None:
            return submodule
        if name.startswith("_") or unknown.is_probe():
            raise AttributeError(f"module 'wandb' has no attribute {name!r}")
        return unknown.Unknown(f"wandb.{name}")


runtime.hear_every_exit()
