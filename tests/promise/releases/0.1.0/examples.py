"""How to follow this release's manual, page by page, and which results to note.

`manual.txt` has the blocks. A rule that a page gives in prose or in a table is tried here.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import sqlite3
import sys
import textwrap
import types
from pathlib import Path
from unittest import mock

import pandas as pd

import skelly

NOT_RUN = {
    r"^pip install": "needs the network",
    r"skelly ui ": "serves until it is stopped",
    r"--ray_address": "names another machine",
    r"with-s3\.sh|--remote s3://": "needs a bucket",
    r"--dataset (cifar10|fashion-mnist)": "downloads its data",
    r"^skelly (sweep --dataset|run --profile torch)": "trains a ResNet",
    r"^skelly import (mlruns|mlflow|wandb|runs|logs)": "needs another tool's files",
    r"add_model\(": "would leave its name in the process of the other tests",
}
TRIALS = {"drknr9": 0.05, "ttjx7a": 2, "baseline": 0.1}
NAN = float("nan")


def example(*needs, system=False):
    """Mark an example, with the packages that it needs beyond skelly's own tracker."""

    def mark(function):
        function.needs, function.is_system = needs, system
        return function

    return mark


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text), "utf-8")


def best(*arguments, project="proj", read=Path.read_text, **options):
    """Return all that `best()` says, and what its checkpoint holds."""
    found = skelly.Project(project).best(*arguments, **options)
    names = ("metric", "mode", "value", "iteration", "trial_id", "trial_dir", "row", "checkpoint")
    return {name: getattr(found, name) for name in names} | {
        "params": found.params,
        "holds": found.checkpoint and read(found.checkpoint),
    }


def refuses(call):
    try:
        call()
    except skelly.SkellyError:
        return True
    return False


def query(statement):
    with contextlib.closing(sqlite3.connect("proj/skelly.db")) as database:
        return database.execute(statement).fetchall()


def last_trial(project="proj"):
    return skelly.Project(project).trial("last")


def run_page(walk, page, rewrite=str):
    for line in walk.lines(page):
        if line := rewrite(line):
            walk.command(line)


def weights_only(block):
    """Ask for what is torch's default from 2.6 on. Before that, the default is deprecated."""
    return re.sub(r"torch\.load\(.*?\.checkpoint", r"\g<0>, weights_only=True", block)


def without_classifier(line):
    return None if "--arch" in line else line


@example("torch")
def readme(walk):
    import torch

    write("train.py", walk.blocks("README", "python")[0])
    _, report, run, sweep = walk.lines("README")
    walk.command(run, here=True)
    walk.note("best", best(read=lambda path: torch.load(path, weights_only=True)["weight"]))
    walk.command(f"{sweep} --dry_run")  # Each of its trials would import torch.
    walk.command(report)


@example()
def init(walk):
    walk.command("skelly init")
    walk.note("files", dict.fromkeys(sorted(os.listdir()), True))
    walk.note("run", walk.status("skelly run train.py"))
    walk.note("plan", walk.status("skelly sweep train.py --config sweep.yaml --dry_run"))
    walk.note("trial", [last_trial().status, len(last_trial().checkpoints) > 0])


@example()
def scripts(walk):
    with_argparse, decorated, block = walk.blocks("scripts", "python")
    write("fit.py", with_argparse.replace("range(100)", "range(3)"))
    walk.command("python fit.py --lr 0.3")
    walk.note("project.parquet", pd.read_parquet("proj/project.parquet").drop(columns="logged_at"))
    write("decorated.py", f"import skelly\n{decorated}")
    walk.command("python decorated.py --no-augment --epochs 2")
    walk.python("a block", block)
    walk.set_up()
    run_page(walk, "scripts", without_classifier)


TYPED = """
    import enum, pathlib, typing, skelly

    class Kind(enum.Enum):
        wide = "w"

    @skelly.experiment
    def train(
        count: int, shift: float = 0.0, path: pathlib.Path = pathlib.Path("a"), text: str = "",
        on: bool = True, size: typing.Literal["small", "big"] = "small", kind: Kind = Kind.wide,
        layers: list[int] = [], clip: float | None = 1.0, either: int | str = 0, extra: dict = {},
        free=None,
    ):
        given = dict(locals())
        skelly.metric({name: type(value).__name__ for name, value in given.items()})
        if count == 0:
            raise skelly.SkellyError("no work")
        return 1 / (count - 1)

    skelly.execute(train)
"""


