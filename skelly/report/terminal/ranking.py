"""`skelly report`: trials and configurations in order, the verdict, then the best checkpoint."""

from __future__ import annotations

from skelly.folder.identity import ParamTable
from skelly.postprocess.findings import Report, TrialEntry
from skelly.postprocess.readings import Criterion
from skelly.postprocess.selection import Best, Ranking
from skelly.postprocess.stored_trial import StoredTrial
from skelly.report.terminal import listing
from skelly.report.terminal.configurations import study_lines, verdict_lines
from skelly.report.terminal.screen import Line, Screen, pairs_field, path_fields
from skelly.report.terminal.table import ABSENT, Column, curve_column, lay_out, number_column
from skelly.report.wording import score_texts, value_text

_MAX_BLOCKS = 3
_MAX_PAIRS = 16
_MAX_HAND_SAVED = 5
_WHY_UNTIED = {
    "no_score": "the artifact's metadata names no logged score. Put the score there under its "
    "logged name, or give Lightning's ModelCheckpoint a monitor.",
    "other_weights": "the score in the artifact's metadata is not known to be of these weights. "
    "Save straight after an evaluation, with its score and with the epoch as it is logged.",
    "several_rows": "several rows have the score in the artifact's metadata. Add a logged epoch "
    "or step to it.",
}
_WINNER_DIGITS = 6
_EXTREMES = {"min": "lowest", "max": "highest"}


def ranking_lines(screen: Screen, report: Report) -> list[Line]:
    """Lay out the report."""
    question, ranking, verdict, also = report.findings
    study = verdict.study
    lines = listing.heading(screen, report.listing)
    lines += [*screen.prose(_criterion(ranking, study.criterion), "dim"), []]
    lines += [*_table(screen, report), *listing.alert_lines(screen, report.listing), []]
    has_seeds = any(len(each.runs) > 1 for each in study.configurations)
    if has_seeds or question.by or question.per:
        lines += study_lines(screen, [verdict, *also], report.top)
    lines += [*verdict_lines(screen, verdict), []]
    if ranking.best is None:
        return lines + screen.prose(_why_no_best(study.criterion), "yellow")
    lines += _winner(screen, ranking.best, [entry.trial for entry in ranking.entries])
    if report.unsaved:
        is_wandb = report.listing.versions.maker(ranking.entries[0].trial) == "wandb"
        return lines + _without_checkpoint(
            screen, ranking.best, report.unsaved, report.saved, is_wandb=is_wandb
        )
    return lines + _checkpoint(screen, ranking.best)


def _why_no_best(criterion: Criterion) -> str:
    if criterion.at_mode:
        return (
            f"There is no best: no number was logged for {criterion.metric} at the iteration of "
            f"the best {criterion.at}. Log both at the same iterations, or use --at last."
        )
    return (
        f"There is no best: these trials logged only NaN or text for {criterion.metric}, or "
        "nothing. Choose another with --metric."
    )


def _criterion(ranking: Ranking, criterion: Criterion) -> str:
    if criterion.at_mode:
        return f"Ranked by {_EXTREMES[criterion.at_mode]} {criterion.at}, showing {criterion}"
    reasons = [ranking.metric_reason] if ranking.metric_reason else []
    if ranking.mode_reason not in (None, ranking.metric_reason):
        reasons.append(f"direction from {ranking.mode_reason}")
    why = f" ({'; '.join(reasons)})" if reasons else ""
    return f"Ranked by {_EXTREMES[ranking.mode]} {ranking.metric}{why}"


def _table(screen: Screen, report: Report) -> list[Line]:
    ranking = report.findings.ranking
    shown = ranking.entries[: report.top]
    trials = [entry.trial for entry in shown]
    texts = iter(score_texts([entry.best.value for entry in shown if entry.best]))
    scores = [
        next(texts) if e.best else ABSENT if e.last is None else value_text(e.last) for e in shown
    ]
    iterations = [str(e.best.iteration) if e.best else ABSENT for e in shown]
    lead = ["bold green" if rank == 0 and ranking.best else "" for rank in range(len(shown))]
    fixed = [
        Column("#", [str(rank + 1) for rank in range(len(shown))], right=True, styles=lead),
        *listing.identity_columns(report.listing, trials),
        Column(ranking.metric, scores, right=True, styles=lead),
        Column("iter", iterations, right=True),
        curve_column(screen, report.outlines),
    ]
    if any(trial.status != "completed" for trial in trials):
        fixed.insert(-3, listing.status_column(trials))
    params = [trial.params for trial in trials]
    optional = [
        number_column(name, [of[trial.id] for trial in trials])
        for name, of in report.findings.further_scores().items()
    ]
    optional += listing.alert_columns(trials) + listing.origin_columns(report.listing, trials)
    optional += listing.param_columns(ParamTable(params).differing, params)
    lines, left_out = lay_out(screen, fixed, optional, _MAX_BLOCKS)
    return lines + listing.table_notes(screen, len(ranking.entries) - len(shown), left_out)


