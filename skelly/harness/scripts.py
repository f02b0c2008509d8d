"""Running a script for `skelly run`, as `python script.py` would, with or without a main block."""

from __future__ import annotations
import __future__

import ast
import os
import runpy
import shlex
import sys
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from skelly.base import stand_in
from skelly.errors import SkellyError, UsageError, suggest
from skelly.folder.launch import Launch
from skelly.folder.project_dir import ProjectDir
from skelly.harness import execution, failures
from skelly.harness.config.reading import is_config_name
from skelly.harness.decorator import Experiment
from skelly.harness.flags.command_line import words_after
from skelly.harness.invocation import Pick, hand_over, handed_over
from skelly.harness.replay.recorded import Recorded
from skelly.tracking import runtime
from skelly.tracking.provenance import loaded


def run_script(target: str, argv: Sequence[str]) -> None:
    """Run `path` or `path:function` with these flags. The script becomes this process's main."""
    path, name = _split(target)
    sweeps = handed_over().sweeps
    _refuse_other_files(path, "sweep" if sweeps else "run")
    script = _Script(path, argv)
    runtime.run_target = os.path.abspath(path) + target.removeprefix(path)
    if name is not None:
        hand_over(pick=Pick(name, script.function))
    is_blocks = script.calls("trial") and not (
        name or script.calls("execute") or script.decorates()
    )
    if sweeps and is_blocks:
        raise UsageError(
            f"{path} uses only skelly.trial(), so it has no flags for a sweep to set. Decorate a "
            "function with @skelly.experiment, or call skelly.execute(train).",
            kind="unsupported",
        )
    script.load()
    # A main block that does not call `execute` would ignore the flags, so it is passed over.
    directly = not script.calls("execute") and bool(name or script.experiments())
    script.finish(with_main_block=not directly)
    if handed_over().has_executed:
        return
    if name or script.experiments():
        hand_over(is_run_directly=True)
        execution.execute(script.function(name) if name else script.only_experiment())
    elif not script.calls("trial"):
        raise UsageError(
            f"{path} has nothing for skelly to run. Decorate a function with "
            "@skelly.experiment, or call skelly.execute(train).",
            kind="unsupported",
        )


def run_recorded_script(args: list[str]) -> bool:
    """Run the script behind `--resume TRIAL` or `--fork TRIAL`, if a script is behind it."""
    project, resume, fork = (_value_of(name, args) for name in ("project", "resume", "fork"))
    if resume not in (None, "auto") and not handed_over().sweeps:
        recorded = Recorded.find(ProjectDir(project), resume or "")
        option, reference = "resume", recorded.trial.id
        own = ["--skelly-resume", str(recorded.trial)]
    elif fork is not None:
        from skelly.tracking.forking import ForkPoint

        recorded = Recorded.parent_at(ForkPoint.choose(ProjectDir(project), fork))
        option, reference = "fork", fork
        own = ["--skelly-fork", fork, "--skelly-project", str(recorded.project)]
    else:
        return False
    launch = recorded.launch
    if launch.is_built_in:
        return False
    about = f"Trial {recorded.trial.id} belongs to {launch.origin_text()}"
    if not launch.function or not launch.script:
        fix = f"{option.title()} it there, by passing {option}={reference!r}."
        if option == "resume" and launch.command and launch.sweep:
            fix = "Run its sweep again, which resumes it."
        elif option == "resume" and launch.wandb:
            from skelly.interop.wandb.naming import run_id_of

            if run_id := run_id_of(recorded.record):
                about = f"Trial {recorded.trial.id} is a W&B run of {launch.script}"
                fix = (
                    f"Resume it by its id: WANDB_RUN_ID={shlex.quote(run_id)} WANDB_RESUME=must "
                    "skelly wandb -- COMMAND"
                )
        raise UsageError(f"{about}. {fix}", kind="unsupported")
    if not os.path.isfile(launch.script):
        raise UsageError(
            f"{about}, which is gone. Name it: skelly run SCRIPT --{option} TRIAL.",
            kind="not_repeatable",
        )
    restore_stand_in(launch)
    # The script may have a project of its own, and its own meaning for these two flags.
    words = [*_without((option, "project"), args), *own]
    if module := launch.module:
        sys.path.insert(0, str(Path(launch.script).parents[module.count(".")]))
        run_module(module, words)
    else:
        run_script(target_of(launch, launch.script), words)
    return True


def restore_stand_in(launch: Launch) -> None:
    """Go under `skelly wandb` if a trial ran so, or its script would send the run to W&B."""
    if launch.wandb and not stand_in.is_on():
        os.environ.update(stand_in.variables())
        sys.path.insert(0, stand_in.FOLDER)


def _value_of(name: str, args: list[str]) -> str | None:
    value = ["", *words_after({name, f"skelly_{name}"}, args)][-1]
    return value if value and not value.startswith("--") else None


def _without(names: tuple[str, ...], args: list[str]) -> list[str]:
    flags = {f"--{name}" for name in names}
    pairs = zip(["", *args], args, strict=False)
    return [word for flag, word in pairs if not flags & {flag, word.partition("=")[0]}]


def run_module(name: str, argv: Sequence[str]) -> dict[str, Any]:
    """Run a module with these flags, as `python -m name` would, and return its globals."""
    sys.argv = [name, *argv]
    return runpy.run_module(name, run_name="__main__", alter_sys=True)


def run_whole(path: str, argv: Sequence[str]) -> dict[str, Any]:
    """Run a script with its main block, whatever that does, and return its globals."""
    script = _Script(path, argv)
    script.load()
    script.finish(with_main_block=True)
    return vars(sys.modules["__main__"])


