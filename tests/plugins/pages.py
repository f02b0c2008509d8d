"""Opening a project's pages in a real browser, live or as a report file."""

import contextlib
import subprocess
import sys

SKELLY = [sys.executable, "-m", "skelly"]
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
HOSTILE = "</script><img src=x onerror=window.ran=1>"


@contextlib.contextmanager
def serving(project, *flags, program=SKELLY):
    """Yield the process of `skelly ui`, and its address."""
    command = [*program, "ui", project, "--port", "0", "--no-open", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, server.stdout.readline().strip()
        finally:
            server.terminate()


@contextlib.contextmanager
def served(project, *flags):
    """Yield the address of `skelly ui`."""
    with serving(project, *flags) as (_, address):
        yield address


@contextlib.contextmanager
def exported(project, *flags):
    """Yield the address of a report file."""
    file = project.with_suffix(".html")
    subprocess.run([*SKELLY, "report", project, "--html", file, *flags], check=True)
    yield file.as_uri()


def bring_into_view(chart):
    """Scroll to a chart until it has drawn. A page that was just loaded goes back to its place."""
    script = """chart => {
        chart.scrollIntoView({ block: "nearest" });
        return !chart.isConnected || chart.hasAttribute("data-points");
    }"""
    while True:
        element = chart.element_handle()
        chart.page.wait_for_function(script, arg=element)
        if element.evaluate("chart => chart.isConnected"):
            return