def _score(screen: Screen, best: Best, style: str) -> list[Line]:
    return [
        [screen.span(f"{best.metric} = {value_text(best.value, _WINNER_DIGITS)}", style)],
        [screen.span(f"at iteration {best.iteration}")],
    ]


def _winner(screen: Screen, best: Best, trials: list[TrialEntry]) -> list[Line]:
    trial, differing = trials[0], ParamTable([each.params for each in trials]).differing
    score = _score(screen, best, "bold green")
    lines = screen.flow(score, " ", [screen.span("Best: ", "bold")])
    about = [trial.id, trial.name, None if trial.status == "completed" else f"({trial.status})"]
    lines += screen.field("trial", [[screen.span(text)] for text in about if text])
    params = {name: best.params[name] for name in differing if name in best.params}
    lines += pairs_field(screen, "parameters", params or best.params, limit=_MAX_PAIRS)
    return lines + _other_metrics(screen, best)


def _other_metrics(screen: Screen, best: Best) -> list[Line]:
    others = {name: value for name, value in best.row.items() if name != best.metric}
    return pairs_field(screen, "metrics", others, digits=_WINNER_DIGITS, limit=_MAX_PAIRS)


def _checkpoint(screen: Screen, best: Best) -> list[Line]:
    return path_fields(screen, "checkpoint", [best.checkpoint] if best.checkpoint else [])


def _without_checkpoint(
    screen: Screen, best: Best, trial: StoredTrial, saved: Best | None, *, is_wandb: bool
) -> list[Line]:
    missing = f"none is known to hold the weights of iteration {best.iteration}"
    lines = screen.field("checkpoint", [[screen.span(w, "yellow")] for w in missing.split()], " ")
    by_hand = trial.saved_by_hand
    if saved:
        score = _score(screen, saved, "bold")
        lines += [[], *screen.flow(score, " ", [screen.span("Best with a checkpoint: ", "bold")])]
        lines += screen.field("trial", [[screen.span(saved.trial_id)]])
        lines += _other_metrics(screen, saved)
        lines += _checkpoint(screen, saved)
    if by_hand:
        lines += [
            [],
            *screen.prose("Saved by hand in the best trial, with scores unknown:", "bold"),
        ]
        lines += path_fields(screen, "file", by_hand, limit=_MAX_HAND_SAVED)
    untied = [checkpoint for checkpoint in trial.checkpoints if checkpoint.untied]
    if saved:
        untied = [checkpoint for checkpoint in untied if checkpoint.iteration == best.iteration]
    if untied:
        for kind, why in _WHY_UNTIED.items():
            if paths := [each.path for each in reversed(untied) if each.untied == kind]:
                lines += [[], *screen.prose(f"Logged as a model, and tied to no row: {why}")]
                lines += path_fields(screen, "file", paths, limit=_MAX_HAND_SAVED)
    elif any(checkpoint.iteration == best.iteration for checkpoint in trial.checkpoints):
        doubt = (
            "A checkpoint has that iteration's number, but may be of another moment of training. "
            "To tie the two, log the value, then save at the same iteration with monitor=."
        )
        if is_wandb:
            doubt = "A model was logged at that iteration, but not with this value as its score."
        lines += [[], *screen.prose(doubt, "dim")]
    elif not saved:
        advice = "skelly.save_checkpoint(state, iteration=...) ties weights to their scores."
        if is_wandb:
            advice = "a model artifact with the score in its metadata ties weights to that score."
            advice = advice if "imported" in trial.provenance else advice.capitalize()
        if "imported" in trial.provenance:
            advice = f"This trial was imported. In runs that you track with skelly, {advice}"
        lines += [[], *screen.prose(advice, "dim")]
    return lines
