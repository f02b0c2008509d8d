"""The Ray back end. Whatever starts Ray runs in a second pytest, in a network with no way out."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import skelly
from skelly.errors import UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.folder.trial_dir import TrialDir
from skelly.sweep.backends.ray import mirror, shipment
from skelly.sweep.backends.ray.mirror import Receiver, Sender

from .contract import Contract, assert_each_completed_once, ends, is_hanging, trials

ROOT = Path(__file__).parents[2]
IS_OFFLINE = "RAY_TESTS_OFFLINE" in os.environ


@pytest.mark.system
def test_on_real_ray(offline):
    settings = {"RAY_TESTS_OFFLINE": "1", "RAY_USAGE_STATS_ENABLED": "0"}
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::TestOnRay"]
    done = subprocess.run(
        [*offline, *command], env=os.environ | settings, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr


class Cluster:
    def __init__(self, folder, process):
        self.folder, self._process = folder, process
        self.address = process.stdout.readline().strip()
        assert self.address.startswith("127.0.0.1:")

    def tell(self, line):
        print(line, file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "done\n"

    def scratch_folders(self):
        return list(self.folder.glob("node-*/skelly-job-*"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    command = [sys.executable, ROOT / "scripts/ray_cluster.py", folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:  # It refuses a network with a route.
        yield Cluster(folder, process)


def pids_of(trial):
    return [attempt.process["pid"] for attempt in record_of(trial).attempts]


def record_of(trial):
    return TrialDir(trial.dir).read()


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


@pytest.mark.system
class TestOnRay(Contract):
    __test__ = IS_OFFLINE

    @pytest.fixture
    def backend_flags(self, cluster, monkeypatch):
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
        monkeypatch.setenv("RAY_ADDRESS", cluster.address)
        return ["--backend", "ray"]

    def test_nodes_get_the_code_and_a_share_of_a_gpu_and_reach_the_data(self, sweep, script):
        script("SIZE = 7", "lib/sizes.py")
        script("", "sets/digits")
        script(
            """
            import os, skelly
            from lib.sizes import SIZE

            def train(args):
                skelly.metric(size=SIZE, here=" ".join(sorted(os.listdir())))
                skelly.metric(data=os.path.realpath(f"{args.dataroot}/digits"))
                skelly.metric(gpu=os.environ["CUDA_VISIBLE_DEVICES"])

            skelly.supply_args(lambda parser: parser.add_argument("--outside"))
            skelly.execute(train)
            """
        )
        sweep("--dataroot", "sets", "--gpus_per_trial", "0.5")
        row = skelly.Project("proj").metrics().ffill().iloc[-1]
        assert (row["size"], row["gpu"]) == (7, "0")
        assert row["data"] == str(Path("sets/digits").resolve())
        assert [name for name in row["here"].split() if name[0] != "_"] == [
            "lib",
            "sets",
            "train.py",
        ]

    def test_two_drivers_at_once_run_each_point_once(self, start):
        drivers = [start("--grid", "x=0,2") for _ in range(2)]
        assert [driver.wait(120) for driver in drivers] == [0, 0]
        assert_each_completed_once([0, 2])
        assert ends() == [0, 2]

    def test_what_can_never_run_gets_a_message(self, sweep):
        assert "No Ray node fits" in sweep("--gpus_per_trial", "2", status=2)
        assert "No Ray cluster answers" in sweep("--ray_address", "127.0.0.1:1", status=1)
        assert "is no Ray address" in sweep("--ray_address", "127.0.0.1", status=2)

    def test_without_an_address_a_local_cluster_leaves_home_alone(self, sweep, monkeypatch):
        for name in ("RAY_ADDRESS", "RAY_AUTH_MODE", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"):
            monkeypatch.delenv(name)
        Path("home").mkdir()
        monkeypatch.setenv("HOME", str(Path("home").resolve()))
        sweep("--grid", "x=0")
        assert_each_completed_once([0])
        assert not list(Path("home").glob("*ray*"))

    def test_a_killed_nodes_trial_resumes_on_the_other(self, start, cluster, eventually):
        driver = start("--grid", "x=0,1,2,3", "--trouble", "hang")
        eventually(is_hanging, 120)
        eventually(lambda: (trials()["status"] == "completed").sum() == 3, 120)
        trial_id = trials().set_index("x")["trial_id"][1]
        (scratch,) = cluster.folder.glob(f"node-*/*/proj/trials/{trial_id}")
        node = scratch.relative_to(cluster.folder).parts[0]
        cluster.tell(f"kill {node.removeprefix('node-')}")
        assert driver.wait(120) == 0, driver.stdout.read()
        assert_each_completed_once([0, 1, 2, 3])
        assert ends() == [0, 1, 2, 3]
        trial = skelly.Project("proj").trial(trial_id)
        first, second = record_of(trial).attempts
        assert (first.status, second.status) == ("dead", "completed")
        assert second.kept["lines"] == {"metrics.jsonl": 2}
        eventually(lambda: all(map(is_gone, pids_of(trial))) and not cluster.scratch_folders())
        cluster.tell(f"add {node.removeprefix('node-')}")


def save(trial, step, size=100):
    skelly.metric(iteration=step, loss=[3, 1, 2, 4][step])
    (trial.dir / f"weights{step}").write_bytes(bytes([step]) * size)
    skelly.save_checkpoint(f"weights{step}", iteration=step, monitor="loss", keep_last=1)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_mirror_follows_a_trial_and_sends_each_byte_once(monkeypatch):
    monkeypatch.setattr("skelly.sweep.backends.ray.mirror.BATCH_BYTES", 1000)
    sent = {}

    def mirror():
        for batch in sender.batches():
            receiver.receive(batch)
            for name, data in batch.chunks:
                assert len(data) <= 1000
                sent[name] = sent.get(name, b"") + data

    with skelly.trial("node") as trial:
        copy = Path("proj/trials", trial.dir.name)
        sender, receiver = Sender(trial.dir), Receiver(copy, Path("staging"))
        for step in range(4):
            save(trial, step, size=2500)
            mirror()
            assert skelly.Project("proj").trial("last").checkpoints[-1].iteration == step
    mirror()
    assert contents(copy) == contents(trial.dir)
    assert sent["metrics.jsonl"] == (copy / "metrics.jsonl").read_bytes()
    assert (copy / "best.ckpt").read_bytes() == bytes([1]) * 2500


def test_a_round_that_is_cut_short_or_overtaken_leaves_a_valid_copy(monkeypatch):
    monkeypatch.setattr(mirror, "BATCH_BYTES", 50)
    with skelly.trial("node") as trial:
        copy = Path("proj/trials", trial.dir.name)
        sender, receiver = Sender(trial.dir), Receiver(copy, Path("staging"))
        save(trial, 1)
        for batch in sender.batches():
            assert not copy.exists()
            receiver.receive(batch)
        before = contents(copy)
        save(trial, 2)
        for number, batch in enumerate(sender.batches()):
            if number == 0:
                save(trial, 3)
                assert not (trial.dir / "weights2").exists()
            assert contents(copy) == before
            receiver.receive(batch)
    assert (copy / "weights2").read_bytes() == bytes([2]) * 100


def test_a_shipment_holds_only_code_and_leads_to_the_data(script, tmp_path):
    for name in ("train.py", "a/b.py", "proj/x", "env/pyvenv.cfg", ".git/x", "runs/x", "a/b.pt"):
        script("text", f"code/{name}")
    script("digits", "data/x")
    Path("code/.rayignore").write_bytes(b"\xef\xbb\xbfruns/\r\n*.pt\r\n")
    packed = shipment.pack(
        tmp_path / "code", ProjectDir(tmp_path / "code/proj"), [tmp_path / "data"]
    )
    assert sorted(packed.files) == [".rayignore", "a/b.py", "train.py"]
    folder = packed.unpack(tmp_path / "node", tmp_path / "data")
    assert (folder / "a/b.py").read_text() == "text"
    assert (folder / "../data/x").read_text() == "digits"


def test_a_folder_that_is_too_big_is_refused_unless_that_is_its_data(script, tmp_path):
    os.truncate(script("", "images/all.bin"), shipment.MAX_BYTES + 1)
    with pytest.raises(UsageError, match=r"over 100 MB, above all in 'images'.*\.rayignore"):
        shipment.pack(tmp_path, ProjectDir("proj"), [])
    assert not shipment.pack(tmp_path, ProjectDir("proj"), [tmp_path / "images"]).files
