"""`watch_gradients`."""

import copy
import gc
import math
import pickle
import weakref

import numpy as np
import pytest
import torch
from torch.optim.optimizer import _global_optimizer_pre_hooks

import skelly
from skelly.cli.main import main
from skelly.folder.media import edges_of
from skelly.tracking import gradients


def line(weights=(1.0, 2.0)):
    """The gradient of `line()(x).sum()` is x."""
    model = torch.nn.Linear(len(weights), 1, bias=False)
    model.weight.data[:] = torch.tensor(weights)
    return model


def train(model, steps=1, x=(3.0, 4.0), optimizer=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0)
    for _ in range(steps):
        model(torch.tensor(x)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        skelly.metric(loss=1.0)


def norms(rows, name="gradient_norms/weight"):
    return {row["iteration"]: row["values"][name] for row in rows if name in row["values"]}


def test_it_joins_the_scripts_rows_and_adds_none(journal):
    model = line()
    with skelly.trial("proj") as trial:
        skelly.watch_gradients(model, every=3)
        train(model, 7)
    rows = journal(trial.dir)
    assert [row["iteration"] for row in rows] == list(range(7))
    assert norms(rows) == {0: 5, 3: 5, 6: 5}
    assert norms(rows, "weight_norms/weight")[3] == pytest.approx(math.sqrt(5))
    assert list(rows[3]["media"]) == ["weights/weight", "gradients/weight"]
    assert not _global_optimizer_pre_hooks


@pytest.mark.parametrize("kind", [torch.float32, torch.bfloat16, torch.float16])
def test_its_histograms_are_those_of_histogram(journal, monkeypatch, kind):
    monkeypatch.setattr(gradients, "_CHUNK", 300)
    random = torch.Generator().manual_seed(0)
    model = torch.nn.ParameterDict({name: torch.zeros(1_000, dtype=kind) for name in "abc"})
    model["a"].grad = torch.randn(1_000, generator=random).to(kind) * 1_000
    model["b"].grad = model["a"].grad.clone()
    model["b"].grad[:4] = torch.tensor([math.nan, math.inf, math.inf, -math.inf])
    model["c"].grad = torch.full_like(model["c"], math.nan)
    expected = {f"gradients/{name}": skelly.Histogram(p.grad) for name, p in model.items()}
    expected["weights/a"] = skelly.Histogram(model["a"])
    with skelly.trial("proj") as trial:
        skelly.watch_gradients(model)
        torch.optim.SGD(model.parameters(), lr=1).step()
        skelly.metric(loss=1.0)
    (row,) = journal(trial.dir)
    for name, histogram in expected.items():
        (found,) = row["media"][name]
        assert found == histogram.item(None) and edges_of(found) == edges_of(histogram.item(None))
    wanted = np.linalg.norm(model["a"].grad.double())
    assert row["values"]["gradient_norms/a"] == pytest.approx(wanted)
    assert row["values"]["gradient_norms/c"] == {"$float": "nan"}


@pytest.mark.parametrize("fused", [False, True])
def test_gradients_are_accumulated_and_unscaled_and_an_overflow_is_no_step(journal, fused):
    model, scaler = line(), torch.amp.GradScaler("cpu")
    optimizer = torch.optim.SGD(model.parameters(), lr=0, fused=fused)
    with skelly.trial("proj") as trial:
        skelly.watch_gradients(model, every=1)
        for x in (3.0, 1e38, 6.0):
            for _ in range(2):
                scaler.scale(model(torch.tensor([x, 0])).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            model(torch.ones(2))
            skelly.metric(loss=1.0)
    assert norms(journal(trial.dir)) == {0: 6, 2: 12}


def test_a_closure_a_subclass_and_an_optimizer_that_changes_gradients(journal):
    class Subclass(torch.optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    model = line()
    torch.optim.SGD(model.parameters())  # Only now does torch hook the parent's `step`.
    optimizer = Subclass(model.parameters(), lr=0.1, momentum=0.9, nesterov=True, foreach=True)

    def closure():
        optimizer.zero_grad()
        model(torch.tensor([3.0, 4.0])).sum().backward()
        return 7

    with skelly.trial("proj") as trial:
        skelly.watch_gradients(model, every=2)
        for step in range(4):
            assert (optimizer.step(closure) if step else optimizer.step(closure=closure)) == 7
            skelly.metric(loss=1.0)
    assert norms(journal(trial.dir)) == {0: 5, 2: 5}


@pytest.mark.system
def test_frozen_unused_and_sparse_layers_under_wrappers(journal):
    model = torch.nn.Sequential(torch.nn.Embedding(5, 2, sparse=True), line(), line([1.0]))
    model[1].requires_grad_(False)
    model[2].unused = torch.nn.Parameter(torch.ones(1))
    model[2] = torch.compile(model[2], backend="eager")
    with skelly.trial("proj") as trial, torch.compiler.set_stance("force_eager"):
        skelly.watch_gradients(torch.nn.DataParallel(model))
        train(model, x=[3, 3])
    (row,) = journal(trial.dir)
    assert set(row["media"]) == {
        *("weights/0.weight", "weights/2.weight", "weights/2.unused"),
        *("gradients/0.weight", "gradients/2.weight"),
    }
    assert row["values"]["gradient_norms/0.weight"] == pytest.approx(math.hypot(2, 4))


def test_copies_are_not_watched_and_a_model_can_be_freed(journal):
    model = line()
    with skelly.trial("proj") as trial:
        skelly.watch_gradients(model, every=1)
        for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
            train(other)
        train(model)
        freed = weakref.ref(model)
        del model
        gc.collect()
        assert freed() is None
    assert norms(journal(trial.dir)) == {2: 5}


def test_a_second_call_sets_every_and_a_second_model_has_other_names(journal):
    first, second, third = line(), line(), line()
    with skelly.trial("proj") as trial:
        skelly.watch_gradients(first, every=1)
        skelly.watch_gradients(first, every=2)
        skelly.watch_gradients(second)
        skelly.watch_gradients({"critic": third})
        train(first, 3)
        train(second)
        train(third)
    rows = journal(trial.dir)
    found = [norms(rows, f"gradient_norms/{name}weight") for name in ("", "model2.", "critic.")]
    assert found == [{0: 5, 2: 5}, {3: 5}, {4: 5}]


def test_a_script_that_logs_by_epoch_gets_the_latest_and_keeps_its_checkpoint(journal):
    model = line()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with skelly.trial("proj") as trial:
        skelly.watch_gradients(model, every=1)
        for epoch, loss in enumerate([2.0, 1.0, 3.0]):
            for step in range(3):
                model.weight.grad = torch.tensor([[10.0 * epoch + step, 0]])
                optimizer.step()
            skelly.metric(spread=skelly.Histogram([1]))
            skelly.metric(val_loss=loss)
            skelly.save_checkpoint({"epoch": epoch}, iteration=epoch)
    assert norms(journal(trial.dir)) == {0: 2, 1: 12, 2: 22}
    assert skelly.load_checkpoint(skelly.Project("proj").best().checkpoint)["epoch"] == 1


@pytest.mark.parametrize("steps", [False, True])
def test_it_says_why_it_logged_nothing(capsys, steps):
    model = line()
    with skelly.trial("proj"):
        skelly.watch_gradients(model)
        if steps:
            torch.optim.SGD(model.parameters()).step()
    assert ("joins the next row" if steps else "no torch.optim") in capsys.readouterr().err


def test_wrong_calls():
    with pytest.raises(skelly.SkellyError) as refusal:
        skelly.watch_gradients(line())
    assert refusal.value.kind == "outside_trial"
    with skelly.trial("proj"):
        for arguments in [(line().parameters(),), ({},), (line(), 0), (line(), 1.5)]:
            with pytest.raises(skelly.SkellyError):
                skelly.watch_gradients(*arguments)
    assert not _global_optimizer_pre_hooks


@pytest.mark.system
def test_ranks_average_under_ddp_and_a_shard_is_called_one(python, script, journal, tmp_path):
    source = """
        import torch, skelly
        from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

        torch.distributed.init_process_group("gloo")
        rank = torch.distributed.get_rank()
        whole = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 4, bias=False))
        mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (2,))
        parts = fully_shard(torch.nn.Linear(1, 4, bias=False), mesh=mesh)
        flat = FullyShardedDataParallel(
            torch.nn.Linear(1, 4, bias=False), device_id=torch.device("cpu"), use_orig_params=True
        )
        with skelly.trial("proj"):
            skelly.watch_gradients({"ddp": whole, "fsdp": parts, "flat": flat})
            for model in (whole, parts, flat):
                model(torch.tensor([2.0 * rank])).sum().backward()
                torch.optim.SGD(model.parameters()).step()
            skelly.metric(loss=1.0, sample=skelly.Image([[rank]]))
        torch.distributed.destroy_process_group()
    """
    launch = ["-m", "torch.distributed.run", "--nproc_per_node", 2, "--rdzv-backend", "c10d"]
    done = python(
        *launch, "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1", script(source)
    )
    assert done.returncode == 0, done.stderr
    (trial_dir,) = tmp_path.glob("proj/trials/*")
    (row,) = journal(trial_dir)
    assert row["values"]["gradient_norms/ddp.weight"] == 2
    for name in ("fsdp", "flat"):
        found = row["values"][f"gradient_norms/{name}.weight (shard)"]
        assert found == pytest.approx(math.sqrt(2))
    assert len(list(trial_dir.glob("media/*"))) == 1


@pytest.mark.system
def test_a_compiled_step_is_measured(journal):
    model = line()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    step = torch.compile(lambda: optimizer.step(), backend="eager")
    with skelly.trial("proj") as trial:
        skelly.watch_gradients(model, every=2)
        for x in range(4):
            model.weight.grad = torch.tensor([[float(x), 0]])
            step()
            skelly.metric(loss=1.0)
    assert norms(journal(trial.dir)) == {0: 0, 2: 2}


@pytest.mark.gpu
def test_nothing_waits_for_the_device(journal):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    model, x = line().cuda(), torch.tensor([3.0, 4.0], device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with skelly.trial("proj") as trial:
        skelly.watch_gradients(model, every=2)
        torch.cuda.set_sync_debug_mode("error")
        try:
            for _ in range(6):
                (loss := model(x).sum()).backward()
                optimizer.step()
                optimizer.zero_grad()
                skelly.metric(loss=loss)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    rows = journal(trial.dir)
    assert norms(rows) == {0: 5, 2: 5, 4: 5}
    assert rows[4]["media"]["gradients/weight"] == [skelly.Histogram(x).item(None)]


@pytest.mark.parametrize("metric", ["loss", "cost"])
def test_the_norms_leave_the_default_metric_alone_and_come_last(capsys, metric):
    model = line()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with skelly.trial("proj"):
        skelly.watch_gradients({"eval_reward": model})
        model(torch.ones(2)).sum().backward()
        optimizer.step()
        skelly.metric({metric: 1.0})
        skelly.metric(iteration=0, zone="a")
    best = skelly.Project("proj").best(mode="min")
    assert best.metric == metric and list(best.row)[:2] == [metric, "zone"]
    main(["show", "last", "--project", "proj"])
    shown = capsys.readouterr().out
    assert shown.index("zone") < shown.index("_norms/")
