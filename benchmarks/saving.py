"""How long saving 500 MB blocks a training loop, beside `torch.save` of the same state.

The state is a model of 60 layers, with tensors from 6 kB to 8 MB, on a GPU if there is one.
Each round has every contender once, in a shuffled order. Each writes a new file to an idle disk,
through a page cache that has just been used. The clock is the wall's, from the call to its return,
and the median round counts. skelly's calls monitor a metric. The first background save, which also
has to get its memory, is shown apart.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

import torch

import skelly

LAYERS = 60
TARGETS = {"skelly": ("torch.save and fsync", 1.2), "skelly, background": ("torch.save", 0.3)}


def plain_save(model: torch.nn.Module, path: Path, *, sync: bool) -> Path:
    torch.save({"model": model.state_dict()}, path)
    if sync:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
    return path


def warm_up(path: Path, size: int) -> None:
    """A virtual machine gives idle memory back to its host, and takes seconds to get it again."""
    piece = bytes(2**23)
    with open(path, "wb") as file:
        for _ in range(round(1.5 * size / len(piece))):
            file.write(piece)
    path.unlink()


def measure(model: torch.nn.Module, folder: Path, rounds: int) -> dict[str, list[float]]:
    """Return each contender's blocked seconds, round by round."""

    def tracked(iteration: int, *, background: bool) -> Path:
        options = {"monitor": "loss", "background": background}
        return skelly.save_checkpoint({"model": model}, iteration=iteration, **options)

    contenders = {
        "torch.save": lambda i: plain_save(model, folder / f"{i}.pt", sync=False),
        "torch.save and fsync": lambda i: plain_save(model, folder / f"{i}.pt", sync=True),
        "skelly": lambda i: tracked(i, background=False),
        "skelly, background": lambda i: tracked(i, background=True),
    }
    blocked: dict[str, list[float]] = {name: [] for name in contenders}
    shuffler = random.Random(0)
    order = [
        name for _ in range(rounds) for name in shuffler.sample([*contenders], len(contenders))
    ]
    with skelly.trial(folder / "proj"):
        skelly.metric(iteration=0, loss=0.0)
        # It loads skelly's code, and stays the best.
        skelly.save_checkpoint({}, iteration=0, monitor="loss")
        for iteration, name in enumerate(order, start=1):
            skelly.metric(iteration=iteration, loss=1.0)
            os.sync()
            warm_up(folder / "scratch", size_of(model))
            began = time.perf_counter()
            path = contenders[name](iteration)
            blocked[name].append(time.perf_counter() - began)
            # A save waits for the one before it.
            skelly.save_checkpoint({}, iteration=iteration)
            assert path.stat().st_size > size_of(model)
            path.unlink()
    return blocked


def size_of(model: torch.nn.Module) -> int:
    return sum(parameter.nbytes for parameter in model.parameters())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--folder", help="where to write; by default, the temporary folder")
    args = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    width = round((args.megabytes * 1e6 / 4 / LAYERS) ** 0.5)
    model = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(LAYERS))).to(device)
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        blocked = measure(model, Path(folder), args.rounds)
    medians = {name: statistics.median(times) for name, times in blocked.items()}
    print(f"Saving {size_of(model) / 1e6:.0f} MB from the {device}: seconds blocked")
    for name, times in blocked.items():
        line = f"  {name:22} {medians[name]:6.3f}  ({min(times):.3f} to {max(times):.3f})"
        if name in TARGETS:
            baseline, target = TARGETS[name]
            line += f"  {medians[name] / medians[baseline]:.2f} times {baseline}; target {target}"
        print(line)
    first = blocked["skelly, background"][0]
    ratio = first / medians["torch.save"]
    print(f"    {'the first of those':20} {first:6.3f}  {ratio:.2f} times torch.save")


if __name__ == "__main__":
    main()
