"""`skelly check`."""

from __future__ import annotations

from pathlib import Path

import click

from skelly.base import files
from skelly.base.text import counted, storable
from skelly.cli.arguments import format_option, takes_project
from skelly.cli.progress import progress_bar
from skelly.postprocess.project import Project
from skelly.report.documents import Document, strict_json
from skelly.report.terminal.screen import Line, Screen
from skelly.report.wording import path_text
from skelly.upkeep.checking import Checkup, Finding, check_project


@click.command()
@takes_project
@format_option
def check(project: Project, output_format: str) -> None:
    """Look for damage, and say how to mend it.

    It reads every journal, hashes every checkpoint and changes nothing. The exit status is 1 if
    anything is damaged; the harmless traces of a kill are only noted.
    """
    with progress_bar("Checking trials") as update:
        checkup = check_project(project.path, update)
    if output_format == "json":
        findings = [_document(project.path, finding) for finding in checkup.findings]
        counts = {"trials": checkup.trials, "checkpoints": checkup.checkpoints}
        print(strict_json({"ok": not checkup.damage, **counts, "findings": findings}))
    else:
        screen = Screen()
        screen.write(_lines(screen, checkup))
    if checkup.damage:
        raise click.exceptions.Exit(1)


def _document(project: Path, finding: Finding) -> Document:
    parts = finding.path.relative_to(project).parts
    in_trial = len(parts) > 1 and not files.is_draft(parts[1])
    return {
        "kind": finding.kind,
        "damage": finding.is_damage,
        "trial_id": storable(parts[1]) if in_trial else None,
        "path": storable(str(finding.path)),
        "lines": list(finding.lines),
        "problem": storable(finding.problem),
        "fix": storable(finding.fix),
    }


def _lines(screen: Screen, checkup: Checkup) -> list[Line]:
    lines: list[Line] = []
    for finding in checkup.findings:
        label = screen.span("damage", "red") if finding.is_damage else screen.span("note", "yellow")
        lines.append([label, screen.span(f"  {path_text(finding.path)}", "bold")])
        for heading, text in (("problem", finding.problem), ("fix", finding.fix)):
            lines += screen.field(heading, ([screen.span(word)] for word in text.split(" ")), " ")
        lines.append([])
    damage = len(checkup.damage)
    notes = len(checkup.findings) - damage
    verdict = counted(damage, "problem") if damage else "no damage"
    checked = f"{counted(checkup.trials, 'trial')} and {counted(checkup.checkpoints, 'checkpoint')}"
    noted = f", {counted(notes, 'note')}" if notes else ""
    return lines + screen.prose(f"Checked {checked}: {verdict}{noted}.")
