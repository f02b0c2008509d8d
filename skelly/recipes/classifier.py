"""Train an image classifier, and keep the checkpoint with the best validation accuracy."""

from __future__ import annotations

from argparse import Namespace
from functools import partial

import skelly
from skelly.recipes import classifier_flags as flags


def train(args: Namespace) -> None:
    # Imported here, so that --help answers at once.
    from torch.nn.functional import cross_entropy

    from skelly.datasets import build_dataset, num_classes
    from skelly.models import build_model
    from skelly.optimizers import build_optimizer, polynomial_schedule
    from skelly.training import Accuracy, pass_epoch

    device = "cuda" if args.cuda else "cpu"
    train_loader, val_loader, test_loader = build_dataset(
        args.dataset,
        dataroot=args.dataroot,
        batch_size=args.batch_size,
        eval_batch_size=args.eval_batch_size,
        val_fraction=args.val_fraction,
        device=device,
        seed=args.seed,
    )
    model = build_model(args.arch, num_classes=num_classes(args.dataset)).to(device)
    optimizer = build_optimizer(args.optimizer, model.parameters(), **flags.optimizer_options(args))
    steps_per_epoch = len(train_loader)
    steps = args.epochs * steps_per_epoch
    scheduler = polynomial_schedule(optimizer, steps, warmup_steps=steps // 10)
    run = partial(
        pass_epoch,
        loss_fn=cross_entropy,
        batch_metrics={"acc": Accuracy()},
        max_chunk=args.max_samples_per_gpu,
    )

    # An iteration is a step. Checkpoints fall on an epoch's last one, so resuming starts an epoch.
    state = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    for epoch in range(skelly.restore_checkpoint(state) // steps_per_epoch, args.epochs):
        title = f"Epoch {epoch + 1}/{args.epochs}"
        train_loader.set_epoch(epoch)
        run(
            model.train(),
            loader=train_loader,
            optimizer=optimizer,
            scheduler=scheduler,
            schedule_per="batch",
            on_step=partial(skelly.metric, epoch=epoch + 1),
            first_iteration=epoch * steps_per_epoch,
        )
        val_loss, val = run(model.eval(), loader=val_loader, progress=False)
        test_loss, test = run(model.eval(), loader=test_loader, progress=False)

        iteration = (epoch + 1) * steps_per_epoch - 1
        skelly.metric(
            iteration=iteration,
            epoch=epoch + 1,
            val_loss=val_loss,
            val_acc=val["acc"],
            test_loss=test_loss,
            test_acc=test["acc"],
        )
        skelly.save_checkpoint(state, iteration=iteration, monitor="val_acc", keep_last=1)
        skelly.debug(f"{title} - val_loss: {val_loss:.4f} - val_acc: {val['acc']:.4f}")


def main(argv: list[str] | None = None) -> None:
    """Run the classifier with these flags, or else the command line's."""
    skelly.supply_args(flags.add_args, check=flags.check)
    skelly.execute(train, argv=argv)


if __name__ == "__main__":
    main()
