"""Run a Ray cluster on loopback for tests, each node with a scratch folder of its own.

    unshare --net sh -c 'ip link set lo up && python scripts/ray_cluster.py FOLDER'

It prints the address, and runs until its input ends. Input lines `add N` and `kill N` start and
kill worker node N, whose scratch folder is FOLDER/node-N; each is answered with `done`.
Clients need RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 and RAY_AUTH_MODE=disabled.
"""

import argparse
import inspect
import os
import sys
import tempfile
from pathlib import Path

from skelly.sweep.backends.ray.connection import local_settings


def serve(folder, node_count, cpus, temp_dir):
    from ray.cluster_utils import Cluster

    # The head runs no trial, so any node that does can be killed.
    head = {"num_cpus": 0, "include_dashboard": False, "resources": {"TPU": 0}}
    has_tokens = "enable_token_auth" in inspect.signature(Cluster).parameters
    cluster = Cluster(enable_token_auth=False) if has_tokens else Cluster()
    nodes = {}

    def add(number):
        scratch = folder / f"node-{number}"
        scratch.mkdir(parents=True, exist_ok=True)
        os.environ["TMPDIR"] = str(scratch)
        # Ray only counts GPUs, so one that does not exist is enough to test their sharing.
        nodes[number] = cluster.add_node(num_cpus=cpus, num_gpus=1, resources={"TPU": 0})

    try:
        cluster.add_node(**head, temp_dir=temp_dir)
        for number in range(1, node_count + 1):
            add(number)
        print(cluster.address, flush=True)
        for line in sys.stdin:
            match line.split():
                case ["add", number]:
                    add(int(number))
                case ["kill", number]:
                    cluster.remove_node(nodes.pop(int(number)), allow_graceful=False)
                case _:
                    sys.exit(f"Expected `add N` or `kill N`, not {line!r}.")
            print("done", flush=True)
    finally:
        cluster.shutdown()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, default=2)
    parser.add_argument("--cpus", type=int, default=2, help="per node")
    args = parser.parse_args()
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        sys.exit("This network has a route out. Run the cluster under `unshare --net`.")
    with tempfile.TemporaryDirectory(dir="/tmp") as home, local_settings(Path(home)):
        os.environ["RAY_TMPDIR"] = home  # Short, because Ray's sockets go there.
        serve(args.folder.resolve(), args.nodes, args.cpus, f"{home}/ray")


if __name__ == "__main__":
    main()