@example()
def flags_and_configs(walk):
    walk.set_up()
    write("config.yaml", walk.blocks("scripts", "yaml")[0])
    write("config.toml", "batch_size = '1_000'\narch = '012'\naugment = 'off'\n")
    write("config.jsonc", '{"lr": "0,5", /* half */ "batch_size": 1e3,}')
    write("unknown.yaml", "rate: 1\n")
    write("typed.py", TYPED)
    for line in [
        "python train.py --config config.yaml",
        "python train.py --config config.yaml --lr 0.3 --layers 8 --batch-size 4 --seed 2",
        "python train.py --config config.toml --name a --tag b --tag c --dataroot sets",
        "python train.py --config config.jsonc --skelly-name b",
        "python train.py --config unknown.yaml",
        "python train.py --batch 4",
        "skelly run missing.py",
        "python typed.py --count 2 --shift -1e-3 --path b/c --text 012 --on false --size BIG"
        " --kind w --layers 64 128 --clip None --either x --extra '{\"a\": 1}' --free 0.5",
        "python typed.py",
        "python typed.py --count 0",
        "python typed.py --count 1",
    ]:
        walk.command(line, here="train.py" in line)


@example()
def tracking(walk):
    trial, metrics, _, reopen = walk.blocks("tracking", "python")
    t = walk.python("the trial object", trial)["t"]
    walk.note("t", [t.id, t.dir, t.project_dir, t.params, t.is_owner, t.already_completed])
    walk.python("metrics", metrics)
    walk.python("reopen", reopen)
    walk.note("a reopened row", best("test_acc"))
    walk.note("outside a trial", refuses(lambda: skelly.metric(loss=1.0)))

    write("notes.txt", "first")
    with skelly.trial("proj", {"path": Path("a/b"), "optim": {"betas": [0.9, 0.99]}}) as t:
        walk.note("while it runs", [last_trial().status, skelly.trial_dir()])
        skelly.metric(iteration=5, loss=float("inf"), count=2**70, text="a")
        skelly.metric(iteration=2, loss=0.1 + 0.2)
        skelly.metric(loss=-0.5)
        walk.note("a reserved name", refuses(lambda: skelly.metric(trial_id=1)))
        skelly.debug("epoch {}", 3)
        copies = [skelly.artifact("notes.txt"), skelly.artifact("notes.txt", "a/b.txt")]
        walk.note("artifacts", [[copy, copy.read_text()] for copy in copies])
    walk.note("the log", (t.dir / "log.txt").read_text().endswith("epoch 3\n"))
    walk.note_changes("values")

    for ending in (ValueError("bad"), KeyboardInterrupt(), SystemExit(0)):
        with contextlib.suppress(type(ending)), skelly.trial("proj"):
            skelly.metric(loss=1.0)
            raise ending
        walk.note_changes(f"ended by {type(ending).__name__}")
    write("killed.py", KILLED)
    walk.command("python killed.py")


KILLED = """
    import os, skelly
    with skelly.trial("proj"):
        skelly.metric(loss=1.0)
        os._exit(9)
"""


@example("torch")
def checkpoints(walk):
    import torch

    def weight(path):
        return torch.load(path, weights_only=True)["model"]["weight"]

    names = walk.python("checkpoints", weights_only(walk.blocks("tracking", "python")[2]))
    walk.note("best", best(read=lambda path: sorted(torch.load(path, weights_only=True))))
    walk.note("loaded", torch.equal(names["model"].weight, weight(last_trial().dir / "best.ckpt")))

    model = torch.nn.Linear(1, 1)
    with skelly.trial("proj") as t:
        for epoch, loss in enumerate([0.5, 0.25, 0.25, 0.75, NAN, 0.3]):
            torch.nn.init.constant_(model.weight, epoch)
            skelly.metric(iteration=epoch, val_loss=loss, val_f1=epoch % 3)
            t.save_checkpoint({"model": model}, iteration=epoch, monitor="val_loss", keep_last=2)
    walk.note_changes("keep_last")
    walk.note("the best is not the last", best("val_loss", read=weight))
    walk.note("its weights are gone", best("val_f1", read=weight))
    walk.note("best.ckpt", weight(t.dir / "best.ckpt"))
    stored = last_trial()
    walk.note("monitors", stored.monitors)
    walk.note("kept", [[c.path, c.monitor, c.value, weight(c)] for c in stored.checkpoints])


