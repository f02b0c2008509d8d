"""Real launchers and gloo ranks, each launch in a network of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from slurm_cluster import one_node_slurm

import skelly

pytestmark = pytest.mark.system

PRELUDE = """
    import os, sys, skelly, torch
    from pathlib import Path
    from torch import distributed

    def report(label, *values):
        with open(Path(os.environ["REPORTS"], f"{label}.txt"), "a") as file:
            print(skelly.trial_dir().name, *values, file=file)
"""


@pytest.fixture
def run(offline):
    def call(*command, env=None, prefix=offline):
        environment = (
            os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"} | (env or {})
        )
        environment["REPORTS"] = os.getcwd()
        words = [*prefix, *map(str, command)]
        done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=500)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return call


def reported(label):
    """Return the trial and the values that both ranks reported."""
    first, second = Path(f"{label}.txt").read_text().splitlines()
    assert first == second
    return first.split()


def records():
    found = [json.loads(path.read_text()) for path in Path("proj").glob("trials/*/trial.json")]
    return sorted(found, key=lambda record: record["started_at"])


def rows(trial_id):
    frame = skelly.Project("proj").metrics("x")
    return frame[frame["trial_id"] == trial_id]["x"].tolist()


SPAWN = """
    def join(rank, name):
        place = Path(name).resolve().as_uri()
        distributed.init_process_group("gloo", place, rank=rank, world_size=2)

    def train(rank, label):
        state = {"w": 0}
        start = skelly.restore_checkpoint(state)
        report(label, start, state["w"])
        skelly.metric(x=rank, iteration=start)
        skelly.save_checkpoint({"w": 7 + rank}, iteration=start)
        distributed.barrier()
        distributed.destroy_process_group()

    def inside(rank, handle):
        skelly.trial_dir()
        join(rank, "inside")
        train(rank, "inside")
        handle.metric(x=rank)

    def log(handle, x):
        handle.metric(x=x)

    def members(rank):
        pool = torch.multiprocessing.get_context("fork").Pool(1)
        for project, options in {
            "names": dict(name=f"member{rank}"),
            "seeds": dict(seed=rank),
            "folds": dict(params=dict(fold=rank)),
            f"own{rank}": {},
        }.items():
            for resume in (None, "last")[: 1 + project.startswith("own")]:
                with skelly.trial(project, resume=resume, **options) as trial:
                    assert trial.is_owner
                    start = skelly.restore_checkpoint({})
                    pool.apply(log, [trial, rank])
                    assert skelly.save_checkpoint({"w": rank}, iteration=start).exists()
        pool.close()
        skelly.tracking.notices.PATIENCE_S = 0
        if rank:
            with skelly.trial("lone"):
                skelly.metric(x=rank)
        skelly.tracking.notices.PATIENCE_S = 60
        distributed.destroy_process_group()
        with skelly.trial("joining", name=f"member{rank}"):
            join(rank, "latecomers")
            skelly.metric(x=rank)
            distributed.barrier()
            distributed.destroy_process_group()

    def around(rank):
        with skelly.trial("proj", dict(task=rank, lr=rank / 2)):
            skelly.metric(x=rank)
        join(rank, "early")
        with skelly.trial("proj", dict(label="early", rank=rank)):
            train(rank, "early")
        join(rank, "members")
        members(rank)
        for label in ("late", "resumed"):
            with skelly.trial("proj", dict(label="late", rank=rank), resume="auto") as trial:
                join(rank, label)
                assert trial.is_owner == (rank == 0)
                train(rank, label)
                if label == "late" and rank == 0:
                    skelly.tracking.lifecycle.end_as(trial, "interrupted", None)

    if __name__ == "__main__":
        with skelly.trial("proj") as trial:
            torch.multiprocessing.start_processes(inside, [trial], 2, start_method=sys.argv[1])
        torch.multiprocessing.start_processes(around, [], 2, start_method=sys.argv[1])
