"""`skelly ui`."""

from __future__ import annotations

import contextlib
import os
import sys

import click

from skelly.cli import completers, mistakes
from skelly.cli.arguments import named_folder, project_option
from skelly.cli.progress import showing_progress
from skelly.postprocess.project import Project


@click.command()
@click.argument("proj", required=False, shell_complete=completers.folders)
@project_option
@click.option(
    "--edit",
    is_flag=True,
    help="Let whoever opens the printed address rename and tag trials, and add notes.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="Where to listen. Default: 127.0.0.1. Anywhere else, the address has a token.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="Default: the first free one from 7535. With 0, any.",
)
@click.option(
    "--allow_host",
    "names",
    multiple=True,
    metavar="NAME",
    help="Also answer to this name, as behind a proxy. May be repeated.",
)
@click.option(
    "--open/--no-open", "opens", default=True, help="Open a browser, if there is a screen."
)
def ui(
    proj: str | None,
    project: str | None,
    edit: bool,
    host: str,
    port: int | None,
    names: tuple[str, ...],
    opens: bool,
) -> None:
    """Serve a live dashboard.

    It is read-only without --edit. PROJ may also be a folder of projects, which are then listed.
    """
    from skelly.dashboard.server import serve
    from skelly.dashboard.shelf import Shelf

    def announce(address: str) -> None:
        print(address, flush=True)
        click.echo("Press Ctrl-C to stop.", err=True)
        # Without a screen, `launch` could start a text browser in this terminal.
        has_screen = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
        if opens and has_screen and sys.stdout.isatty():
            click.launch(address)

    mistakes.refuse_trial_as_project(proj)
    folder = named_folder(proj, project)
    served = Shelf.at(folder) or Project(folder)
    if isinstance(served, Project):
        with showing_progress(served.index):  # A first indexing may be long.
            served.index.read(lambda reader: None)
        served.index.on_progress = None
    with contextlib.suppress(KeyboardInterrupt):  # The usual way to stop it.
        serve(served, host, port, names, announce, is_editable=edit)