@example("torch")
def resuming_in_python(walk):
    import torch

    loop, calls = (text.replace("90", "4") for text in walk.blocks("resuming", "python"))
    model = torch.nn.Linear(1, 1)

    def train_one_epoch():
        model.weight.data += 1
        return model.weight.item()

    @skelly.experiment
    def train(epochs: int = 2):
        torch.nn.init.zeros_(model.weight)
        exec(loop, names | {"args": types.SimpleNamespace(epochs=epochs)})
        return epochs

    names = {"skelly": skelly, "train": train, "train_one_epoch": train_one_epoch, "params": None}
    names |= {"model": model, "optimizer": torch.optim.SGD(model.parameters(), lr=0.1)}
    walk.note("a call returns", train())
    walk.note_changes("the first call")
    walk.note("t.params", walk.python("resumed", calls, names)["t"].params)
    walk.note("other values", refuses(lambda: train(resume="last", epochs=9)))


@example()
def resuming_and_rerunning(walk):
    walk.set_up()
    walk.command("python train.py --lr 0.3 --api_key hunter2-4f9a8b7c", FAIL_AT="1")
    key = "--api_key hunter2-4f9a8b7c"
    for resume in ("last --lr 0.5", "auto --lr 0.3", "auto --lr 0.3"):
        walk.command(f"python train.py --resume {resume} {key}", here=True)
    walk.command("skelly rerun last")
    walk.command("python train.py --resume auto --lr 0.5", here=True)
    run_page(walk, "resuming", lambda line: line.replace("90", "5").replace('"$KEY"', "k" * 12))
    walk.command("skelly rerun best", DRIFT="0.5")
    walk.command("skelly rerun last --ignore '*_acc' --ignore train_loss")


@example()
def results(walk):
    proj = walk.python("the block", walk.blocks("results", "python")[0])["proj"]
    walk.note("path", proj.path)
    walk.note("trials", proj.trials(where="lr > 0.2"))
    walk.note("df_from_proj", skelly.df_from_proj(proj))
    walk.note("best", best("val_acc"))
    walk.note("best, where", best(where="lr < 0.2"))
    walk.note("a tie", best("val_acc", "min"))
    walk.note("SQL", sorted(query(walk.blocks("results", "sql")[0])))

    params = {"status": "mine", "lr": 1, "layers": [1, 2], "augment": True}
    with skelly.trial("proj", params, name="odd", tags=["a"]) as t:
        skelly.metric(loss=1.0, count=1, step=1, ok=True, mixed=1, lr=0.5)
        skelly.metric(loss=3.0, step=2, ok=False, mixed="a")
        skelly.metric(loss=NAN, step=3)
    rows = proj.metrics(trials="odd")
    walk.note("dtypes", {name: str(rows[name].dtype) for name in rows.columns[3:]})
    walk.note("some metrics", proj.metrics(["count", "ok"], trials=[t.id]))
    walk.note("columns", dict.fromkeys(sorted(skelly.df_from_proj("proj")), True))
    walk.note("statistics", proj.trials("name == 'odd'").filter(regex=r"^loss\.|status"))
    of_odd = f"WHERE trial_id = '{t.id}'"
    walk.note("SQL trials", query(f"SELECT status, name, row_count FROM trials {of_odd}"))
    walk.note("SQL tags", json.loads(query(f"SELECT tags FROM trials {of_odd}")[0][0]))
    walk.note("SQL params", query(f"SELECT name, value FROM params {of_odd} ORDER BY name"))
    walk.note("SQL metrics", query(f"SELECT row, name, value FROM metrics {of_odd} ORDER BY 1, 2"))
    walk.note("one trial", [proj.trial(each).id for each in ("best", "last", "odd", t.id[-6:])])
    walk.note("no direction", refuses(lambda: proj.best("step")))
    walk.note("no project", [refuses(lambda: skelly.Project("absent")), Path("absent").exists()])


