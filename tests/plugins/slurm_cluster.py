"""A real one-node Slurm, in a network of its own."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

_SCRIPT = Path(__file__).parents[2] / "scripts" / "one_node_slurm.sh"


@contextlib.contextmanager
def one_node_slurm():
    """Yield the cluster's folder, whose `bin` has the commands that talk to it."""
    # Not under pytest's folder, whose path can be too long for munge's socket.
    with (
        tempfile.TemporaryDirectory(prefix="slurm") as folder,
        subprocess.Popen(
            [_SCRIPT, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as daemons,
    ):
        assert daemons.stdout.readline() == "ready\n"
        assert os.readlink(f"/proc/{daemons.pid}/ns/net") != os.readlink("/proc/self/ns/net")
        routes = ["nsenter", f"--net=/proc/{daemons.pid}/ns/net", "ip", "route"]
        assert subprocess.run(routes, check=True, capture_output=True).stdout.strip() == b""
        yield Path(folder)
