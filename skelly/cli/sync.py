"""`skelly sync`."""

from __future__ import annotations

import contextlib

import click

from skelly.base.messages import print_error, warn
from skelly.base.text import counted, printable, storable
from skelly.cli import completers
from skelly.cli.arguments import format_option
from skelly.cli.changing import documenting, size_text
from skelly.cli.progress import progress_bar
from skelly.errors import SkellyError
from skelly.remote import syncing
from skelly.remote.side import Side
from skelly.report.documents import Document


@click.command()
@click.argument("source", shell_complete=completers.folders)
@click.argument("target", shell_complete=completers.folders)
@click.option("--dry_run", is_flag=True, help="List what would be copied, and stop.")
@format_option
def sync(source: str, target: str, dry_run: bool, output_format: str) -> None:
    """Copy new and changed trials to or from remote storage.

    SOURCE and TARGET are each a project folder or a URL such as s3://bucket/path. Nothing is
    deleted, and nothing newer is overwritten. A skelly.toml is copied only where there is none.
    """
    origin, destination = syncing.open_side(source), syncing.open_side(target)
    with documenting(output_format) as document:
        outcomes = _copy(origin, destination, dry_run=dry_run)
        defaults = syncing.sync_defaults(origin, destination, dry_run=dry_run)
        changed = [outcome for outcome in outcomes if outcome.sent]
        problems = [outcome.problem for outcome in outcomes if outcome.problem]
        sizes = [size for outcome in changed for size in outcome.sent.values()]
        if changed:
            verb, trials = "Would copy" if dry_run else "Copied", counted(len(changed), "trial")
            print(printable(f"{verb} {_amount(sizes)} of {trials} to {destination}."))
        elif not problems and defaults.state != "copied":
            print(printable(f"There is nothing to copy to {destination}."))
        if defaults.note and defaults.state == "copied":
            print(printable(defaults.note))
        elif defaults.note:
            warn(defaults.note)
        document.update(dry_run=dry_run, bytes=sum(sizes), trials=list(map(_document, outcomes)))
        document.update(defaults=defaults.state)
    if problems:
        failed = f"{len(problems):,} of {counted(len(outcomes), 'trial')}"
        raise SkellyError(f"{failed} could not be synced.", kind=problems[0].kind)


def _copy(origin: Side, destination: Side, *, dry_run: bool) -> list[syncing.SyncOutcome]:
    outcomes = []
    with progress_bar("Syncing trials") as update:
        running = syncing.sync(origin, destination, dry_run=dry_run, on_progress=update)
        with contextlib.closing(running):
            for outcome in running:
                if outcome.sent or outcome.note or outcome.problem:
                    update(0, 0)  # Takes the bar out of the line's way.
                    _show(outcome, with_files=dry_run)
                outcomes.append(outcome)
    return outcomes


def _document(outcome: syncing.SyncOutcome) -> Document:
    return {
        "trial_id": outcome.trial_id,
        "files": [{"path": storable(name), "bytes": size} for name, size in outcome.sent.items()],
        "note": outcome.note,
        "problem": outcome.problem and storable(str(outcome.problem)),
    }


def _show(outcome: syncing.SyncOutcome, *, with_files: bool) -> None:
    if outcome.sent:
        print(printable(f"{outcome.trial_id}: {_amount(list(outcome.sent.values()))}"), flush=True)
    if with_files:
        for name, size in outcome.sent.items():
            print(printable(f"{size_text(size):>12}  {name}"))
    if outcome.note:
        print(printable(f"{outcome.trial_id}: {outcome.note}"))
    if outcome.problem:
        print_error(f"Trial {outcome.trial_id}: {outcome.problem}")


def _amount(sizes: list[int]) -> str:
    return f"{counted(len(sizes), 'file')} ({size_text(sum(sizes))})"
