"""`skelly sync`."""

from __future__ import annotations

import contextlib

import click

from skelly.cli.changing import size_text
from skelly.errors import SkellyError, print_error
from skelly.remote import syncing
from skelly.report.wording import counted
from skelly.text import printable


@click.command()
@click.argument("source")
@click.argument("target")
@click.option("--dry_run", is_flag=True, help="List what would be copied, and stop.")
def sync(source: str, target: str, dry_run: bool) -> None:
    """Copy new and changed trials to or from remote storage.

    SOURCE and TARGET are each a project folder or a URL such as s3://bucket/path. Nothing is
    deleted, and nothing newer is overwritten.
    """
    origin, destination = syncing.open_side(source), syncing.open_side(target)
    outcomes = []
    with contextlib.closing(syncing.sync(origin, destination, dry_run=dry_run)) as running:
        for outcome in running:
            _show(outcome, with_files=dry_run)
            outcomes.append(outcome)
    changed = [outcome for outcome in outcomes if outcome.sent]
    failed = sum(outcome.problem is not None for outcome in outcomes)
    if changed:
        sizes = [size for outcome in changed for size in outcome.sent.values()]
        verb, trials = "Would copy" if dry_run else "Copied", counted(len(changed), "trial")
        print(printable(f"{verb} {_amount(sizes)} of {trials} to {destination}."))
    elif not failed:
        print(printable(f"There is nothing to copy to {destination}."))
    if failed:
        raise SkellyError(f"{failed:,} of {counted(len(outcomes), 'trial')} could not be synced.")


def _show(outcome: syncing.Outcome, *, with_files: bool) -> None:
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
