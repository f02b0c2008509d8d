"""The public surface of the skelly that is imported, in parts, found through public names only.

Each part is given the names to look for: the keys of a frozen part, or those that a manual lists.
"""

import contextlib
import importlib
import inspect
import json
import pkgutil
import re
import sqlite3
import sys
from pathlib import Path

import skelly

from . import shell

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ATTRIBUTE = "attribute"


class _Source(str):
    def __repr__(self):
        return str(self)


def signature(function):
    """Write a function's parameters as in a `def`, without annotations or `self`."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        if default is not parameter.empty and "<" in repr(default):
            default = _Source("...")
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters))


def _describe(names, objects):
    """Look each dotted name up. `objects` has an instance for a class that needs or hides one."""
    found = {}
    for name in names:
        owner, _, member = name.rpartition(".")
        with contextlib.suppress(AttributeError, ModuleNotFoundError):
            thing = getattr(
                objects[owner] if owner in objects else pkgutil.resolve_name(owner), member
            )
            is_error = inspect.isclass(thing) and issubclass(thing, Exception)
            found[name] = signature(thing) if callable(thing) and not is_error else ATTRIBUTE
    return found


def tracker(names):
    with skelly.trial("proj") as trial:
        skelly.metric(iteration=0, loss=1.0)
        (trial.dir / "weights").write_text("w")
        skelly.save_checkpoint(trial.dir / "weights", iteration=0, monitor="loss")
    project = skelly.Project("proj")
    stored = project.trial("last")
    writer = importlib.import_module("skelly.interop.tensorboard").SummaryWriter("runs/a")
    with contextlib.closing(writer), skelly.reopen(trial.dir) as reopened:
        objects = {
            "skelly.Project": project,
            "skelly.interop.tensorboard.SummaryWriter": writer,
            "Trial": trial,
            "Reopened": reopened,
            "Best": project.best(),
            "StoredTrial": stored,
            "Checkpoint": stored.checkpoints[0],
        }
        return _describe(names, objects)


def kit(names):
    objects = {
        "skelly.training.AverageMeter": skelly.training.AverageMeter(),
        "skelly.training.History": skelly.training.History(),
        "Loader": skelly.datasets.build_dataset("fake:8")[0],
        "Timing": skelly.training.benchmark(list, repeats=2),
    }
    return _describe(names, objects)


def loggers(names):
    return _describe(names, {})


def registries(names):
    """Build what each name stands for. A model's weights must still fit a saved checkpoint."""
    import torch

    def model(name):
        with torch.device("meta"):
            weights = skelly.models.build_model(name).state_dict()
        first, *_, last = weights
        size = sum(tensor.numel() for tensor in weights.values())
        return f"{size} numbers in {len(weights)} tensors, from {first} to {last}"

    def optimizer(name):
        weights = [torch.nn.Parameter(torch.zeros(1))]
        return type(skelly.optimizers.build_optimizer(name, weights, lr=0.1)).__name__

    def dataset(name):
        return f"{skelly.datasets.num_classes(name)} classes"

    for label in ("cat", "dog"):
        Path("data", label).mkdir(parents=True)
        for index in range(5):
            Path("data", label, f"{index}.ppm").write_bytes(b"P6 8 8 255 " + bytes(192))
    builders, found = {"model": model, "optimizer": optimizer, "dataset": dataset}, {}
    for entry in names:
        kind, name = entry.split()
        with contextlib.suppress(skelly.SkellyError):
            found[entry] = builders[kind](name)
    return found


SCRIPT = """
import skelly

@skelly.experiment
def train(lr: float = 0.1): ...
"""


def commands(_):
    Path("train.py").write_text(SCRIPT)
    found = {}
    for words in ("", "run", "sweep", "run train.py", "sweep train.py"):
        done = shell.python(Path(__file__).with_name("parsers.py"), *words.split())
        assert done.status == 0, done.stderr
        found |= json.loads(done.stdout)
    return found