@example()
def directions_and_defaults(walk):
    words = "loss error err mae mse rmse nll perplexity ppl wer cer fid acc accuracy f1 auc auroc"
    words += " precision recall map iou miou dice bleu rouge psnr ssim r2 reward valLoss top1/acc"
    with skelly.trial("proj"):
        skelly.metric(dict.fromkeys(words.split(), 1.0))
    project = skelly.Project("proj")
    for mode in ("min", "max"):
        walk.note(mode, [word for word in words.split() if project.best(word).mode == mode])

    chosen = []
    with skelly.trial("defaults") as t:
        for name in ("f1", "loss", "test_loss", "val_loss", "val_accuracy", "val_acc"):
            skelly.metric({name: 1.0}, iteration=0)
            chosen.append(skelly.Project("defaults").best().metric)
        write(t.dir / "weights", "w")
        skelly.save_checkpoint(t.dir / "weights", iteration=0, monitor="f1")
    walk.note("the default as metrics are added", chosen)
    walk.note("with a monitor", skelly.Project("defaults").best().metric)


FILTERS = [
    "1e-4 <= lr < 0.1",
    "arch == 'ResNet18'",
    "lr < 0.1 and arch == 'ResNet18'",
    "augment and not (seed == 1 or val_acc.max < 0.9)",
    "batch_size in [128, 512]",
    "'ResNet' not in arch",
    "'paper' in tags",
    "'draft' not in tags",
    "momentum == None",
    "momentum is not None",
    "momentum < 1",
    "momentum != 0.9",
    "arch > 1",
    "loss.last == nan or loss.max == inf",
    "started_at >= '2025-03-01'",
    "started_at < '2025-03-01'",
    "train/loss.min < 1",
    "mAP@0.5.max > 0.4",
    "`top 1.max` > 0.9",
    "status in ['completed', 'running'] and not augment",
    "0.9 <= val_acc.max or train/loss.last < 1e-3",
]


@example()
def filters(walk):
    columns = ("lr", "arch", "augment", "seed", "batch_size")
    for name, values, more, tag, scores in [
        ("a", (1e-4, "ResNet18", True, 1, 128), {"momentum": 0.9}, "paper", (0.95, 0.5)),
        ("b", (0.1, "ResNet18", True, 2, 256), {}, "draft", (0.9, NAN)),
        ("c", (0.01, "VGG11", False, 2, 512), {"momentum": 0}, "draft", (0.3, 1e-4)),
        ("d", (1e-5, "MLP", True, 3, 64), {}, "old", (0.4, float("inf"))),
    ]:
        params = dict(zip(columns, values, strict=True)) | more
        with skelly.trial("proj", params, name=name, tags=[tag]):
            skelly.metric(dict.fromkeys(["val_acc", "mAP@0.5", "top 1"], scores[0]))
            skelly.metric(dict.fromkeys(["loss", "train/loss"], scores[1]))
    project = skelly.Project("proj")
    for where in FILTERS:
        walk.note(where, list(project.trials(where)["name"]))
    for where in ("lr + 1 > 0", "len(arch) > 1", "rate > 1"):
        walk.note(where, refuses(lambda where=where: project.trials(where)))


@example()
def commands(walk):
    walk.set_up(**TRIALS)
    run_page(walk, "commands")
    walk.note("best", best())
    for line in [
        "skelly report --metric train_loss --mode max --top 1",
        "skelly report --metric absent",
        "skelly report --unknown",
        "skelly ls absent/",
        "skelly show absent",
        "skelly check",
        "skelly index --rebuild",
        "skelly completion bash",
    ]:
        walk.command(line)


@example()
def statistics(walk):
    walk.set_up()
    sweep, *reports = walk.lines("statistics")
    walk.note(sweep, walk.status(f"{sweep} --dry_run"))
    for lr in (0.03, 0.1, 0.3):  # The sweep's trials, without a process for each.
        for seed in range(1, 6):
            walk.status(f"python train.py --lr {lr} --seed {seed}", here=True)
    for line in reports:
        walk.command(line.replace("skelly report", "skelly report --top 3"))
    project = skelly.Project("proj")
    walk.note("val_acc", project.summary("val_acc"))
    walk.note("test_acc at val_acc", project.summary("test_acc", at="val_acc"))
    walk.note("val_acc at best", project.summary("val_acc", "lr", "best", where="lr < 0.2"))
    walk.note("by the lowest", project.summary("test_acc", at="epoch", at_mode="min", mode="min"))

    endings = [None, None, None, None, ValueError, KeyboardInterrupt]
    for seed, (value, ending) in enumerate(zip([1, 2, NAN, None, 9, 9], endings, strict=True)):
        with contextlib.suppress(*endings[4:]), skelly.trial("gaps", {"lr": 1, "seed": seed}):
            skelly.metric(acc=value, epoch=0)
            if ending:
                raise ending
    walk.note("trials with no score", skelly.Project("gaps").summary("acc"))


