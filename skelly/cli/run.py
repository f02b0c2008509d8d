"""`skelly run`."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from skelly.errors import UsageError
from skelly.folder.project_dir import ProjectDir


class PassThrough(click.Command):
    """Leaves every argument to the script, `--help` and `--` included."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return args

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        # Learning the script's flags would mean running it.
        return [CompletionItem(incomplete, type="file")]


@click.command(
    cls=PassThrough, add_help_option=False, options_metavar="[SCRIPT[:FUNCTION]] [FLAGS]..."
)
@click.pass_context
def run(ctx: click.Context) -> None:
    """Run a script, or the built-in image classifier, as one trial.

    The flags are the script's: `skelly run train.py --help` lists them. With no script, they are
    the classifier's. `--resume TRIAL` needs no script: it goes on with the one that the trial ran.
    """
    from skelly.harness import failures

    with failures.shown_as_the_scripts():
        if ctx.args and not ctx.args[0].startswith("-"):
            from skelly.harness.scripts import run_script

            run_script(ctx.args[0], ctx.args[1:])
        elif not _resume_script(ctx.args):
            run_classifier(ctx)


def _resume_script(args: list[str]) -> bool:
    """Run the script behind `--resume TRIAL`, if a script is behind it."""
    from skelly.harness import scripts
    from skelly.harness.flags.command_line import words_after
    from skelly.harness.replay.recorded import Recorded, origin_text

    references = words_after({"resume", "skelly_resume"}, args)
    if not references or references[-1] in ("", "auto") or references[-1].startswith("--"):
        return False
    projects = words_after({"project", "skelly_project"}, args)
    recorded = Recorded.find(ProjectDir(projects[-1] if projects else None).path, references[-1])
    launch = recorded.launch
    if str(launch.get("module")).startswith("skelly.recipes."):
        return False
    about = f"Trial {recorded.dir.name} belongs to {origin_text(launch)}"
    if not launch.get("function") or not launch.get("script"):
        raise UsageError(f"{about}. Resume it there, by passing resume={recorded.dir.name!r}.")
    if not os.path.isfile(launch["script"]):
        raise UsageError(f"{about}, which is gone. Name it: skelly run SCRIPT --resume TRIAL.")
    # The script may have a project of its own, and its own meaning for these two flags.
    words = [*_without(("resume", "project"), args), "--skelly-resume", str(recorded.dir)]
    if module := launch.get("module"):
        depth = module.count(".")
        sys.path.insert(0, str(Path(launch["script"]).parents[depth]))
        scripts.run_module(module, words)
    else:
        scripts.run_script(scripts.target_of(launch, launch["script"]), words)
    return True


def _without(names: tuple[str, ...], args: list[str]) -> list[str]:
    flags = {f"--{name}" for name in names}
    pairs = zip(["", *args], args, strict=False)
    return [word for flag, word in pairs if not flags & {flag, word.partition("=")[0]}]


def run_classifier(ctx: click.Context) -> None:
    """Give the command's arguments to the built-in classifier."""
    command = f"skelly {ctx.info_name}"
    if {"-h", "--help"} & set(ctx.args):
        click.echo(f"{ctx.get_help()}\n")
    for word in ctx.args:
        if word.endswith(".py") and not word.startswith("-"):
            raise UsageError(f"the script goes before its flags: {command} {word} [FLAGS]...")
    from skelly.harness.flags.command_line import words_after
    from skelly.recipes.classifier import main

    sys.argv = [command, *ctx.args]  # argparse takes the program's name from here.
    main(ctx.args, dry_run=bool(words_after({"dry_run", "skelly_dry_run"}, ctx.args)))