# What these hold is named by the machine, not by skelly.
_OPEN_ENDED = re.compile(
    r"(^|\.)(packages|environment|process|source\.(files|skipped)|git|left_out)$"
)


def _keys(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict) and not _OPEN_ENDED.search(path):
        for key, item in value.items():
            yield (inner := f"{path}.{key}".lstrip("."))
            yield from _keys(item, inner)


def _documents(*lines, status=0):
    return {line: list(dict.fromkeys(_keys(shell.document(line, status)))) for line in lines}


def _study():
    Path("train.py").write_text(SCRIPT)
    for lr in (0.1, 0.3, 0.5):
        for seed in (1, 2, 3):
            with skelly.trial("proj", {"lr": lr}, name=f"{lr}-{seed}", seed=seed) as trial:
                for epoch in range(3):
                    skelly.metric(iteration=epoch, val_loss=1 / (1 + lr * epoch) + seed / 1000)
                    (weights := trial.dir / f"{epoch}.bin").write_text(f"{epoch}")
                    skelly.save_checkpoint(weights, iteration=epoch, monitor="val_loss")
                skelly.artifact("train.py")
    return trial


def json_keys(_):
    trial = _study()
    Path("logs").mkdir()
    Path("logs/history.csv").write_text("epoch,loss\n0,0.9\n1,0.7\n")
    found = _documents(
        "skelly ls",
        "skelly report",
        "skelly report --by config",
        "skelly show best",
        "skelly diff 0.1-1 0.3-2",
        "skelly tag best",
        "skelly rm best --dry_run",
        "skelly gc --dry_run",
        "skelly sync proj copy",
        "skelly sql 'SELECT 1 AS one'",
        "skelly sweep train.py --grid lr=0.1,0.3 --dry_run",
    )
    Path("logs/cut.json").write_text('[{"step": 0, "loss": 1}, {"st')
    (trial.dir / "0.bin").write_text("damaged")
    return found | _documents(
        "skelly import logs/history.csv logs/cut.json --project old", "skelly check", status=1
    )


def classifier_json_keys(_):
    assert shell.run_here("skelly run --arch Conv4 --dataset fake:8").status == 0
    return _documents("skelly eval last")


def columns(_):
    _study()
    project = skelly.Project("proj")
    frames = {
        "Project.trials()": project.trials(),
        "Project.metrics()": project.metrics(),
        "Project.summary()": project.summary("val_loss"),
        "df_from_proj()": skelly.df_from_proj(project),
    }
    found = {name: list(frame.columns) for name, frame in frames.items()}
    with contextlib.closing(sqlite3.connect("proj/skelly.db")) as database:
        for table in ("trials", "params", "metrics"):
            described = database.execute(f"PRAGMA table_info({table})")
            found[f"SQL table {table}"] = [row[1] for row in described if row[1][0] != "_"]
    return found


SPY = """
import json, os, sys

seen, read = set(), type(os.environ).__getitem__
type(os.environ).__getitem__ = lambda self, name: (seen.add(name), read(self, name))[1]
import skelly

with skelly.trial():
    skelly.metric(loss=1.0)
skelly.Project().best()
print(json.dumps(sorted(seen)))
"""


def settings(_):
    """Find the variables that skelly reads, the extras, and the installed command."""
    Path("spy.py").write_text(SPY)
    read = json.loads(shell.output("python spy.py", SKELLY_SHARED_FS="1"))
    project = tomllib.loads((shell.CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
    return {
        "variables": [name for name in read if name.startswith("SKELLY_")],
        "extras": sorted(set(project["optional-dependencies"]) - {"dev", "system"}),
        "distribution": [project["name"]],
        "programs": [
            name for name, at in project["scripts"].items() if callable(pkgutil.resolve_name(at))
        ],
    }


PARTS = [
    tracker,
    kit,
    loggers,
    registries,
    commands,
    json_keys,
    classifier_json_keys,
    columns,
    settings,
]
