"""Large-batch training with LARS (You, Gitman and Ginsburg, arXiv 1708.03888)."""

from functools import partial

import torch
from torch.nn.functional import cross_entropy

import skelly
from skelly.datasets import build_dataset, num_classes
from skelly.models import build_model
from skelly.optimizers import build_optimizer, polynomial_schedule
from skelly.training import Accuracy, pass_epoch


def add_args(parser):
    add = parser.add_argument
    add("--arch", default="ResNet18")
    add("--dataset", default="digits", help="digits or cifar10")
    add("--optimizer", default="lars", type=str.lower, choices=["lars", "sgd"])
    add("--lr", type=float, help="peak learning rate (default: 2 for LARS, 0.1 for SGD)")
    add("--batch_size", type=int, default=64)
    add("--eval_batch_size", type=int, default=512)
    add("--epochs", type=int, default=10)
    add("--warmup", type=float, default=0.1, help="share of the steps over which the rate rises")
    add("--eta", type=float, default=0.001, help="LARS's trust coefficient")
    add("--momentum", type=float, default=0.9)
    add("--weight_decay", type=float, default=5e-4)
    add("--cuda", action="store_true", help="insist on a GPU; one is used whenever there is one")
    add("--max_samples_per_gpu", type=int, default=512, help="most samples in a forward pass")


def check(args):
    """Runs before the trial exists, so that a mistake leaves nothing behind."""
    if args.cuda and not torch.cuda.is_available():
        raise skelly.SkellyError("--cuda was given, but torch finds no GPU. Leave the flag out.")
    args.cuda = torch.cuda.is_available()
    if args.lr is None:
        args.lr = 2.0 if args.optimizer == "lars" else 0.1
    if not 0 <= args.warmup < 1:
        raise skelly.SkellyError(f"--warmup must be at least 0 and below 1, not {args.warmup}.")
    # Batch norm needs two samples in every chunk.
    for name, least in {"epochs": 1, "batch_size": 2, "max_samples_per_gpu": 3}.items():
        if (given := getattr(args, name)) < least:
            raise skelly.SkellyError(f"--{name} must be {least} or more, not {given}.")
    build(args)


def build(args):
    device = "cuda" if args.cuda else "cpu"
    model = build_model(args.arch, num_classes=num_classes(args.dataset)).to(device)
    options = {"lr": args.lr, "momentum": args.momentum, "weight_decay": args.weight_decay}
    if args.optimizer == "lars":
        options["eta"] = args.eta
    optimizer = build_optimizer(args.optimizer, model.parameters(), **options)
    train_loader, test_loader = build_dataset(
        args.dataset,
        dataroot=args.dataroot,
        batch_size=args.batch_size,
        eval_batch_size=args.eval_batch_size,
        device=device,
        seed=args.seed,
    )
    return model, optimizer, train_loader, test_loader


def log_step(values, iteration):
    skelly.metric({f"cur_{name}": value for name, value in values.items()}, iteration=iteration)


def train(args):
    model, optimizer, train_loader, test_loader = build(args)
    steps_per_epoch = len(train_loader)
    steps = args.epochs * steps_per_epoch
    scheduler = polynomial_schedule(optimizer, steps, warmup_steps=int(args.warmup * steps))
    run = partial(pass_epoch, batch_metrics={"acc": Accuracy()}, max_chunk=args.max_samples_per_gpu)

    state = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    start = skelly.restore_checkpoint(state)
    if start == 0:
        skelly.metric(iteration=0, num_params=sum(p.numel() for p in model.parameters()))

    for epoch in range(start // steps_per_epoch, args.epochs):
        skelly.debug("Epoch {}/{}", epoch + 1, args.epochs)
        train_loader.set_epoch(epoch)
        train_loss, train_scores = run(
            model.train(),
            cross_entropy,
            train_loader,
            optimizer,
            scheduler,
            schedule_per="batch",
            on_step=log_step,
            first_iteration=epoch * steps_per_epoch,
        )
        test_loss, test_scores = run(model.eval(), cross_entropy, test_loader, name="test")

        iteration = (epoch + 1) * steps_per_epoch - 1
        skelly.metric(
            iteration=iteration,
            epoch=epoch + 1,
            avg_train_loss=train_loss,
            avg_train_acc=train_scores["acc"],
            avg_test_loss=test_loss,
            avg_test_acc=test_scores["acc"],
        )
        skelly.save_checkpoint(state, iteration=iteration, monitor="avg_test_acc", keep_last=1)


def postprocess(proj):
    best = proj.best("avg_test_acc")
    print(f"Best trial: {best.trial_id}")
    print(f"avg_test_acc: {best.value:.4f} at iteration {best.iteration}")
    print(f"Checkpoint: {best.checkpoint}")


if __name__ == "__main__":
    skelly.supply_args(add_args, check=check)
    skelly.supply_postprocess(postprocess, save_proj=True)
    skelly.execute(train)
