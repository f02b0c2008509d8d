"""`skelly ui`."""

from __future__ import annotations

import contextlib
import os
import sys

import click

from skelly.cli.arguments import takes_project
from skelly.postprocess.project import Project


@click.command()
@takes_project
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
def ui(project: Project, host: str, port: int | None, names: tuple[str, ...], opens: bool) -> None:
    """Serve a live, read-only dashboard."""
    from skelly.dashboard.server import serve

    def announce(address: str) -> None:
        print(address, flush=True)
        click.echo("Press Ctrl-C to stop.", err=True)
        # Without a screen, `launch` could start a text browser in this terminal.
        has_screen = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
        if opens and has_screen and sys.stdout.isatty():
            click.launch(address)

    project.index.read(lambda reader: None)  # A first, long indexing shows its progress here.
    project.index.on_progress = None
    with contextlib.suppress(KeyboardInterrupt):  # The usual way to stop it.
        serve(project, host, port, names, announce)
