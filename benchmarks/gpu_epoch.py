"""A ResNet18 epoch at CIFAR size: the classic loop with a DataLoader and `.item()`, beside skelly.

skelly runs with its data on the device, channels-last and, on a GPU, mixed precision.
"""

import argparse
import statistics
import time

import torch
from data_path import loaders
from torch.nn.functional import cross_entropy

from skelly.models import build_model
from skelly.training import Accuracy, pass_epoch


def classic_epoch(model, optimizer, loader, device):
    total = correct = 0
    for batch in loader:
        inputs, target = (column.to(device) for column in batch)
        optimizer.zero_grad()
        output = model(inputs)
        loss = cross_entropy(output, target)
        loss.backward()
        optimizer.step()
        total += loss.item()
        correct += (output.argmax(1) == target).sum().item()
    return total, correct


def skelly_epoch(model, optimizer, loader, device):
    options = {"batch_metrics": {"acc": Accuracy()}, "amp": device == "cuda", "progress": False}
    return pass_epoch(model, cross_entropy, loader, optimizer, **options)


def seconds(epoch, loader, device, layout, repeats):
    """Return the median epoch after a warm-up. Both loops end by reading from the device."""
    model = build_model("ResNet18").to(device, memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        epoch(model, optimizer, loader, device)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="run a few images on the CPU")
    parser.add_argument("--batch_size", type=int, default=512)
    parser.add_argument("--workers", type=int, default=2, help="for the classic DataLoader")
    args = parser.parse_args()
    if not args.smoke and not torch.cuda.is_available():
        print("This benchmark needs a GPU, and torch finds none. --smoke runs its code on the CPU.")
        return
    device, count, workers, repeats = (
        ("cpu", 4, 0, 1) if args.smoke else ("cuda", 50_000, args.workers, 3)
    )
    torch.backends.cudnn.benchmark = True
    classic, fast = loaders(count, args.batch_size, workers, device=device, channels_last=True)
    before = seconds(classic_epoch, classic, device, torch.contiguous_format, repeats)
    after = seconds(skelly_epoch, fast, device, torch.channels_last, repeats)
    print(f"{device}: classic {before:.2f} s, skelly {after:.2f} s: {before / after:.1f} times")


if __name__ == "__main__":
    main()
