"""What the training kit adds to a step, beside ignite and torchmetrics.

Overhead is a loop's CPU time per step, less that of a bare loop with no metrics and no logging.
Both loops keep accuracy, top-5 accuracy and cross-entropy, and log each step with `skelly.metric`:
ignite the loss alone, skelly the three metrics too. Contenders alternate, so that drift hits all
alike. The clock is the training thread's, so neither pays for indexing in the background.
"""

import argparse
import statistics
import tempfile
import time
from functools import partial

import ignite.engine
import ignite.metrics
import torch
import torchmetrics
from torch.nn.functional import cross_entropy

import skelly
from skelly.training import Accuracy, TopKAccuracy, pass_epoch

CLASSES = 10


def bare_loop(model, optimizer, batches) -> None:
    for inputs, target in batches:
        optimizer.zero_grad()
        cross_entropy(model(inputs), target).backward()
        optimizer.step()


def skelly_loop(model, optimizer, batches) -> dict[str, float]:
    metrics = {"acc": Accuracy(), "top5": TopKAccuracy(5), "nll": cross_entropy}
    options = {"batch_metrics": metrics, "on_step": skelly.metric, "progress": False}
    return pass_epoch(model, cross_entropy, batches, optimizer, **options)[1]


def ignite_loop(model, optimizer, batches) -> dict[str, float]:
    engine = ignite.engine.create_supervised_trainer(
        model,
        optimizer,
        cross_entropy,
        output_transform=lambda x, y, y_pred, loss: {"y_pred": y_pred, "y": y, "loss": loss.item()},
    )

    def pair(output):
        return output["y_pred"], output["y"]

    ignite.metrics.Accuracy(pair).attach(engine, "acc")
    ignite.metrics.TopKCategoricalAccuracy(5, pair).attach(engine, "top5")
    ignite.metrics.Loss(cross_entropy, pair).attach(engine, "nll")
    engine.add_event_handler(
        ignite.engine.Events.ITERATION_COMPLETED,
        lambda engine: skelly.metric(train_loss=engine.state.output["loss"]),
    )
    return engine.run(batches).metrics


def train(loop, batches):
    torch.manual_seed(0)
    model = torch.nn.Linear(32, CLASSES)
    return loop(model, torch.optim.SGD(model.parameters(), lr=0.1), batches)


def microseconds(contenders, calls: int, repeats: int) -> dict[str, list[float]]:
    """Time each contender in turn, on this thread's CPU clock, after a round of warm-up."""
    spent = {name: [] for name in contenders}
    for _ in range(repeats + 1):
        for name, run in contenders.items():
            start = time.thread_time()
            run()
            spent[name].append((time.thread_time() - start) / calls * 1e6)
    return {name: times[1:] for name, times in spent.items()}


def show(label: str, ours: list[float], peer: list[float], target: float) -> None:
    ratio = statistics.median(first / second for first, second in zip(ours, peer, strict=True))
    medians = f"{statistics.median(ours):>8.1f}{statistics.median(peer):>8.1f}"
    verdict = "met" if ratio <= target else "MISSED"
    print(f"{label:<58}{medians}{ratio:>7.2f}  at most {target}: {verdict}")


def step_overhead(steps: int, repeats: int) -> None:
    batches = [(torch.randn(64, 32), torch.randint(CLASSES, (64,))) for _ in range(steps)]
    loops = {"bare": bare_loop, "skelly": skelly_loop, "ignite": ignite_loop}
    runs = {name: partial(train, loop, batches) for name, loop in loops.items()}
    with tempfile.TemporaryDirectory() as folder, skelly.trial(folder):
        torch.testing.assert_close(runs["skelly"](), runs["ignite"](), rtol=1e-4, atol=0)
        spent = microseconds(runs, steps, repeats)
    ours, peer = (
        [whole - bare for whole, bare in zip(spent[name], spent["bare"], strict=True)]
        for name in ("skelly", "ignite")
    )
    bare = statistics.median(spent["bare"])
    show(f"Overhead on a bare step of {bare:.0f} µs, ignite (µs)", ours, peer, 0.5)


def accuracy_update(samples: int, classes: int, calls: int, repeats: int) -> None:
    pair = torch.randn(samples, classes), torch.randint(classes, (samples,))
    unchecked = torchmetrics.Accuracy("multiclass", num_classes=classes, validate_args=False)
    updates = {
        "skelly": partial(Accuracy().update, *pair),
        "ignite": partial(ignite.metrics.Accuracy().update, pair),
        "torchmetrics": partial(unchecked.update, *pair),
    }

    def repeat(update) -> None:
        for _ in range(calls):
            update()

    runs = {name: partial(repeat, update) for name, update in updates.items()}
    spent = microseconds(runs, calls, repeats)
    for peer in ("ignite", "torchmetrics"):
        show(
            f"Accuracy.update, {samples} x {classes}, {peer} (µs)", spent["skelly"], spent[peer], 1
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=21)
    args = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{'':<58}{'skelly':>8}{'peer':>8}{'ratio':>7}")
    step_overhead(args.steps, args.repeats)
    accuracy_update(64, CLASSES, args.steps, args.repeats)
    accuracy_update(256, 1000, max(args.steps // 10, 1), args.repeats)


if __name__ == "__main__":
    main()
