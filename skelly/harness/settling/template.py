"""A trial as the pattern for more of its configuration: what changes in each, and what cannot."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from skelly.base.secrets import has_mask
from skelly.base.text import brief
from skelly.base.values import decode
from skelly.errors import SkellyError
from skelly.folder.circumstances import latest_described, maker_of
from skelly.folder.identity import MACHINE_PARAMS, ParamTable, is_output, is_output_path
from skelly.folder.record import seconds
from skelly.folder.swept_values import SEED
from skelly.folder.trial_dir import TrialDir
from skelly.harness.flags.harness_flags import is_seed
from skelly.harness.flags.spelling import canonical
from skelly.harness.replay.recorded import Recorded
from skelly.harness.saved_source import SavedSource, script_words

if TYPE_CHECKING:
    from skelly.harness.commands.job import CommandOrder

COMMAND = "skelly compare A B --run --"
# A folder whose name holds a date or a Unix time is made anew by each run.
_DATED = r"\d{4}[-_/]?\d\d[-_/]?\d\d|\d{10}"
# Such a name may be that of an input too, as a checkpoint to start from is.
_MAY_BE_OUTPUT = r"(?i)save|ckpt|checkpoint|out|log|result|work|run|exp|model|weights"
_SEED_IN_CODE = r"""(?i)(?:-seed["'][^)]*?default|\bseed(?:: *int)?)["']? *[=:] *(\d{1,9})\b"""
_MAX_ENTRIES_CHECKED = 1000
_TICK_S = 0.02  # Files are dated by a coarse clock.


def seeds_of(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of some parameters that hold a seed."""
    return {name: params[name] for name in ParamTable([params]).seeds if name in params}


def with_seed(params: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """Return the seeds that a trial like this one records when it is given another."""
    own = seeds_of(params)
    own.pop("skelly_seed", None)
    seeds = {name: seed if is_seed(value) else value for name, value in own.items()}
    if "seed" in own and not is_seed(own["seed"]):
        return seeds | {"skelly_seed": seed}
    return seeds if any(map(is_seed, own.values())) else seeds | {"seed": seed}


class TrialTemplate:
    """A trial with the source of its latest attempt. Making one raises if that cannot run.

    Args:
        ignored: The parameters that make no difference to the comparison.
        written: As the attribute, if it is known.

    Attributes:
        params: Its parameters, with those that it added while it ran.
        outputs: Those that say where it wrote, or what it was called there.
        written: Those of them that skelly does not ignore unasked.
    """

    def __init__(
        self, trial: TrialDir, ignored: Collection[str] = (), written: list[str] | None = None
    ) -> None:
        self.id, self.recorded, self._ignored = trial.id, Recorded(trial), ignored
        record = self.recorded.record
        self.source = SavedSource(self.recorded, latest_described(record))
        self.params: dict[str, Any] = decode(record.params)
        texts = {k: v for k, v in self.params.items() if isinstance(v, str) and v}
        self._is_native = maker_of(record) == "native"
        self.outputs = {k: v for k, v in texts.items() if is_output(k, is_native=self._is_native)}
        self.written: list[str] = []
        if written is None:
            others = texts.keys() - self.outputs.keys() - self._inner_paths().keys()
            written = [name for name in texts if name in others and self._was_written(name)]
        self.written = written
        self.outputs |= {name: texts[name] for name in written}
        contents = self.source.contents()
        if edited := self.source.edited(contents):
            raise SkellyError(
                f"{edited[0]} has been edited since the trial ran, so it is another version of "
                "the code. Restore the trial from a copy.",
                kind="damaged",
            )
        self._texts = {name: data.decode(errors="replace") for name, data in contents.items()}

    def _was_written(self, name: str) -> bool:
        """Say whether a parameter names what seems to be an output, and has changed since."""
        record, value = self.recorded.record, self.params[name]
        if not re.search(_MAY_BE_OUTPUT, name) or self.id in value:
            return False
        start = self.recorded.launch.start_dir or self.source.provenance.get("cwd") or ""
        started = seconds(record.attempts[0].started_at) - _TICK_S
        try:
            path = Path(start, value)
            inside = itertools.islice(path.rglob("*"), _MAX_ENTRIES_CHECKED)
            # `--model resnet` may well have a package of that name beside it.
            files = (each for each in (path, *inside) if each.suffix not in (".py", ".pyc"))
            return any(each.is_file() and each.stat().st_mtime >= started for each in files)
        except (OSError, ValueError):
            return False

    @property
    def has_secrets(self) -> bool:
        """Whether a secret was taken out of its parameters or its command line."""
        words = [*self.recorded.script_argv(), *self.recorded.launch.command.argv]
        return has_mask([self.recorded.params, words])

    @property
    def makes_folders(self) -> bool:
        """Whether its code seems to make its own output folders."""
        return any(re.search("mkdir|makedirs", text) for text in self._texts.values())

    def is_free(self, name: str) -> bool:
        """Say whether a parameter may differ among the trials of its side."""
        is_own = is_output(name, is_native=self._is_native)
        return is_own or name in MACHINE_PARAMS or name in self._ignored

    def refuse_unrepeatable(self, flags: Sequence[str]) -> None:
        """Raise for what the record alone shows to be in the way."""
        command = self.recorded.launch.command
        if command:
            self.command_order(with_seed(self.params, 1), {}, "", flags, {})
        else:
            script_words(self.recorded, flags, COMMAND)
            self._refuse_todays_configs()
        if self.recorded.fork:
            raise SkellyError(
                f"Trial {self.id} is a fork, and another seed of it needs a parent of that seed. "
                "Train more parents, fork each, and compare without --run.",
                kind="not_repeatable",
            )
        ranks = str(self.source.provenance.get("environment", {}).get("WORLD_SIZE", "1"))
        if (counted := self.recorded.record.latest.ranks) > 1:  # Also where no variable said so.
            ranks = str(counted)
        if ranks.isdecimal() and int(ranks) > 1 and not command:
            raise SkellyError(
                f"Trial {self.id} ran as {ranks} processes, and an added trial would run as one. "
                "Launch more seeds yourself, and compare without --run. Or run each side once as "
                "`skelly sweep --seeds 1 -- torchrun ... --seed {seed}`, which --run can repeat.",
                kind="not_repeatable",
            )
        for name in self.written:
            if name not in self._ignored:
                raise SkellyError(
                    f"The parameter {name} of trial {self.id}, {brief(self.params[name])}, has "
                    "been written since it began, and an added trial must not write there. If it "
                    f"is an output, add --ignore {name}, and each added trial gets its own. If it "
                    "is an input that has changed, run that side once more.",
                    kind="conflict",
                )
        for name, folder in self.folders().items():
            if not self.can_set(name) and not re.search(_DATED, folder):
                raise self.in_use(name, folder)
        for name, folder in self._inner_paths().items():
            if name not in self._ignored:
                raise SkellyError(
                    f"The {name} of trial {self.id}, {brief(self.params[name])}, lies in its "
                    f"{folder}, where an added trial must not write. If {name} is an output, add "
                    f"--ignore {name}, and it moves to each added trial's own folder. If it is "
                    "an input, keep it elsewhere.",
                    kind="conflict",
                )
            if not self.can_set(name):
                raise self.in_use(name, self.params[name])

    def _refuse_todays_configs(self) -> None:
        """An added trial starts in today's folder. Only Hydra is sure to look beside the script."""
        root, has_hydra = Path(self.source.root or ""), "hydra-core" in self._packages
        for name in self.source.changed_inputs(root) if root.is_dir() else ():
            if not (has_hydra and name.endswith((".yaml", ".yml"))):
                raise SkellyError(
                    f"{name} has changed since trial {self.id} ran, and an added trial would read "
                    "today's. Run each side once as `skelly sweep --fresh_code --seeds 1 -- python "
                    "... --seed {seed}`, which --run repeats on its own copy.",
                    kind="changed",
                )

    @property
    def _packages(self) -> Collection[str]:
        packages: Collection[str] = self.source.provenance.get("packages", {})
        return packages

    def hidden_seeds(self) -> set[int]:
        """Return the defaults that its code may have for a seed that it does not record."""
        found = re.findall(_SEED_IN_CODE, "\n".join(self._texts.values()))
        return set(map(int, found)) if self.can_set(SEED) else set()

    def command_order(
        self,
        seeds: Mapping[str, Any],
        task: Mapping[str, Any],
        suffix: str,
        flags: Sequence[str],
        note: Mapping[str, Any],
    ) -> CommandOrder:
        """Return the job that runs its swept command with other seeds.

        Args:
            suffix: What sets the added trial's output folders apart.
            note: The added trial's `launch["compare"]`.
        """
        from skelly.harness.commands import repeating

        old = self.recorded.launch.command
        numbers = {name: value for name, value in seeds.items() if is_seed(value)}
        axes = {name: name for name in old.values} | {p: name for name, p in old.holders.items()}
        values = {axes[name]: value for name, value in task.items() if name in axes}
        values[SEED] = next(reversed(numbers.values()))
        if SEED in old.values and SEED not in old.holders:
            # The script has taken the seed for a name of its own, which needs no word.
            numbers = {k: v for k, v in numbers.items() if self.params.get(k) != old.values[SEED]}
        others = dict.fromkeys(numbers, f"{{{SEED}}}") | dict(task)
        words = self.command_line(list(old.words), {k: others[k] for k in others if k not in axes})
        if not any(f"{{{SEED}}}" in word for word in words):
            raise SkellyError(
                f"The command of trial {self.id} has no {{{SEED}}}, and no flag that is sure to "
                f"set one. Sweep each side once with --seeds 1, and {{{SEED}}} in its command.",
                kind="not_repeatable",
            )
        command = repeating.command_of(self.recorded, words, values)
        outputs = self.own_outputs(suffix)
        command.argv = self.command_line(list(command.argv), outputs)
        attempt = latest_described(self.recorded.record)
        order = repeating.order_for(self.recorded, attempt, command, flags, COMMAND, compare=note)
        order.folders.extend(self.folders_to_make(outputs, old.folder))
        return order

    def folders_to_make(self, outputs: Mapping[str, str], start: str = "") -> list[str]:
        """Return those of an added trial's outputs that its script would expect to find."""
        return [
            outputs[name]
            for name, folder in self.folders().items()
            # A script that makes its folder may refuse one that is there.
            if name in outputs and (not self.makes_folders or name in self.recorded.checked)
            if os.path.isdir(os.path.join(start, folder))
        ]

    def in_use(self, name: str, folder: str) -> SkellyError:
        """Return the refusal to write where the trial did."""
        return SkellyError(
            f"An added trial would write into {brief(folder)}, the {name} of trial {self.id}, and "
            f"skelly sees no --{name} flag to give it another. Run each side once more with that "
            "flag on its command line. If the script has none, add it, or write to "
            "skelly.trial_dir().",
            kind="conflict",
        )

    def folders(self) -> dict[str, str]:
        """Return its output folders and files, except those in the trial's own."""
        paths = (name for name in self.outputs if is_output_path(name) or name in self.written)
        return {name: self.outputs[name] for name in paths if self.id not in self.outputs[name]}

    def _inner_paths(self) -> dict[str, str]:
        """Return the other parameters that name a path in an output folder, each with its name."""
        return {
            name: output
            for output, folder in self.folders().items()
            for name, value in self.params.items()
            if isinstance(value, str) and name not in (*self.outputs, *MACHINE_PARAMS)
            if PurePath(folder).name and PurePath(folder) in PurePath(value).parents
        }

    def own_outputs(self, suffix: str, within: str | None = None) -> dict[str, str]:
        """Return values that keep an added trial's files apart from every other's.

        Args:
            within: Where to put the folders. By default, each is beside the recorded one.
        """
        found = {}
        for name, value in self.outputs.items():
            path = PurePath(value)
            if name not in self.folders():
                found[name] = f"{value}-{suffix}"
            elif within is not None:
                found[name] = os.path.join(within, name)
            elif path.name in ("", ".."):
                found[name] = str(path / suffix)
            elif name in self.written and path.suffix[1:].isalpha():
                found[name] = str(path.with_stem(f"{path.stem}-{suffix}"))
            else:
                found[name] = f"{value.rstrip('/' + os.sep)}-{suffix}"
        for name, output in self._inner_paths().items():
            inner = PurePath(self.params[name]).relative_to(self.outputs[output])
            found[name] = str(found[output] / inner)
        return {k: v for k, v in found.items() if self.can_set(k) and self.id not in self.params[k]}

    def can_set(self, name: str) -> bool:
        """Say whether a value can be changed before the script's own code reads it."""
        launch = self.recorded.launch
        if launch.function and name in self.recorded.params and not launch.command:
            return True
        argv = list(launch.command.argv or launch.job_argv or self.recorded.script_argv())
        return self._with_value(argv, name, "") is not None

    def command_line(self, argv: list[str], values: Mapping[str, Any]) -> list[str]:
        """Return a command line that the script parses itself, with the values that it takes."""
        for name, value in values.items():
            argv = self._with_value(argv, name, str(value)) or argv
        return argv

    def _with_value(self, argv: list[str], name: str, value: str) -> list[str] | None:
        launch, words = self.recorded.launch, list(argv)
        if launch.has_flags and not launch.command:
            return None
        is_given = False
        for index, word in enumerate(argv):
            flag, equals, _ = word.partition("=")
            if canonical(flag.lstrip("+")) != canonical(name):
                continue
            if equals:
                words[index], is_given = f"{flag}={value}", True
            elif word.startswith("--") and index + 1 < len(argv):
                words[index + 1], is_given = value, True
        if is_given:
            return words
        if launch.function and name not in self.params:
            return None
        # A launcher may do as it likes with a further word.
        if launch.command and launch.command.argv[-1:] != self.source.provenance["command"][-1:]:
            return None
        if launch.has_flags:
            return [*words, f"--{name}={value}"]
        if "hydra-core" in self._packages and name in self.params:
            return [*words, f"++{name}={value}"]
        declared = self._declared_flag(name)
        return [*words, f"{declared}={value}"] if declared else None

    def _declared_flag(self, name: str) -> str | None:
        pattern = f"""["'](--{"[-_]".join(map(re.escape, name.split("_")))})["']"""
        # Another file with a main block has flags of its own.
        texts = (
            t for n, t in self._texts.items() if n == self.source.script or "__main__" not in t
        )
        return next((found[1] for text in texts if (found := re.search(pattern, text))), None)
