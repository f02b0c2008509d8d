"""Training from an NVIDIA DALI pipeline, in mixed precision."""

from functools import partial

import torch
from loading import build_loader, list_images
from torch.nn.functional import cross_entropy

import skelly
from skelly.models import build_model
from skelly.optimizers import cosine_schedule
from skelly.training import Accuracy, DataWait, History, RunningAverage, build_scaler, pass_epoch


def add_args(parser):
    parser.set_defaults(project="runs/dali", dataroot="data/digits")
    add = parser.add_argument
    add("--arch", default="Conv4")
    add("--image_size", type=int, default=32)
    add("--min_area", type=float, default=0.7, help="least share of an image in a training crop")
    add("--flip", action="store_true", help="mirror half of the training images")
    add("--batch_size", type=int, default=64)
    add("--epochs", type=int, default=5)
    add("--lr", type=float, default=0.05, help="peak learning rate")
    add("--amp", default="bfloat16", choices=["bfloat16", "float16", "off"])
    add("--log_interval", type=int, default=5, help="steps between rows of running averages")
    add("--num_threads", type=int, default=2, help="DALI's threads on the CPU")
    add("--cuda", action="store_true", help="insist on a GPU; one is used whenever there is one")


def check(args):
    """Runs before the trial exists, so that a mistake leaves nothing behind."""
    if args.cuda and not torch.cuda.is_available():
        raise skelly.SkellyError("--cuda was given, but torch finds no GPU. Leave the flag out.")
    args.cuda = torch.cuda.is_available()
    limits = {"image_size": 8, "batch_size": 2, "epochs": 1, "lr": 0}
    limits |= {"log_interval": 1, "num_threads": 1}
    for name, least in limits.items():
        if (given := getattr(args, name)) < least:
            raise skelly.SkellyError(f"--{name} must be {least} or more, not {given}.")
    if not 0 < args.min_area <= 1:
        raise skelly.SkellyError(f"--min_area must be above 0 and up to 1, not {args.min_area}.")
    images = list_images(args.dataroot, "train")
    list_images(args.dataroot, "val", images.classes)
    if args.batch_size > len(images):
        raise skelly.SkellyError(
            f"--batch_size must be at most the {len(images)} training images, "
            f"not {args.batch_size}."
        )
    build_model(args.arch, num_classes=len(images.classes))


def train(args):
    device, amp = "cuda" if args.cuda else "cpu", args.amp != "off" and args.amp
    images = list_images(args.dataroot, "train")
    val_loader = build_loader(list_images(args.dataroot, "val"), args, training=False)

    steps_per_epoch = len(images) // args.batch_size
    steps = args.epochs * steps_per_epoch
    model = build_model(args.arch, num_classes=len(images.classes)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), args.lr, momentum=0.9, weight_decay=1e-4)
    scheduler = cosine_schedule(optimizer, steps, warmup_steps=steps // 10)
    scaler = build_scaler(amp, device)
    history = History(args.epochs)
    state = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    state |= {"scaler": scaler, "history": history}

    # The averages are kept on the device, and read only when a row is due.
    running = {"loss": RunningAverage(alpha=0.9), "acc": RunningAverage(alpha=0.9)}

    def on_step(values, iteration):
        for name, average in running.items():
            average.update(values[f"train_{name}"])
        if iteration % args.log_interval == 0:
            row = {f"running_{name}": average.compute() for name, average in running.items()}
            skelly.metric(row, iteration=iteration)

    run = partial(pass_epoch, amp=amp, history=history)
    for epoch in range(skelly.restore_checkpoint(state) // steps_per_epoch, args.epochs):
        run(
            model.train(),
            cross_entropy,
            build_loader(images, args, training=True, epoch=epoch),
            optimizer,
            scheduler,
            batch_metrics={"acc": Accuracy(), "data_wait": DataWait()},
            scaler=scaler,
            schedule_per="batch",
            on_step=on_step,
            first_iteration=epoch * steps_per_epoch,
        )
        run(model.eval(), cross_entropy, val_loader, batch_metrics={"acc": Accuracy()})

        iteration = (epoch + 1) * steps_per_epoch - 1
        skelly.metric(history.end_epoch(), iteration=iteration)
        saved = {**state, "classes": images.classes}
        skelly.save_checkpoint(saved, iteration=iteration, monitor="val_acc", keep_last=1)


def postprocess(proj):
    best = proj.best("val_acc")
    print(f"The project's best val_acc is {best.value:.4f}, in epoch {best.row['epoch']}")
    print(f"Checkpoint: {best.checkpoint}")


if __name__ == "__main__":
    skelly.supply_args(add_args, check=check)
    skelly.supply_postprocess(postprocess)
    skelly.execute(train)
