"""How a trial was started: its script, and the flags and config that gave its parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from skelly.base.document import Document, Key, Part
from skelly.base.params import flatten_params
from skelly.base.secrets import masked_params
from skelly.base.values import decode, encode


class SweptCommand(Document):
    """The command that a sweep ran for a trial, and the point that it stands for."""

    # As it was typed, with its placeholders, and where.
    words = Key[Sequence[str]](())
    folder = Key[str]("")
    # By placeholder: its value, how that was spelt, and the flags that it was the value of.
    values = Key[Mapping[str, Any]]({})
    texts = Key[Mapping[str, str]]({})
    flags = Key[Mapping[str, Sequence[str]]]({})
    # What ran, which for an added seed has output folders of its own.
    argv = Key[Sequence[str]](())

    # By placeholder: the parameter under which the script recorded it, or why it disagrees.
    holders = Key[Mapping[str, str]]({})
    contradictions = Key[Mapping[str, str]]({})
    # The script's names for the seed that readers would not know, and that are recorded as `seed`.
    seed_names = Key[Sequence[str]](())
    # A parameter that tells this command from another, where the script's own do not.
    label = Key[Mapping[str, str]]({})


class Launch(Document):
    """A record's `launch`. Every key may be absent. See docs/reference/format.md."""

    # Which code ran.
    script = Key[str | None](None)
    module = Key[str | None](None)
    function = Key[str | None](None)
    picked = Key[str | None](None)
    block = Key[int | None](None)
    start_dir = Key[str | None](None)
    command = Part(SweptCommand)
    wandb = Key[bool](False)  # Whether it ran under `skelly wandb`.

    # What gave it its parameters.
    style = Key[Literal["argparse", "decorator", "call"] | None](None)
    argv = Key[Sequence[str]](())
    script_argv = Key[Sequence[str] | None](None)
    job_argv = Key[Sequence[str] | None](None)
    config = Key[Mapping[str, Any]]({})
    types = Key[Mapping[str, Any]]({})
    dataclasses = Key[Mapping[str, list[str]]]({})
    checked = Key[Sequence[str]](())

    # What asked for it, if no person did.
    sweep = Key[Mapping[str, Any] | None](None)
    compare = Key[Mapping[str, Any] | None](None)
    rerun_of = Key[str | None](None)
    imported = Key[Mapping[str, Any] | None](None)

    def updated(self, **keys: Any) -> Launch:
        """Return a copy with these keys set."""
        return Launch(self.raw | keys)

    def as_rerun(self, trial_id: str, script_argv: list[str], earlier: list[Launch]) -> Launch:
        """Return the launch of a rerun, which keeps that trial's flags behind its own."""
        return self.updated(rerun_of=trial_id, script_argv=script_argv).after(earlier)

    def after(self, earlier: list[Launch]) -> Launch:
        """Return a copy whose flags lie over those of some other launches."""
        return self.updated(earlier=[launch.raw for launch in earlier])

    @property
    def earlier(self) -> list[Launch]:
        """The replayed parts of the trial that this one repeats or forks, oldest first."""
        return list(map(Launch, self.raw.get("earlier", ())))

    def plain(self) -> Launch:
        """Return a copy whose objects have become plain values, as parameters do."""
        # Inside a list, a mapping is not flattened.
        return Launch(flatten_params({"launch": [self.raw]})["launch"][0])

    def encoded(self) -> Launch:
        """Return a copy to store, with its values as JSON can hold them."""
        return Launch(encode(self.raw))

    def decoded(self) -> Launch:
        """Undo `encoded`."""
        return Launch(decode(self.raw))

    def masked(self) -> Launch:
        """Return a copy without secrets. The script's path stays: resuming finds it by that."""
        return self.updated(**masked_params(self._only("argv", "job_argv", "config", "command")))

    def replayed_part(self) -> Launch:
        """Return what this says of the parameters, without what it says of the script."""
        return Launch(self._only("style", "argv", "config", "types", "checked"))

    def take_origin(self, other: Launch) -> None:
        """Name another launch's script and module, where this one names a copy of them."""
        self.raw |= {key: other.raw.get(key) for key in self._only("script", "module")}

    @property
    def is_built_in(self) -> bool:
        """Whether it ran a script that comes with skelly."""
        return str(self.module).startswith("skelly.recipes.")

    @property
    def has_flags(self) -> bool:
        """Whether skelly parsed the command line, and not the script itself."""
        return self.style in ("argparse", "decorator")

    def origin_text(self) -> str:
        """Name the code that it ran."""
        if self.is_built_in:
            return "the built-in classifier"
        place = self.script or self.module or "a notebook or prompt"
        what = f"{self.function}()" if self.function else "a skelly.trial() block"
        return f"{what} in {place}"

    def is_same_script(self, now: Launch) -> bool:
        """Say whether this recorded launch ran the function and script that are launched now."""
        if self.imported is not None or self.function != now.function:
            return False
        if self.module and self.module == now.module:
            return True
        if not self.script or not now.script:
            return self.script == now.script and self.module == now.module
        if self.script == now.script:  # The usual case, which is asked of every trial.
            return True
        # A script that is no longer where it was has moved with its folder, or to another machine.
        old, new = Path(self.script), Path(now.script)
        return old.name == new.name and (not old.exists() or old.samefile(new))

    def _only(self, *keys: str) -> dict[str, Any]:
        return {key: self.raw[key] for key in keys if key in self.raw}
