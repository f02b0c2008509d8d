"""Augmented CIFAR-size batches: skelly's loader beside torchvision's transforms in a DataLoader.

One thread each, by CPU time. Contenders alternate, so that drift hits both alike.
"""

import argparse
import statistics
import time

import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from skelly.datasets import add_dataset, build_dataset


class Classic(Dataset):
    """Reads samples the way torchvision's CIFAR10 does."""

    def __init__(self, images, labels):
        self.images = images.permute(0, 2, 3, 1).contiguous().numpy()
        self.labels = labels.tolist()
        augment = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
        convert = [transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.29] * 3)]
        self.transform = transforms.Compose(augment + convert)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.images[index])), self.labels[index]


def loaders(count, batch_size, workers=0, **options):
    """Return the classic loader and skelly's, over the same random images."""
    part = torch.randint(256, (count, 3, 32, 32), dtype=torch.uint8), torch.arange(count) % 10
    add_dataset("noise", lambda _: (part, part), num_classes=10, crop_padding=4, flip=True)
    classic = DataLoader(Classic(*part), batch_size, shuffle=True, num_workers=workers)
    return classic, build_dataset("noise", batch_size=batch_size, **options)[0]


def images_per_s(loader):
    start = time.process_time()
    return sum(len(target) for _, target in loader) / (time.process_time() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    torch.set_num_threads(1)
    pair = loaders(args.images, 128)
    rounds = [[images_per_s(loader) for loader in pair] for _ in range(args.repeats)]
    classic, fast = map(statistics.median, zip(*rounds, strict=True))
    print(f"torchvision {classic:,.0f} images/s, skelly {fast:,.0f}: {fast / classic:.1f} times")


if __name__ == "__main__":
    main()
