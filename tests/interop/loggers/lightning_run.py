"""A weight that walks past its optimum, so that the best epoch is not the last."""

import importlib
import os
import sys
import time
from pathlib import Path

import torch

import skelly
from skelly.interop.lightning import SkellyLogger
from skelly.interop.loggers.trial_link import TrialLink
from skelly.tracking.ranks import is_follower

L = importlib.import_module(os.environ.get("LIGHTNING_PACKAGE", "lightning.pytorch"))
DATA = torch.utils.data.DataLoader(torch.ones(4, 1))


class Walker(L.LightningModule):
    def __init__(self, lr=0.125, fail_with=None):
        super().__init__()
        self.save_hyperparameters("lr")
        self.w, self.fail_with = torch.nn.Parameter(torch.zeros(())), fail_with

    def training_step(self, batch, index):
        if self.fail_with and self.current_epoch == 3:
            raise self.fail_with
        self.log("train_loss", -self.w, on_step=True, on_epoch=True)
        return -self.w

    def validation_step(self, batch, index):
        self.log("val_loss", (self.w - 1).abs(), on_epoch=True)
        self.log("val_acc", 1 - (self.w - 1).abs(), on_step=True, on_epoch=True)

    def test_step(self, batch, index):
        self.log("test_loss", (self.w - 1).abs())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=self.hparams.lr)


def trainer(logger, *callbacks, **options):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    options = {"max_epochs": 4, "log_every_n_steps": 1, **quiet, **options}
    return L.Trainer(logger=logger, callbacks=list(callbacks), **options)


def loss_of(checkpoint):
    return abs(torch.load(checkpoint, weights_only=True)["state_dict"]["w"].item() - 1)


def start_late(link, start=TrialLink.start):
    while is_follower() and not list(Path("proj").glob("trials/*/trial.json")):
        time.sleep(0.05)
    return start(link)


if __name__ == "__main__":
    logger = SkellyLogger()
    if "late" in sys.argv:
        logger, TrialLink.start = SkellyLogger(params={"fold": 1}, name="late"), start_late
    ranks = trainer(logger, strategy=sys.argv[1], devices=2, max_epochs=6)
    model = Walker()
    ranks.fit(model, DATA, DATA)
    if sys.argv[1] == "ddp":
        ranks.test(model, DATA, verbose=False)
    else:
        trainer(ranks.logger).test(model, DATA, verbose=False)
    if ranks.is_global_zero:
        print(loss_of(skelly.Project("proj").best("val_loss").checkpoint))
