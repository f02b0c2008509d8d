"""`skelly rerun`."""

from __future__ import annotations

from collections.abc import Sequence

import click

from skelly.base.messages import print_error, warn
from skelly.base.text import counted
from skelly.cli.arguments import takes_trial
from skelly.errors import SkellyError
from skelly.folder.record import DONE
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.project import Project
from skelly.postprocess.stored_trial import StoredTrial

_EXIT_DIFFERENT = 3
_SCRIPT_FLAGS = "skelly.script_flags"


class _WithScriptFlags(click.Command):
    """Leaves to the script any flag that is not the command's own, and all that follows `--`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own: list[str] = []
        theirs: list[str] = []
        words = iter(args)
        for word in words:
            if word == "--":
                theirs += words
            elif word.partition("=")[0] in ("--project", "--ignore"):
                own += [word] if "=" in word else [word, *filter(None, [next(words, None)])]
            elif word in ctx.help_option_names or not (theirs or word.startswith("-")):
                own.append(word)
            else:
                theirs.append(word)
        ctx.meta[_SCRIPT_FLAGS] = theirs
        return super().parse_args(ctx, own)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[FLAGS]..."]


@click.command(cls=_WithScriptFlags)
@takes_trial
@click.option(
    "--ignore",
    metavar="METRIC",
    multiple=True,
    help="A metric that may differ, or a pattern such as 'gpu/*'. Timings always may. "
    "May be repeated.",
)
def rerun(project: Project, trial: StoredTrial, ignore: tuple[str, ...]) -> None:
    """Run a trial's saved source again, and compare the metrics.

    The new trial has the recorded parameters and seed. FLAGS go to the script: give it any secret
    again, since those are never recorded. Exit status 0 means that the metrics match, and 3 that
    they differ.
    """
    from skelly.harness.rerun import run_again
    from skelly.postprocess.trial_diff import compare_metrics
    from skelly.report.terminal.reproduction import verdict_lines

    context = click.get_current_context()
    new_dir, status, others = run_again(TrialDir(trial.dir), context.meta[_SCRIPT_FLAGS])
    if new_dir is None and not status:
        raise SkellyError(
            f"The script of trial {trial.id} ended without starting a trial.", kind="not_repeatable"
        )
    if new_dir is None:
        if others:
            print_error(f"The script stopped before it reached the block of trial {trial.id}.")
        context.exit(_failure(status))  # The script's process has said why.
    if others:
        _discard(project, others)
    new = StoredTrial(new_dir)
    if new.status not in DONE and not new.status == trial.status == "failed":
        click.echo(f"The rerun {new.id} is {new.status}, so nothing is compared.")
        context.exit(_failure(status))
    is_partial = trial.status != "completed"
    comparison = compare_metrics(
        TrialDir(trial.dir), new_dir, ignore=ignore, first_is_partial=is_partial
    )
    if not comparison.equal and not comparison.partings:
        besides = f" besides the ignored {', '.join(comparison.ignored)}" * bool(comparison.ignored)
        raise SkellyError(
            f"The rerun is {new.id}, but {trial.id} has no metrics to compare{besides}.",
            kind="no_result",
        )
    for line in verdict_lines(trial, new, comparison):
        click.echo(line)
    context.exit(_EXIT_DIFFERENT if comparison.partings else 0)


def _discard(project: Project, trial_dirs: Sequence[TrialDir]) -> None:
    """Delete the repeats that nobody asked for, which would count as further seeds."""
    from skelly.upkeep import editing

    try:
        with editing.keeping_database_in_step(project):
            for trial_dir in trial_dirs:
                editing.remove_trial(trial_dir)
    except SkellyError as error:
        warn(f"The script's other blocks made new trials too, and they remain. {error}")
    else:
        click.echo(f"Not kept: {counted(len(trial_dirs), 'trial')} from the script's other blocks.")


def _failure(status: int) -> int:
    """Pass on a signal or a refused flag, and never the status that means different metrics."""
    if status < 0:
        return 128 - status
    return status if status == 2 or status > 128 else 1