@example()
def comparing(walk):
    walk.set_up(**TRIALS)
    shutil.copytree("proj", "runs")
    run_page(walk, "comparing")


@example()
def upkeep(walk):
    walk.set_up(**TRIALS)
    lines = walk.lines("upkeep")
    walk.status("python train.py --lr 0.2 --epochs 5 --name long", here=True)
    walk.note_changes("a longer trial")
    for line in sorted(lines, key=lambda line: " gc " not in line):
        # The page gives the last trial a name that the set-up has used.
        walk.command(line.replace("baseline", "renamed") if " rm " not in line else line)
    walk.command("skelly gc")
    walk.note("best", best())
    write(skelly.Project("proj").best().checkpoint, "other weights")
    walk.note("best, once its file has changed", best()["holds"])
    walk.command("skelly check")


@example("tensorboard")
def exporting(walk):
    walk.set_up(drknr9=0.05, baseline=0.1)
    for line in walk.lines("exporting"):
        printed = walk.command(line).stdout
        if "jsonl" in line:
            walk.note("printed", [json.loads(row) for row in printed.splitlines()])
    walk.note("metrics.parquet", pd.read_parquet("metrics.parquet").drop(columns="layers"))
    walk.note("trials.csv", pd.read_csv("trials.csv", keep_default_na=False))
    walk.note("event files", len(list(Path("tb").glob("*/*tfevents*"))))


@example()
def importing(walk):
    write("old_logs/a/history.csv", "epoch,loss,val_acc\n0,0.9,0.5\n1,0.7,0.8\n")
    write("old_logs/b.csv", "step;phase;loss\n10;train;0,5\n10;val;0,75\n20;train;0,25\n")
    write("old_logs/c.jsonl", '{"step": 1, "val_acc": 0.6}\n{"step": 2, "val_acc": 0.9}\n')
    bring, report = walk.lines("importing")
    walk.command(bring)
    walk.note("again", [each["change"] for each in walk.document(bring)["trials"]])
    with open("old_logs/a/history.csv", "a") as file:
        file.write("2,0.6,0.95\n")
    walk.command(bring)
    walk.note(report, walk.document(report)["best"])


@example("fsspec")
def remote(walk):
    walk.set_up(baseline=0.1)
    url = Path("bucket").absolute().as_uri()
    push, pull, report = (line.replace("s3://bucket/study", url) for line in walk.lines("remote"))
    walk.command(push)
    walk.note("a second push copies", walk.document(push)["bytes"] > 0)
    shutil.rmtree("proj")
    walk.note_changes("the local copy is lost")
    walk.command(pull)
    walk.command(report)
    walk.note("best", best())
    walk.command(f"python train.py --lr 0.3 --remote {url}")
    walk.command(f"skelly sync {url} copy")
    walk.note("best in a new copy", best(project="copy"))


@example()
def sweeps(walk):
    walk.set_up()
    walk.command("python train.py --lr 0.1 --seed 2", FAIL_AT="1")
    walk.command("python train.py --lr 0.3 --seed 1", here=True)
    sweep, _, report = walk.lines("sweeps")
    walk.command(f"{sweep} --dry_run")
    walk.command(sweep)
    walk.command(sweep)
    walk.note(report, walk.document(report)["best"])
    grids = "--grid 'layers=[64],[64,64]' --grid augment=true,false --grid \"arch='a, b',''\""
    walk.command(f"skelly sweep train.py {grids} --dry_run")
    walk.command("skelly sweep train.py --grid lr=1,2 --lr 3")
    walk.command("skelly sweep train.py --grid lr=1", FAIL_AT="0")


@example("submitit")
def clusters(walk):
    walk.set_up()
    for page in ("clusters-ray", "clusters-slurm"):
        run_page(walk, page, lambda line: f"{line} --dry_run")


@example("optuna")
def search(walk):
    """What is drawn belongs to Optuna's version, so only its ranges and counts are noted."""
    walk.set_up()
    write("study.yaml", walk.blocks("sweeps", "yaml")[0])
    plan = walk.document(walk.lines("sweeps")[1])
    points = [point["values"] for point in plan["points"]]
    walk.note("points", [len(points), plan["undecided"], sorted(points[0])])
    walk.note("grid", sorted({(each["batch_size"], str(each["layers"])) for each in points}))
    walk.note("in range", all(1e-2 <= each["lr"] <= 10 for each in points))

    write("space.yaml", walk.blocks("search", "yaml")[0])
    (line,) = walk.lines("search")
    walk.note(line, walk.status(line.replace("--samples 30", "--samples 2")))
    trials = skelly.Project("proj").trials()
    walk.note("trials", sorted(trials["optimizer"]))
    walk.note("rates", [trials["lr"].nunique(), trials["lr"].between(1e-3, 10).all()])