"""


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_mp_spawn_inside_a_trial_and_around_one(script, run, method):
    errors = run(sys.executable, script(PRELUDE + SPAWN), method).stderr
    for project in ("names", "seeds", "folds", "joining"):
        frame = skelly.Project(project).metrics("x")
        assert (frame["trial_id"].nunique(), sorted(frame["x"])) == (2, [0, 1]), project
    apart = [skelly.Project(name).metrics("x")["x"].tolist() for name in ("own0", "own1", "lone")]
    assert apart == [[0, 0], [1, 1], [1]]
    assert errors.count("keeps a trial of its own") == 3  # For seeds, lone and joining.
    inside, early, late, resumed = map(reported, ["inside", "early", "late", "resumed"])
    assert [rows(each[0]) for each in (inside, early, late)] == [[0, 0], [0], [0, 0]]
    assert resumed == [late[0], "1", "7"]
    assert len(skelly.Project("proj").trial(inside[0]).checkpoints) == 1
    independent = [record for record in records() if "task" in record["params"]]
    assert sorted(rows(record["id"]) for record in independent) == [[0], [1]]
    assert [record["status"] for record in records()] == ["completed"] * 5


def test_a_sweep_of_a_script_that_spawns_its_ranks(script, run):
    source = """
    def work(rank, lr):
        place = (skelly.trial_dir() / "rendezvous").as_uri()
        distributed.init_process_group("gloo", place, rank=rank, world_size=2)
        report(f"lr{lr}")
        skelly.metric(x=lr + rank, iteration=0)
        skelly.save_checkpoint({"w": lr}, iteration=0, background=True)
        distributed.barrier()

    @skelly.experiment
    def train(lr: float = 0.1):
        torch.multiprocessing.spawn(work, [lr], 2)

    if __name__ == "__main__":
        skelly.execute(train)
    """
    run(sys.executable, "-m", "skelly", "sweep", script(PRELUDE + source), "--grid", "lr=0.5")
    (record,) = records()
    assert (record["status"], reported("lr0.5")) == ("completed", [record["id"]])
    trial = skelly.Project("proj").trial(record["id"])
    assert (rows(record["id"]), len(trial.checkpoints)) == ([0.5], 1)


LIGHTNING = """
    import lightning.pytorch as L
    from skelly.interop.lightning import SkellyLogger

    class Model(L.LightningModule):
        def __init__(self, lr):
            super().__init__()
            self.lr, self.layer = lr, torch.nn.Linear(4, 4)

        def on_train_start(self):
            report(f"fit{self.lr}", self.lr)

        def training_step(self, batch, index):
            self.log("x", float(self.global_rank))
            return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=self.lr)

    def fit(model, strategy="ddp"):
        trainer = L.Trainer(
            accelerator="cpu", devices=2, strategy=strategy, logger=SkellyLogger(), max_steps=1,
            log_every_n_steps=1, enable_progress_bar=False, enable_model_summary=False,
        )
        trainer.fit(model, torch.utils.data.DataLoader(torch.ones(2, 4)))