def target_of(launch: Launch, path: str) -> str:
    """Return what `run_script` takes to run a launch's function, found in the script at `path`."""
    if picked := launch.picked:
        return f"{path}:{picked}"
    name = launch.function or ""
    is_picked = launch.style in ("decorator", "call") and name.isidentifier()
    return f"{path}:{name}" if is_picked else path


def _refuse_other_files(path: str, command: str) -> None:
    """Python would run JSON and much YAML, and fail in ways that explain nothing."""
    if is_config_name(path):
        raise UsageError(
            f"{path} is a config file, not a script. It goes after its flag: "
            f"skelly {command} [SCRIPT] --config {path}"
        )
    if path.lower().endswith(".ipynb"):
        raise UsageError(
            f"{path} is a notebook, not a script. Run it in Jupyter, with skelly.trial() in its "
            f"cells, or convert it: jupyter nbconvert --to script {path}"
        )


def _split(target: str) -> tuple[str, str | None]:
    path, colon, name = target.rpartition(":")
    if colon and name.isidentifier() and not os.path.isfile(target):
        return path, name
    return target, None


class _Script:
    """A script, run in two parts: up to its `__main__` block, and from there on."""

    def __init__(self, path: str, argv: Sequence[str]) -> None:
        self._path, self._argv = path, argv
        self._file = os.path.abspath(path)
        self._module = types.ModuleType("__main__")
        self._module.__file__ = self._file
        self._tree = self._parse()
        guards = (i for i, statement in enumerate(self._tree.body) if _is_main_block(statement))
        self._split_at = next(guards, len(self._tree.body))
        self._flags = 0

    def load(self) -> None:
        sys.argv = [self._path, *self._argv]
        sys.path.insert(0, os.path.dirname(os.path.realpath(self._path)))
        # Pickle and spawned children find the script's functions through these two names.
        sys.modules["__main__"] = sys.modules["__mp_main__"] = self._module
        try:
            self._run(self._tree.body[: self._split_at])
        except Exception as error:
            is_training = self.calls("trial") and not isinstance(error, ImportError | SyntaxError)
            if handed_over().has_executed or is_training:
                raise
            raise self._does_not_import(error) from None

    def finish(self, *, with_main_block: bool) -> None:
        rest = self._tree.body[self._split_at :]
        self._run([each for each in rest if with_main_block or not _is_main_block(each)])

    def calls(self, name: str) -> bool:
        """Say whether the source has a call of `skelly.NAME`, however that was imported."""
        spellings = set()
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Import):
                spellings |= {f"{a.asname}.{name}" for a in node.names if a.name == "skelly"}
            elif isinstance(node, ast.ImportFrom) and node.module == "skelly":
                spellings |= {a.asname or name for a in node.names if a.name in (name, "*")}
        spellings.add(f"skelly.{name}")
        calls = (node for node in ast.walk(self._tree) if isinstance(node, ast.Call))
        return any(ast.unparse(call.func) in spellings for call in calls)

    def decorates(self) -> bool:
        """Say whether the source seems to use `skelly.experiment`."""
        fields = ("attr", "name")
        return any(
            getattr(n, f, None) == "experiment" for n in ast.walk(self._tree) for f in fields
        )

    def experiments(self) -> dict[str, Callable[..., Any]]:
        """Return the decorated functions that the script defines, else those that it imports."""
        found = {name: value for name, value in vars(self._module).items() if Experiment.of(value)}
        own = {name: value for name, value in found.items() if value.__module__ == "__main__"}
        return own or found

    def only_experiment(self) -> Callable[..., Any]:
        found = self.experiments()
        if len(set(found.values())) > 1:
            raise UsageError(
                f"{self._path} has several experiments: {', '.join(found)}. "
                f"Pick one: skelly run {self._path}:{next(iter(found))}",
                kind="ambiguous",
            )
        return next(iter(found.values()))

    def function(self, name: str) -> Callable[..., Any]:
        names = vars(self._module)
        found: Callable[..., Any] | None = names.get(name)
        if not callable(found):
            functions = (k for k, v in names.items() if isinstance(v, types.FunctionType))
            hint = suggest(name, self.experiments() or functions)
            raise UsageError(f"{self._path} has no function {name!r}. {hint}", kind="unknown_name")
        return found

    def _parse(self) -> ast.Module:
        try:
            source = loaded.note(vars(self._module), Path(self._path).read_bytes())
            return ast.parse(source.content, self._file)
        except FileNotFoundError:
            folder = Path(self._path).parent
            nearby = [str(path) for path in folder.glob("*.py")]
            hint = suggest(self._path, nearby) if nearby else "Give the path of a Python file."
            raise UsageError(f"there is no script {self._path!r}. {hint}", kind="io") from None
        except OSError as error:
            raise UsageError(
                f"the script {self._path!r} cannot be read: {error.strerror}.", kind="io"
            ) from None
        except (SyntaxError, ValueError) as error:
            raise self._does_not_import(error) from None

    def _run(self, statements: list[ast.stmt]) -> None:
        part = ast.Module(statements, type_ignores=[])
        code = compile(part, self._file, "exec", flags=self._flags, dont_inherit=True)
        self._flags = code.co_flags & __future__.annotations.compiler_flag
        exec(code, vars(self._module))

    def _does_not_import(self, error: Exception) -> SkellyError:
        cause = f"{type(error).__name__}: {error}"
        place = "" if isinstance(error, SyntaxError) else failures.user_location(error)
        return SkellyError(f"{self._path} does not import: {cause}{place}", kind="bad_file")


def _is_main_block(statement: ast.stmt) -> bool:
    tests = ("__name__ == '__main__'", "'__main__' == __name__")
    return isinstance(statement, ast.If) and ast.unparse(statement.test) in tests