@example("matplotlib")
def pictures(walk):
    walk.set_up(**TRIALS)
    for page in ("plots", "dashboard"):
        run_page(walk, page)
    walk.note("accuracy.pdf", Path("accuracy.pdf").read_bytes()[:5].decode())
    walk.note("the page names the trials", "ttjx7a" in Path("report.html").read_text("utf-8"))


@example()
def variables_and_provenance(walk):
    write("hello.py", HELLO)
    for variables in [{}, {"SKELLY_CAPTURE": "0", "SKELLY_SNAPSHOT": "0"}]:
        walk.command("python hello.py", **variables)
        trial = last_trial()
        log = (trial.dir / "log.txt").read_text()
        copied = (trial.dir / "source/hello.py").exists()
        walk.note("kept", ["printed" in log, "noted" in log, "hunter2" in log, copied])
    origin = last_trial().provenance
    walk.note("origin", [origin["command"][1:], origin["cwd"], origin["seed"]])
    walk.status("python hello.py", SKELLY_PROJECT="elsewhere")
    with mock.patch.dict(os.environ, SKELLY_PROJECT="elsewhere"):
        walk.note("SKELLY_PROJECT", [skelly.Project().path, len(skelly.Project().trials())])
    shared = {"SKELLY_PROJECT": "mounted", "SKELLY_SHARED_FS": "1"}
    walk.status("python hello.py", **shared)
    walk.status("skelly ls", SKELLY_CACHE_DIR=str(Path("cache").absolute()), **shared)
    walk.note("a private index", [Path("mounted/skelly.db").exists(), Path("cache").exists()])


HELLO = """
    import skelly
    key = "-".join(["hunter" + "2", "4f9a8b7c"])
    secrets = {"api_key": key, "db": {"password": key}, "url": f"https://me:{key}@host"}
    with skelly.trial(params=secrets | {"max_tokens": 5, "pad_token": "<pad>"}, seed=3):
        print("printed", key)
        skelly.debug("noted")
        skelly.metric(loss=1.0)
"""


@example("sklearn")
def scikit_learn(walk):
    """An estimator's other parameters belong to scikit-learn's version."""
    names = {}
    for block in walk.blocks("recipes", "python")[1:3]:
        exec(block, names)
    for project in ("proj", "search"):
        found = skelly.Project(project).trials()
        walk.note(project, found[["C", "kernel", "fold_acc.mean", "val_acc.last"]])
        winner = skelly.Project(project).best()
        walk.note("best", [winner.metric, winner.value, winner.iteration])
    walk.note("the loaded model", winner.params.items() <= names["model"].get_params().items())


@example()
def notebook_cells(walk):
    start, log, finish, decorated, display = walk.blocks("recipes", "python")[3:]
    names = {}
    cells = {"start": start, "start again": start, "log": log, "log again": log, "finish": finish}
    for label, cell in (cells | {"decorated": decorated}).items():
        walk.python(label, cell, names)
    walk.note("shown as a table", "<table" in eval(display, names)._repr_html_())


@example("hydra", system=True)
def hydra(walk):
    write("config.yaml", walk.blocks("recipes", "yaml")[0])
    write("app.py", walk.blocks("recipes", "python")[0])
    run_page(walk, "recipes")


@example("torch", "matplotlib")
def switching(walk):
    import torch
    from matplotlib.figure import Figure
    from PIL import Image

    walk.set_up()
    write("notes.txt", "notes")
    write("config.json", '{"lr": 0.2}')
    given = {"figure": Figure((1, 1)), "image": Image.new("L", (2, 2)), "skelly": skelly}
    given |= {"model": torch.nn.Linear(1, 1), "experiment": lambda args: None}
    given |= {"add_args": lambda parser: None, "postprocess": lambda proj: None}
    Path("proj/trials").mkdir(parents=True)
    for section, calls in zip(TRACKERS, walk.blocks("switching", "calls"), strict=True):
        names = given | {"proj": skelly.Project("proj")}
        with contextlib.ExitStack() as blocks, mock.patch.object(sys, "argv", ["train.py"]):
            for call in filter(walk.can_run, calls.splitlines()):
                try_call(walk, call, names, blocks)
        walk.note_changes(f"after the table for {section}")
    walk.note("report", [walk.status(line) for line in walk.lines("switching")])