"""


def test_a_sweep_and_a_rerun_of_a_lightning_script_with_no_main_block(script, run):
    source = """
    @skelly.experiment
    def train(lr: float = 0.1):
        fit(Model(lr))
    """
    path = script(PRELUDE + LIGHTNING + source)
    run(sys.executable, "-m", "skelly", "sweep", path, "--grid", "lr=0.5")
    (record,) = records()
    assert reported("fit0.5") == [record["id"], "0.5"]
    assert (record["status"], record["attempts"][0]["ranks"]) == ("completed", 2)
    Path("fit0.5.txt").unlink()
    run(sys.executable, "-m", "skelly", "rerun", "last")
    assert reported("fit0.5") == [records()[1]["id"], "0.5"]


def test_lightning_fits_in_a_loop_and_a_sharded_checkpoint(script, run):
    source = """
    from lightning.pytorch.strategies import FSDPStrategy, ModelParallelStrategy
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

    class Sharded(Model):
        def configure_model(self):
            fully_shard(self.layer, mesh=self.device_mesh["data_parallel"])

        def on_before_optimizer_step(self, optimizer):
            self.log("part", self.layer.weight.sum())

    class OnCpus(FSDPStrategy):
        def _setup_model(self, model):
            return FullyShardedDataParallel(model, device_id=self.root_device, use_orig_params=True)

    class OnDisksOfTheirOwn(OnCpus):
        def save_checkpoint(self, checkpoint, filepath, storage_options=None):
            super().save_checkpoint(checkpoint, filepath)
            if self.is_global_zero:
                Path(filepath, "__1_0.distcp").unlink()

    with skelly.trial("proj"):
        report("before")
    for lr in (0.1, 0.2):
        with skelly.trial("proj", dict(lr=lr)):
            fit(Model(lr))
    fit(Sharded(0.3), ModelParallelStrategy(data_parallel_size=2, tensor_parallel_size=1))
    fit(Model(0.4), OnCpus(state_dict_type="sharded"))
    fit(Model(0.5), OnDisksOfTheirOwn(state_dict_type="sharded"))
    """
    pytest.importorskip("torch", minversion="2.6")
    errors = run(sys.executable, script(PRELUDE + LIGHTNING + source)).stderr
    ids = [reported(label)[0] for label in ["before", *(f"fit0.{n}" for n in range(1, 6))]]
    assert ids == [record["id"] for record in records()]
    assert [rows(each) for each in ids[1:]] == [[0]] * 5
    project = skelly.Project("proj")
    assert [len(project.trial(each).checkpoints) for each in ids[1:]] == [1, 1, 1, 1, 0]
    assert "part" not in project.metrics()
    assert errors.count("skelly: warning") == 2 and "__1_0.distcp" in errors and "'part'" in errors


def test_an_elastic_restart_that_only_one_node_counts(script, run):
    source = """
    @skelly.experiment
    def train(lr: float = 0.1):
        state = {"w": 0}
        start = skelly.restore_checkpoint(state)
        report(f"from{start}", lr, state["w"])
        Path(f"count{start}-{os.environ['TORCHELASTIC_RESTART_COUNT']}").touch()
        skelly.save_checkpoint({"w": 7}, iteration=start)
        while not start:
            if os.environ["RANK"] == "0" and len(Path("from0.txt").read_text().split()) == 6:
                os._exit(1)
            time.sleep(0.05)

    skelly.execute(train)
    """
    path = script(PRELUDE.replace(", torch\n", ", time\n").replace("from torch", "# ") + source)
    node = (
        f"{sys.executable} -m torch.distributed.run --nnodes=2 --max-restarts=1 --rdzv-id=job "
        f"--rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:29400 --local-addr=127.0.0.1 "
        f"{path} --lr 0.5 --resume auto"
    )
    run("sh", "-c", f"{node} & {node} && wait $!")
    (record,) = records()
    assert [reported("from0"), reported("from1")] == [[record["id"], "0.5", w] for w in "07"]
    assert sorted(path.name for path in Path().glob("count1-*")) == ["count1-0", "count1-1"]


def test_ranks_on_disks_of_their_own_and_their_dtensors(script, run, private_mounts):
    source = """
    from torch.distributed._tensor import DTensor, Replicate, Shard, init_device_mesh
    from skelly.interop.tensorboard import SummaryWriter
    from skelly.training import AverageMeter, Mean, RunningAverage

    def refusal(call, *args):
        try:
            call(*args)
        except skelly.SkellyError as error:
            return error.kind

    rank = int(os.environ["RANK"])
    distributed.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (2,))
    weights = DTensor.from_local(torch.tensor([1.0, 2.0]) + 2 * rank, mesh, [Shard(0)])
    norm = weights.norm()
    whole = norm.redistribute(mesh, [Replicate()])
    with skelly.trial("proj"):
        report("apart", skelly.save_checkpoint({"w": 1}, iteration=0).name)
        meters = [AverageMeter(), Mean(), RunningAverage()]
        assert [refusal(meter.update, norm) for meter in meters] == ["unsupported"] * 3
        meters[1].update(whole)
        if rank == 0:
            assert refusal(skelly.metric, {"x": norm}) == "unsupported"
            with SummaryWriter() as writer:
                writer.add_scalar("x", norm)
            skelly.metric(x=whole)
            skelly.metric(x=meters[1].compute())
        else:
            skelly.tracking.meeting.following.PATIENCE_S = 0
            assert refusal(skelly.restore_checkpoint, {"w": 0}) == "no_trial"

    @skelly.experiment
    def train(lr: float):
        assert rank == 0

    try:
        skelly.execute(train, ["--lr", str(0.1 + rank)])
    except SystemExit as stop:
        assert (rank, stop.code) == (1, 2)
    distributed.barrier()
    distributed.destroy_process_group()
    """
    Path("proj").mkdir()
    command = f"{sys.executable} {script(PRELUDE + source)}"
    apart = f"{' '.join(private_mounts)} sh -c 'mount -t tmpfs none proj && RANK=1 {command}'"
    launch = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    run("sh", "-c", f"{apart} & RANK=0 {command} && wait $!", env=launch)
    trial_id, _ = reported("apart")
    assert rows(trial_id) == pytest.approx([30**0.5] * 2)


TASKS = """
    task = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["SLURM_PROCID"])
    with skelly.trial("proj", dict(label="independent")):
        skelly.metric(x=task)

    @skelly.experiment
    def train(lr: float = 0.1):
        if sys.argv[1] == "accelerate":
            from accelerate import Accelerator
            assert Accelerator().num_processes == 2
        else:
            distributed.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=task, world_size=2)
        report(f"ranks{lr}")
        skelly.metric(x=task)
        distributed.barrier()

    train(0.5)
    with skelly.trial("proj"):
        report("after")
        distributed.barrier()
    distributed.destroy_process_group()
