"""The cost of accuracy counted on the device, against accuracy counted on the host."""

import statistics
from contextlib import nullcontext
from functools import partial

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.profiler import profile, record_function

import skelly
from skelly.datasets import build_dataset
from skelly.models import build_model
from skelly.training import Accuracy, benchmark, pass_epoch

# For each task: the number of logits, the loss, and the target that is made from a class number.
TASKS = {
    "binary": (1, binary_cross_entropy_with_logits, lambda label: bits(label, 1)),
    "multiclass": (10, cross_entropy, lambda label: label),
    "multilabel": (4, binary_cross_entropy_with_logits, lambda label: bits(label, 4)),
}


def bits(labels, count):
    return ((labels[:, None] >> torch.arange(count, device=labels.device)) & 1).float()


class HostAccuracy:
    """The common way: copy each batch to the host, which waits for the device, and count there."""

    def __init__(self, task):
        self.task = task
        self.reset()

    def reset(self):
        self.right = self.seen = 0

    def update(self, output, target):
        output, target = output.cpu().numpy(), target.cpu().numpy()
        if self.task == "multiclass":
            hits = output.argmax(1) == target
        else:
            hits = ((output > 0) == target).all(1)
        self.right += int(hits.sum())
        self.seen += len(hits)

    def compute(self):
        return self.right / self.seen


def add_args(parser):
    parser.set_defaults(project="runs/metric_cost")
    add = parser.add_argument
    add("--dataset", default="digits", choices=["digits", "mnist", "cifar10", "fake"])
    add("--batch_size", type=int, default=32)
    add("--epochs", type=int, default=3, help="of training before anything is timed")
    add("--repeats", type=int, default=20, help="timed passes over the test set")
    add("--cuda", action="store_true", help="insist on a GPU; one is used whenever there is one")


def check(args):
    """Runs before the trial exists, so that a mistake leaves nothing behind."""
    if args.cuda and not torch.cuda.is_available():
        raise skelly.SkellyError("--cuda was given, but torch finds no GPU. Leave the flag out.")
    args.cuda = torch.cuda.is_available()
    for name, least in {"batch_size": 2, "epochs": 0, "repeats": 2}.items():
        if (given := getattr(args, name)) < least:
            raise skelly.SkellyError(f"--{name} must be {least} or more, not {given}.")


def prepare(task, args):
    """Return a trained model, and the test batches, made now so that no timing includes them."""
    logits, loss_fn, target_of = TASKS[task]
    device = "cuda" if args.cuda else "cpu"
    train, test = build_dataset(args.dataset, args.dataroot, args.batch_size, device=device)
    model = build_model("Conv4", num_classes=logits).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(args.epochs):
        batches = ((images, target_of(labels)) for images, labels in train)
        pass_epoch(model, loss_fn, batches, optimizer, progress=False)
    return model.eval(), [(images, target_of(labels)) for images, labels in test]


@torch.no_grad()
def evaluate(model, batches, metric, mark=nullcontext):
    metric.reset()
    for inputs, target in batches:
        with mark("forward"):
            output = model(inputs)
        with mark("accuracy"):
            metric.update(output, target)
    with mark("accuracy"):
        return metric.compute()


def log_timings(task, metrics, model, batches, repeats):
    """Time the sides in turn, so that a machine whose speed drifts favours neither."""
    with torch.no_grad():
        outputs = [(model(inputs), target) for inputs, target in batches]
    work = {"pass_time": (model, batches), "metric_time": (nn.Identity(), outputs)}
    times = {side: {kind: [] for kind in work} for side in metrics}
    for repeat in range(repeats):
        row = {}
        for kind, given in work.items():
            for side, metric in metrics.items():
                seconds = benchmark(partial(evaluate, *given, metric), repeats=1, warmup=1).mean
                times[side][kind].append(seconds)
                row[f"{task}.{side}.{kind}"] = seconds
        skelly.metric(row, iteration=repeat)
    return times


def compare(args):
    results = {}
    for task in TASKS:
        model, batches = prepare(task, args)
        metrics = {"device": Accuracy(task), "host": HostAccuracy(task)}
        times = log_timings(task, metrics, model, batches, args.repeats)
        sides = results[task] = {}
        for side, metric in metrics.items():
            # Tracing slows every operator, so it has a pass of its own.
            with profile() as trace:
                sides[side] = {"acc": evaluate(model, batches, metric, mark=record_function)}
            trace.export_chrome_trace(str(skelly.trial_dir() / f"trace-{task}-{side}.json"))
            for kind, seconds in times[side].items():
                sides[side][f"{kind}_mean"] = statistics.mean(seconds)
                sides[side][f"{kind}_std"] = statistics.stdev(seconds)
        skelly.metric({task: sides}, iteration=args.repeats - 1)
        if sides["device"]["acc"] != sides["host"]["acc"]:
            raise skelly.SkellyError(f"The two {task} accuracies differ: {sides}.")

    print_table(results)
    print(f"Both sides give equal accuracies. A pass has {len(batches)} batches.")
    if not args.cuda:
        print("On a CPU the host is the device: nothing was copied, and nothing was waited for.")


def print_table(results):
    print(
        f"\n{'Task':<12}{'Side':<8}{'Accuracy':<10}{'Whole pass, ms':>20}{'Metric alone, ms':>20}"
    )
    for task, sides in results.items():
        for side, found in sides.items():
            whole, alone = (
                f"{1000 * found[f'{kind}_mean']:.3f} ± {1000 * found[f'{kind}_std']:.3f}"
                for kind in ("pass_time", "metric_time")
            )
            print(f"{task:<12}{side:<8}{found['acc']:<10.6f}{whole:>20}{alone:>20}")


if __name__ == "__main__":
    skelly.supply_args(add_args, check=check)
    skelly.execute(compare)