TRACKERS = ["MLflow", "W&B", "TensorBoard", "Sacred", "skeletor"]


def try_call(walk, call, names, blocks):
    if re.match("skelly |python ", call):
        if not re.search("sweep|s3:", call):  # The pages on those have the same commands.
            walk.note(call, walk.status(call, here=shlex.split(call)[1] == "train.py"))
    elif opening := re.fullmatch(r"with (.*) as t:", call):
        names["t"] = blocks.enter_context(eval(opening[1], names))
    elif call.startswith(("proj.", "skelly.datasets.num")):
        value = eval(call, names)
        if isinstance(value, pd.DataFrame):
            value = value.filter(regex="trial_id|iteration|^val_acc$|^train/loss$")
        elif isinstance(value, pd.Series):
            value = list(value)
        walk.note(call, getattr(value, "value", value))
    elif call.startswith("train("):  # The rows after it belong in a trial's body.
        exec(call, names)
        names["t"] = blocks.enter_context(skelly.trial())
    else:
        body = "\ndef train(lr=0.1): pass" if call.startswith("@") else " pass" * call.endswith(":")
        exec(call + body, names)


SMALL_MODEL = """
    from torch import nn

    def build(num_classes):
        return nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, num_classes))
"""


@example("torch")
def classifier(walk):
    """Trained numbers belong to torch's version, so only how they relate is noted."""
    import torch

    run, report = walk.lines("classifier")
    write("small.py", SMALL_MODEL)
    walk.note(run, walk.status(run.replace("ResNet18", "small.py:build"), here=True))
    trial, rows = last_trial(), skelly.Project("proj").metrics()
    walk.note(
        "params",
        {name: value for name, value in trial.params.items() if name not in ("cuda", "arch")},
    )
    walk.note("steps", rows["train_loss"].count())
    walk.note("scored", rows.dropna(subset="val_acc")[["iteration", "epoch"]])
    walk.note("metrics", dict.fromkeys(rows, True))
    walk.note("monitors", trial.monitors)

    found, again = walk.document(report)["best"], walk.document("skelly eval best")
    walk.note("it learns", 0.4 < found["value"] == rows["val_acc"].max() <= 1)
    kept = {checkpoint.iteration for checkpoint in trial.checkpoints}
    walk.note(
        "the best and the last are kept", kept == {found["iteration"], rows["iteration"].max()}
    )
    walk.note("eval agrees", again["scores"]["val_acc"] == again["recorded"]["val_acc"])
    walk.note("keys", dict.fromkeys(torch.load(found["checkpoint"], weights_only=True), True))
    exec(weights_only(walk.blocks("classifier", "python")[0]), names := {})
    walk.note("the same number twice", names["scores"]["acc"] == found["value"])


@example("torch")
def training_kit(walk):
    import torch

    from skelly import training

    write("small.py", SMALL_MODEL)
    block = walk.blocks("training-kit", "python")[0].replace("ResNet18", "small.py:build")
    exec(block, names := {})
    rows, history = skelly.Project("proj").metrics(), names["history"]
    walk.note("rows", rows[["iteration", "epoch"]])
    walk.note("metrics", dict.fromkeys(rows, True))
    walk.note("it learns", rows["train_loss"].is_monotonic_decreasing)
    walk.note("history", list(rows["val_acc"]) == history["val_acc"])
    loaders = names["train"], names["val"]
    walk.note("loaders", [[len(each), each.num_samples, each.batch_size] for each in loaders])
    walk.note("a batch", [[list(t.shape), str(t.dtype)] for t in next(iter(loaders[0]))])

    model, steps = torch.nn.Linear(1, 1, bias=False), []
    torch.nn.init.zeros_(model.weight)
    batches = [(torch.ones(size, 1), torch.full((size, 1), float(size))) for size in (3, 1)]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.25)
    options = {"batch_metrics": {"mae": torch.nn.functional.l1_loss}, "first_iteration": 10}
    options["on_step"] = lambda values, iteration: steps.append([iteration, values])
    for mode in (model.train, model.eval):
        result = training.pass_epoch(mode(), torch.nn.MSELoss(), batches, optimizer, **options)
        walk.note(f"pass_epoch in {mode.__name__} mode", [result, model.weight])
    walk.note("on_step", steps)

    scores = torch.tensor([[2.0, 1, -1], [0.25, 1, -1], [-1, 0.25, 2], [2, -1, 1]])
    target = torch.tensor([0, 0, 0, 0])
    for name, metric, batch in [
        ("Accuracy", training.Accuracy(), (scores, target)),
        ("binary", training.Accuracy("binary"), (scores[:, 0], target + 1)),
        ("multilabel", training.Accuracy("multilabel"), (scores, (scores > 0.5).long())),
        ("TopKAccuracy", training.TopKAccuracy(2), (scores, target)),
    ]:
        walk.note(name, [metric.compute(), metric.update(*batch), metric.compute()])
    walk.note("accuracy", [training.accuracy(scores, target, topk) for topk in (None, (1, 2))])
    mean, running, meter = training.Mean(), training.RunningAverage(0.5), training.AverageMeter()
    for each in (mean, running, meter):
        each.update(1.0)
        each.update(4.0, 2)
    walk.note("means", [mean.compute(), running.compute()])
    walk.note("AverageMeter", [meter.val, meter.avg, meter.sum, meter.count])
    walk.note("collate_pil", training.collate_pil([("a", 0), ("b", 1)]))