"""


def assert_independent_tasks_then_ranks():
    shared = [reported("ranks0.5")[0], reported("after")[0]]
    others = [record["id"] for record in records() if record["id"] not in shared]
    assert sorted(map(rows, others)) == [[0], [1]]
    assert rows(shared[0]) == [0]
    assert [record["status"] for record in records()] == ["completed"] * 4


def test_accelerate_through_mpirun(script, run):
    Path("hosts").write_text("localhost slots=2\n")
    allowed = dict.fromkeys(["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"], "1")
    options = {"OMPI_MCA_plm": "isolated", "OMPI_MCA_oob_tcp_if_include": "lo"}
    launcher = ["-m", "accelerate.commands.launch", "--cpu", "--num_processes=2"]
    path = script(PRELUDE + TASKS)
    run(
        sys.executable,
        *launcher,
        "--mpirun_hostfile=hosts",
        path,
        "accelerate",
        env=allowed | options,
    )
    assert_independent_tasks_then_ranks()
    source = """
    from accelerate import Accelerator

    def train(project, until, **options):
        accelerator = Accelerator()
        torch.manual_seed(len(options))
        model = torch.nn.Linear(2, 1)
        model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters()))
        state = {"model": model, "optimizer": optimizer}
        torch.manual_seed(len(options) + accelerator.process_index)
        with skelly.trial(project, **options):
            for step in range(skelly.restore_checkpoint(state), until):
                optimizer.zero_grad()
                accelerator.backward(model(torch.randn(2)).square().sum())
                optimizer.step()
                report(f"{project}{step}", *model.module.weight.flatten().tolist())
                skelly.save_checkpoint(state, iteration=step)
            accelerator.wait_for_everyone()

    train("unbroken", 3)
    train("broken", 2)
    train("broken", 3, resume="last")
    """
    path = script(PRELUDE + source, "resuming.py")
    run(sys.executable, *launcher, "--mpirun_hostfile=hosts", path, env=allowed | options)
    assert reported("broken2") == [reported("broken0")[0], *reported("unbroken2")[1:]]


@pytest.fixture
def slurm_cluster():
    with one_node_slurm() as folder:
        yield folder


def test_srun(script, run, slurm_cluster):
    srun = [slurm_cluster / "bin" / "srun", "--ntasks=2", sys.executable]
    before_torch = """
    import skelly
    with skelly.trial("earlier"):
        pass
    """
    run(*srun, script(before_torch + PRELUDE + TASKS), "torch", prefix=[])
    assert_independent_tasks_then_ranks()
    source = """
    import skelly
    with skelly.trial("proj", resume="last") as trial, open("told.txt", "a") as file:
        print(trial.id, file=file)
    """
    run(*srun, script(source, "told.py"), env={"WORLD_SIZE": "2"}, prefix=[])
    assert reported("told") == reported("after")
