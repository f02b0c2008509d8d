"""Freeze a release: `python -m tests.promise.freeze CHECKOUT`, from the repository's root.

It runs the skelly in CHECKOUT, and writes `surface.json`, `manual.txt` and `results.json` to
`releases/VERSION/`. That folder's `examples.py` and `train.py` say how to follow the manual; for a
new release, start from a copy of the last one's. It needs the `system` extra. Names of examples
after CHECKOUT limit it to their results.
"""

import json
import multiprocessing
import os
import re
import sys
import tempfile
from pathlib import Path

from .manual import copy_examples, read_examples

RELEASES = Path(__file__).resolve().with_name("releases")
KIT = ("skelly.datasets", "skelly.models", "skelly.optimizers", "skelly.training")
WRITER = "skelly.interop.tensorboard.SummaryWriter"

# Names that the manual gives in its prose, and not in the API reference.
IN_PROSE = {
    "tracker": [
        "skelly.__version__",
        *(f"Reopened.{name}" for name in ("dir", "id", "metric", "debug", "artifact")),
        WRITER,
        *(f"{WRITER}.add_{name}" for name in ("scalar", "scalars", "hparams", "text")),
        *(f"{WRITER}.add_{name}" for name in ("image", "images", "figure")),
        *(f"{WRITER}.{name}" for name in ("log_dir", "get_logdir", "flush", "close")),
    ],
    "kit": [f"skelly.training.AverageMeter.{name}" for name in ("val", "avg", "sum", "count")],
    "loggers": [
        "skelly.interop.lightning.SkellyLogger",
        "skelly.interop.lightning.SkellyLogger.experiment",
        "skelly.interop.huggingface.SkellyCallback",
        "skelly.interop.ignite.SkellyLogger",
        "skelly.interop.ignite.SkellyLogger.attach",
    ],
    "registries": [
        *(f"dataset {name}" for name in ("digits", "cifar10", "cifar100", "svhn", "mnist")),
        *(f"dataset {name}" for name in ("fashion-mnist", "fake", "fake:48x64", "folder")),
        "dataset folder:64",
        *(f"model ResNet{depth}" for depth in (18, 34, 50, 101, 152)),
        *(f"model VGG{depth}" for depth in (11, 13, 16, 19)),
        *(f"model {name}" for name in ("ConvNet", "Conv4", "MLP", "res_net-18")),
        *(f"model {name}" for name in ("mobilenet_v2", "torchvision:resnet18")),
        *(f"optimizer {name}" for name in ("LARS", "SGD", "Adam", "AdamW")),
    ],
}


def documented_names(checkout):
    """Return the names to look for in each part of the surface."""
    names = {"tracker": [], "kit": []}
    page = (checkout / "docs/reference/api.md").read_text("utf-8")
    for section in page.split("\n## ")[1:]:
        module = re.match(r"`(.*)`|", section)[1]
        for entry in section.split("\n### ")[1:]:
            name = entry.partition("\n")[0]
            part = "kit" if module in KIT or name in ("Loader", "Timing") else "tracker"
            owner = f"{module}.{name}" if module else name
            names[part] += [owner] if module else []
            names[part] += [f"{owner}.{each}" for each in re.findall(r"^- `\.(\w+)", entry, re.M)]
    return {part: [*names.get(part, []), *more] for part, more in IN_PROSE.items()}


def apart(function, *arguments):
    """Call a function as a test would: in an empty folder, with nothing left by the others."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_in_empty_folder, (function, arguments))


def _in_empty_folder(function, arguments):
    for name in [name for name in os.environ if name.startswith("SKELLY_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        os.environ["SKELLY_CACHE_DIR"] = cache
        os.chdir(folder)
        return function(*arguments)


def to_json(value, indent="", width=90):
    """Write JSON with whatever fits on one line on one line."""
    flat, inner = json.dumps(value), indent + " "
    if len(indent) + len(flat) <= width or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        items, ends = [to_json(item, inner, width) for item in value], "[]"
    else:
        items = [f"{json.dumps(key)}: {to_json(item, inner, width)}" for key, item in value.items()]
        ends = "{}"
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{ends[1]}"


def freeze_surface(checkout, release):
    from . import surface

    names, found = documented_names(checkout), {}
    for part in surface.PARTS:
        wanted = names.get(part.__name__, [])
        found[part.__name__] = apart(part, wanted)
        assert not (missing := set(wanted) - set(found[part.__name__])), missing
    page = (checkout / "docs/reference/stability.md").read_text("utf-8")
    settings = found["settings"]
    settings["variables"] = [name for name in settings["variables"] if name in page]
    (release / "surface.json").write_text(to_json(found) + "\n", "utf-8")


def freeze_examples(checkout, release, only):
    from .walkthrough import follow, load_examples

    (release / "manual.txt").write_text(copy_examples(checkout), "utf-8")
    examples, _ = load_examples(release)
    path, left = release / "results.json", read_examples(release / "manual.txt")
    results = json.loads(path.read_text("utf-8")) if only else {}
    for name in only or examples:
        results[name], taken = apart(follow, release, name)
        left = {key: texts for key, texts in left.items() if key not in taken}
    assert only or not left, f"No example takes these blocks of the manual: {list(left)}"
    path.write_text(to_json({name: results[name] for name in examples}, width=200) + "\n", "utf-8")


def main(checkout, only):
    sys.path.insert(0, str(checkout))
    import skelly

    assert Path(skelly.__file__).is_relative_to(checkout), f"{checkout} holds no skelly."
    release = RELEASES / skelly.__version__
    if not only:
        freeze_surface(checkout, release)
    freeze_examples(checkout, release, only)


if __name__ == "__main__":
    path, *only = sys.argv[1:]
    main(Path(path).resolve(), only)
