"""What share of training goes to online metrics? ResNet34 on fake images, under cProfile."""

import itertools
import pstats

import torch
from torch.nn.functional import cross_entropy

import skelly
from skelly.datasets import build_dataset, num_classes
from skelly.models import build_model
from skelly.training import Accuracy, Mean, TopKAccuracy, profile, progress_bar

PHASES = ("data", "forward", "backward", "optimizer_step", "metrics", "logging")


def add_args(parser):
    parser.set_defaults(project="runs/online_metrics")
    add = parser.add_argument
    add("--arch", default="torchvision:resnet34", help="the default has the ImageNet stem")
    add("--dataset", default="fake:224")
    add("--batch_size", type=int, default=8)
    add("--steps", type=int, default=20, help="profiled steps")
    add("--warmup_steps", type=int, default=2, help="steps before the profile starts")
    add("--top_k", type=int, default=5)
    add("--cuda", action="store_true", help="insist on a GPU; one is used whenever there is one")


def check(args):
    """Runs before the trial exists, so that a mistake leaves nothing behind."""
    if args.cuda and not torch.cuda.is_available():
        raise skelly.SkellyError("--cuda was given, but torch finds no GPU. Leave the flag out.")
    args.cuda = torch.cuda.is_available()
    for name, least in {"batch_size": 2, "steps": 1, "warmup_steps": 0}.items():
        if (given := getattr(args, name)) < least:
            raise skelly.SkellyError(f"--{name} must be {least} or more, not {given}.")
    classes = num_classes(args.dataset, dataroot=args.dataroot)
    if not 1 <= args.top_k <= classes:
        raise skelly.SkellyError(f"--top_k must be from 1 to {classes}, not {args.top_k}.")
    build_model(args.arch, num_classes=classes)


class Loop:
    """A training step with a method for each phase, since cProfile counts by function."""

    def __init__(self, args):
        device = "cuda" if args.cuda else "cpu"
        classes = num_classes(args.dataset, dataroot=args.dataroot)
        self.model = build_model(args.arch, num_classes=classes).to(device)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.001, momentum=0.9)
        loader, _ = build_dataset(args.dataset, args.dataroot, args.batch_size, device=device)
        self.batches = itertools.chain.from_iterable(itertools.repeat(loader))
        self.meters = {"acc": Accuracy(), "top_k_acc": TopKAccuracy(args.top_k), "loss": Mean()}
        # A GPU works behind the host. Unless each phase waits, the next to block is charged.
        self.wait = torch.cuda.synchronize if args.cuda else lambda: None

    def step(self):
        images, labels = self.data()
        output, loss = self.forward(images, labels)
        self.backward(loss)
        self.optimizer_step()
        return self.metrics(output, labels, loss)

    def data(self):
        batch = next(self.batches)
        self.wait()
        return batch

    def forward(self, images, labels):
        output = self.model(images)
        loss = cross_entropy(output, labels)
        self.wait()
        return output, loss

    def backward(self, loss):
        loss.backward()
        self.wait()

    def optimizer_step(self):
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.wait()

    def metrics(self, output, labels, loss):
        """Count the batch, and return the means over all samples so far."""
        self.meters["acc"].update(output, labels)
        self.meters["top_k_acc"].update(output, labels)
        self.meters["loss"].update(loss, len(labels))
        return {name: meter.compute() for name, meter in self.meters.items()}

    def logging(self, means, step, steps):
        skelly.metric(means, iteration=step)
        progress_bar(step, steps, " - ".join(f"{name}: {means[name]:.4f}" for name in means))


def run(loop, steps):
    for step in range(steps):
        loop.logging(loop.step(), step, steps)


def seconds_in(function, stats):
    """Return the time that the profile gives to a function and to all that it calls."""
    code = function.__code__
    return stats.stats[code.co_filename, code.co_firstlineno, code.co_name][3]


def train(args):
    loop = Loop(args)
    for _ in range(args.warmup_steps):
        loop.step()
    for meter in loop.meters.values():
        meter.reset()

    path = skelly.trial_dir() / "steps.prof"
    with profile("cprofile", path, top=5):
        run(loop, args.steps)

    stats = pstats.Stats(str(path))
    total = seconds_in(run, stats)
    seconds = {phase: seconds_in(getattr(Loop, phase), stats) for phase in PHASES}
    shares = {phase: spent / total for phase, spent in seconds.items()}
    skelly.metric(iteration=args.steps - 1, total_time=total, time_share=shares)

    print(f"\n{'Phase':<16}{'ms a step':>10}{'Share':>10}")
    for phase, spent in {**seconds, "whole step": total}.items():
        print(f"{phase:<16}{1000 * spent / args.steps:>10.3f}{spent / total:>10.3%}")
    print(f"The metrics take {shares['metrics']:.3%} of the time.")


if __name__ == "__main__":
    skelly.supply_args(add_args, check=check)
    skelly.execute(train)
