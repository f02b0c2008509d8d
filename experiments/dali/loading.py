"""An image folder, read, decoded, cropped and normalised by NVIDIA DALI."""

import random
import sys
from pathlib import Path

import torch
from torchvision.datasets import ImageFolder

import skelly

try:
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.plugin.pytorch import DALIClassificationIterator, LastBatchPolicy
except ModuleNotFoundError:
    sys.exit("This needs NVIDIA DALI, which runs on Linux: pip install nvidia-dali-cuda130")

# ImageNet's, for pixels from 0 to 255.
MEAN = [255 * mean for mean in (0.485, 0.456, 0.406)]
STD = [255 * std for std in (0.229, 0.224, 0.225)]


def list_images(dataroot, split, classes=None):
    """List one split. With other classes than `classes`, its labels would mean something else."""
    try:
        folder = ImageFolder(Path(dataroot, split).absolute())
    except OSError as error:
        raise skelly.SkellyError(
            f"--dataroot {dataroot} needs a folder of images for each class in {split}/: {error}. "
            "`python experiments/digits_folder.py` writes a small example."
        ) from None
    if classes and (odd := sorted(set(classes) ^ set(folder.classes))):
        raise skelly.SkellyError(
            f"{folder.root} must have the classes that training has, and differs in {odd}."
        )
    return folder


@pipeline_def
def pipeline(folder, args, training, order_seed):
    encoded, labels = fn.readers.file(
        files=[path for path, _ in folder.samples],
        labels=folder.targets,
        name="reader",
        # The reader's `random_shuffle` mixes only nearby files, and these are sorted by class.
        shuffle_after_epoch=training,
        shuffle_after_epoch_seed=order_seed if training else None,
        pad_last_batch=True,
    )
    decoder, size = "mixed" if args.cuda else "cpu", args.image_size
    if training:
        area = [args.min_area, 1.0]
        images = fn.decoders.image_random_crop(encoded, device=decoder, random_area=area)
        images = fn.resize(images, size=[size, size])
    else:
        images = fn.resize(fn.decoders.image(encoded, device=decoder), resize_shorter=size)
    images = fn.crop_mirror_normalize(
        images,
        crop=[size, size],
        mirror=fn.random.coin_flip() if training and args.flip else 0,
        mean=MEAN,
        std=STD,
        dtype=types.FLOAT,
        output_layout="CHW",
    )
    return images, labels


def build_loader(folder, args, *, training, epoch=0):
    """Order and crops depend only on the seed and the epoch, so a resume needs no DALI state."""
    seed = random.Random(f"{args.seed} {epoch}").getrandbits(31)
    device_id = torch.cuda.current_device() if args.cuda else None
    options = {"batch_size": args.batch_size, "num_threads": args.num_threads, "seed": seed}
    return DALIClassificationIterator(
        pipeline(folder, args, training, seed, device_id=device_id, **options),
        reader_name="reader",
        # DALI's default fills the last batch with repeats, which validation would count.
        last_batch_policy=LastBatchPolicy.DROP if training else LastBatchPolicy.PARTIAL,
    )