@example("torch")
def optimizers(walk):
    import torch

    from skelly.optimizers import LARS, cosine_schedule, polynomial_schedule

    for options in ({}, {"exclude_bias_and_norm": True}, {"max_epoch": 4}):
        weights = torch.nn.Parameter(torch.tensor([3.0, 4.0], dtype=torch.float64))
        optimizer = LARS([weights], lr=2.0, eta=0.1, **options)
        for epoch in range(2):
            weights.grad = torch.tensor([1.0, -2.0], dtype=torch.float64)
            optimizer.step(*[epoch] * ("max_epoch" in options))
        walk.note(f"two steps of LARS with {options}", weights.tolist())
    for schedule in (polynomial_schedule, cosine_schedule):
        optimizer, rates = torch.optim.SGD([weights], lr=1.0), []
        scheduler = schedule(optimizer, 6, warmup_steps=2)
        for _ in range(7):
            rates.append(optimizer.param_groups[0]["lr"])
            optimizer.step()
            scheduler.step()
        walk.note(schedule.__name__, rates)


@example("torch")
def profiling(walk):
    exec(walk.blocks("profiling", "python")[0], names := {})
    timing = names["timing"]
    walk.note("timing", [len(timing.times), min(timing.times) <= timing.mean <= max(timing.times)])
    walk.note("trace.json", "traceEvents" in json.loads(Path("trace.json").read_text()))
    walk.set_up()
    run_page(walk, "profiling")
    walk.note("run.prof", (last_trial().dir / "run.prof").exists())


@example()
def summary_writer(walk):
    walk.python("the block", walk.blocks("frameworks", "python")[3])
    walk.note("best", best("error"))


@example("lightning", system=True)
def lightning(walk):
    model = walk.python("the block", walk.blocks("frameworks", "python")[0])["model"]
    walk.note("best", best("val_loss", read=lambda _: model.w))


@example("transformers", system=True)
def hugging_face(walk):
    exec(walk.blocks("frameworks", "python")[1], names := {})
    found, trial = names["best"], last_trial()
    scored = skelly.Project("proj").metrics("eval_loss")
    walk.note("trial", [trial.status, trial.monitors, trial.params["model.hidden_size"]])
    walk.note("scored and saved", [scored["iteration"].tolist(), len(trial.checkpoints)])
    walk.note("best", found.value == scored["eval_loss"].min())
    state = json.loads((found.checkpoint / "trainer_state.json").read_text())
    walk.note("its weights", state["global_step"] == found.iteration)


@example("ignite", system=True)
def ignite(walk):
    exec(weights_only(walk.blocks("frameworks", "python")[2]), names := {})
    found, trial = skelly.Project("proj").best("val/loss"), last_trial()
    walk.note("trial", [trial.status, trial.params, trial.monitors])
    for name in ("loss", "epoch", "val/loss"):
        walk.note(name, list(skelly.Project("proj").metrics(name)["iteration"]))
    ((inputs, target),) = names["data"]
    loss = names["loss"](names["model"](inputs), target).item()
    walk.note("the weights give the score", abs(loss - found.value) < 1e-6)
