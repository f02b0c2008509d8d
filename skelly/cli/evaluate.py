"""`skelly eval`."""

from __future__ import annotations

import click

from skelly.base.extras import needing_torch
from skelly.cli.arguments import format_option, takes_trial
from skelly.errors import SkellyError
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.project import Project
from skelly.postprocess.stored_trial import StoredTrial
from skelly.report.documents import strict_json
from skelly.report.terminal.screen import Screen, path_fields
from skelly.report.terminal.table import Column, lay_out
from skelly.report.wording import value_text

_DIGITS = 6


@click.command("eval")
@takes_trial
@click.option("--dataroot", metavar="DIR", help="Where the data is. Default: as in training.")
@click.option("--cuda/--no-cuda", default=None, help="Use the GPU. Default: if there is one.")
@format_option
def evaluate(
    project: Project,
    trial: StoredTrial,
    dataroot: str | None,
    cuda: bool | None,
    output_format: str,
) -> None:
    """Score a built-in trial's best checkpoint again.

    TRIAL is an id or part of one, a name, `best`, `last`, or the path of a trial's directory.
    """
    if TrialDir(trial.dir).read().launch.module != "skelly.recipes.classifier":
        raise SkellyError(
            f"Trial {trial.id} was not trained by the built-in classifier, so skelly does not know "
            "its model. Load Project(...).best().checkpoint in your own script instead.",
            kind="unsupported",
        )
    where = f"trial_id == {trial.id!r}"
    best = project.best("val_acc", where=where) if trial.checkpoints else None
    if best is None or best.checkpoint is None:
        raise SkellyError(
            f"Trial {trial.id} has no checkpoint of its best epoch. If it stopped early, go on "
            f"with `skelly run --resume {trial.id}`.",
            kind="no_checkpoint",
        )
    with needing_torch("skelly eval", whole_kit=True):
        from skelly.recipes import evaluation

        scores = evaluation.evaluate(trial.params, best.checkpoint, dataroot=dataroot, cuda=cuda)
    recorded = {name: best.row.get(name) for name in scores}
    if output_format == "json":
        about = {"trial_id": trial.id, "iteration": best.iteration}
        found = {"checkpoint": str(best.checkpoint), "scores": scores, "recorded": recorded}
        print(strict_json(about | found))
        return
    screen = Screen()
    columns = [Column("metric", list(scores))] + [
        Column(title, [value_text(value, _DIGITS) for value in values.values()], right=True)
        for title, values in (("now", scores), ("recorded", recorded))
    ]
    heading = screen.prose(f"{trial.id} at iteration {best.iteration}", "bold")
    place = path_fields(screen, "checkpoint", [best.checkpoint])
    screen.write([*heading, *place, [], *lay_out(screen, columns, [])[0]])
