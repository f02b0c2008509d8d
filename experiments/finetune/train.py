"""Fine-tuning a pretrained network, or one from an earlier trial, on an image folder."""

from functools import partial
from pathlib import Path

import sources
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import skelly
from skelly.optimizers import cosine_schedule
from skelly.training import Accuracy, BatchTimer, History, collate_pil, pass_epoch

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def add_args(parser):
    parser.set_defaults(project="runs/finetune", dataroot="data/digits")
    source = parser.add_mutually_exclusive_group().add_argument
    source("--pretrained", default="timm/resnet18.a1_in1k", help="a model on the Hugging Face Hub")
    source("--from_project", help="start from a trial of this project")
    add = parser.add_argument
    add("--from_trial", default="best", help="which trial of --from_project")
    add("--scratch", action="store_true", help="take the architecture, but not its weights")
    add("--image_size", type=int, default=64)
    add("--min_area", type=float, default=0.7, help="least share of an image in a training crop")
    add("--flip", action="store_true", help="mirror half of the training images")
    add("--batch_size", type=int, default=32)
    add("--epochs", type=int, default=2)
    add("--lr", type=float, default=0.001, help="peak rate; the new layer's is 10 times it")
    add("--num_workers", type=int, default=0, help="processes that decode the files")
    add("--cuda", action="store_true", help="insist on a GPU; one is used whenever there is one")


def check(args):
    """Runs before the trial exists. What it adds to `args` is recorded with the parameters."""
    if args.cuda and not torch.cuda.is_available():
        raise skelly.SkellyError("--cuda was given, but torch finds no GPU. Leave the flag out.")
    args.cuda = torch.cuda.is_available()
    limits = {"image_size": 8, "batch_size": 2, "epochs": 1, "lr": 0, "num_workers": 0}
    for name, least in limits.items():
        if (given := getattr(args, name)) < least:
            raise skelly.SkellyError(f"--{name} must be {least} or more, not {given}.")
    if not 0 < args.min_area <= 1:
        raise skelly.SkellyError(f"--min_area must be above 0 and up to 1, not {args.min_area}.")
    train_loader, _ = build_loaders(args)
    if args.from_project:
        args.pretrained = None
        args.arch, args.checkpoint = sources.best_of_trial(args.from_project, args.from_trial)
    elif args.from_trial != "best":
        raise skelly.SkellyError(f"--from_trial {args.from_trial} needs --from_project too.")
    else:
        args.arch, args.checkpoint = sources.arch_on_hub(args.pretrained), None
    sources.build_network(args, len(train_loader.dataset.classes))


def build_loaders(args):
    try:
        train, val = (ImageFolder(Path(args.dataroot, split)) for split in ("train", "val"))
    except OSError as error:
        raise skelly.SkellyError(
            f"--dataroot {args.dataroot} needs a folder of images for each class in train/ and "
            f"val/: {error}. `python experiments/digits_folder.py` writes a small example."
        ) from None
    # Labels are places in the list of classes, so one missing folder would shift them.
    if odd := sorted(set(train.classes) ^ set(val.classes)):
        raise skelly.SkellyError(f"{train.root} and {val.root} must both have the classes {odd}.")
    if args.batch_size > len(train):
        raise skelly.SkellyError(
            f"--batch_size must be at most the {len(train)} training images, not {args.batch_size}."
        )
    # Images of different sizes cannot be stacked, so a batch stays a list until `prepare_batch`.
    load = partial(DataLoader, collate_fn=collate_pil, num_workers=args.num_workers)
    return load(train, args.batch_size, shuffle=True, drop_last=True), load(val, args.batch_size)


def prepare_batch(crop, device, batch):
    """Send each image to the device as bytes, and crop and normalise it there."""
    images, labels = batch
    crops = torch.stack([crop(v2.functional.pil_to_tensor(image).to(device)) for image in images])
    return v2.functional.normalize(crops / 255, **IMAGENET), torch.tensor(labels)


def confidence(output, target):
    """A batch metric can be any function: here, the mean probability of the predicted class."""
    return output.softmax(1).amax(1).mean()


def train(args):
    device, size = "cuda" if args.cuda else "cpu", args.image_size
    train_loader, val_loader = build_loaders(args)
    random_crop = v2.RandomResizedCrop(size, scale=(args.min_area, 1))
    train_crop = v2.Compose([random_crop, v2.RandomHorizontalFlip(0.5 if args.flip else 0)])
    val_crop = v2.Compose([v2.Resize(size), v2.CenterCrop(size)])

    classes = train_loader.dataset.classes
    model, head = sources.build_network(args, len(classes))
    model.to(device)
    new = list(head.parameters())
    old = [param for param in model.parameters() if param not in set(new)]
    optimizer = torch.optim.AdamW([{"params": old}, {"params": new, "lr": 10 * args.lr}], args.lr)
    steps_per_epoch = len(train_loader)
    steps = args.epochs * steps_per_epoch
    scheduler = cosine_schedule(optimizer, steps, warmup_steps=steps // 10)
    history = History(args.epochs)
    state = {"model": model, "optimizer": optimizer, "scheduler": scheduler, "history": history}
    start = skelly.restore_checkpoint(state)

    metrics = {"acc": Accuracy(), "confidence": confidence, "img/s": BatchTimer()}
    # On a resume, `purge_step` hides what was written after the checkpoint.
    with SummaryWriter(skelly.trial_dir() / "tensorboard", purge_step=start + 1) as writer:
        run = partial(pass_epoch, batch_metrics=metrics, writer=writer, history=history)
        for epoch in range(start // steps_per_epoch, args.epochs):
            run(
                model.train(),
                cross_entropy,
                train_loader,
                optimizer,
                scheduler,
                prepare_batch=partial(prepare_batch, train_crop, device),
                schedule_per="batch",
                log_interval=5,
                first_iteration=epoch * steps_per_epoch,
            )
            prepare_val = partial(prepare_batch, val_crop, device)
            run(model.eval(), cross_entropy, val_loader, prepare_batch=prepare_val)

            iteration = (epoch + 1) * steps_per_epoch - 1
            skelly.metric(history.end_epoch(), iteration=iteration)
            saved = {**state, "classes": classes}
            skelly.save_checkpoint(saved, iteration=iteration, monitor="val_acc", keep_last=1)


def postprocess(proj):
    best = proj.best("val_acc")
    print(f"The project's best val_acc is {best.value:.4f}, in epoch {best.row['epoch']}")
    print(f"Checkpoint: {best.checkpoint}")


if __name__ == "__main__":
    skelly.supply_args(add_args, check=check)
    skelly.supply_postprocess(postprocess)
    skelly.execute(train)
