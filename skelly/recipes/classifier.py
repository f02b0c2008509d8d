"""Train an image classifier, and keep the checkpoint with the best validation accuracy."""

from __future__ import annotations

from argparse import Namespace
from functools import partial

import skelly
from skelly.recipes import classifier_flags as flags


def train(args: Namespace) -> None:
    # Imported here, so that --help answers at once.
    from torch.nn.functional import cross_entropy

    from skelly.optimizers import build_optimizer
    from skelly.recipes import classifier_parts as parts
    from skelly.training import Accuracy, History, build_scaler, pass_epoch

    device = parts.device_for(args)
    train_loader, val_loader, test_loader = parts.build_loaders(args, device)
    model = parts.build_network(args, device)
    optimizer = build_optimizer(args.optimizer, model.parameters(), **flags.optimizer_options(args))
    steps_per_epoch = len(train_loader)
    scheduler = parts.build_schedule(args, optimizer, args.epochs * steps_per_epoch)
    scaler = build_scaler(args.amp or False, device)
    history = History(args.epochs)
    run = partial(
        pass_epoch,
        loss_fn=cross_entropy,
        batch_metrics={"acc": Accuracy()},
        max_chunk=args.max_samples_per_gpu,
        amp=args.amp or False,
    )

    # An iteration is a step. Checkpoints fall on an epoch's last one, so resuming starts an epoch.
    state = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    state |= {"scaler": scaler, "history": history}
    for epoch in range(skelly.restore_checkpoint(state) // steps_per_epoch, args.epochs):
        train_loader.set_epoch(epoch)
        parts.reseed_rank(args, epoch)
        run(
            model.train(),
            loader=train_loader,
            optimizer=optimizer,
            scheduler=scheduler,
            schedule_per="batch",
            scaler=scaler,
            on_step=partial(skelly.metric, epoch=epoch + 1),
            first_iteration=epoch * steps_per_epoch,
            history=history,
        )
        val_loss, val = run(model.eval(), loader=val_loader, history=history)
        test_loss, test = run(model.eval(), loader=test_loader, progress=False)
        history.end_epoch()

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


def main(argv: list[str] | None = None, *, dry_run: bool = False) -> None:
    """Run the classifier with these flags, or else the command line's.

    A sweep's dry run checks them without the data, which might have to be downloaded.
    """
    skelly.supply_args(flags.add_args, check=partial(flags.check, load_data=not dry_run))
    skelly.execute(train, argv=argv)


if __name__ == "__main__":
    main()
