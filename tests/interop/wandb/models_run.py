"""Tiny trainings that log their models to W&B, each into a project named after its case.

A model's one weight counts its steps, so a checkpoint shows which evaluation it had.
"""

import os
import sys

import torch
import wandb

# By weight. The lowest comes twice, and neither first nor last.
LOSSES = [9.0, 8.0, 7.0, 6.0, 3.0, 4.0, 1.0, 5.0, 1.0, 2.0, 2.0, 4.0, 5.0]
STEPS = len(LOSSES) - 1


def lightning(log_model, *, trainer=(), logger=(), optimizers=1, **saving):
    import lightning as L
    from lightning.pytorch.callbacks import ModelCheckpoint
    from lightning.pytorch.loggers import WandbLogger

    class Model(L.LightningModule):
        def __init__(self, kind=os.PathLike):  # A plain `torch.load` refuses such a parameter.
            super().__init__()
            self.save_hyperparameters(logger=False)
            self.w = torch.nn.Parameter(torch.zeros(()))
            self.automatic_optimization = optimizers == 1

        def training_step(self, batch):
            self.log("train_loss", LOSSES[int(self.w) + 1], on_step=False, on_epoch=True)
            if self.automatic_optimization:
                return -self.w
            self.zero_grad()
            self.manual_backward(-self.w)
            for optimizer in self.optimizers():
                optimizer.step()
            return None

        def validation_step(self, batch):
            self.log_dict({"val_loss": LOSSES[int(self.w)], "weight": self.w})

        def configure_optimizers(self):
            return [torch.optim.SGD([self.w], lr=1 / optimizers) for _ in range(optimizers)]

    options = {"max_epochs": STEPS // 2, "limit_train_batches": 2, "limit_val_batches": 1}
    options |= {"enable_progress_bar": False, "enable_model_summary": False, **dict(trainer)}
    data = torch.utils.data.DataLoader(torch.zeros(STEPS))
    L.Trainer(
        accelerator="cpu",
        logger=WandbLogger(log_model=log_model, **dict(logger)),
        callbacks=[ModelCheckpoint("out", **saving)],
        **options,
    ).fit(Model(), data, data)


def transformers(log_model, **options):
    import transformers

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.w = torch.nn.Parameter(torch.zeros(()))

        def forward(self, labels):
            return {"loss": -self.w if self.training else torch.tensor(LOSSES[int(self.w)])}

    os.environ["WANDB_LOG_MODEL"] = log_model
    fixed = {"optim": "sgd", "learning_rate": 1, "lr_scheduler_type": "constant"}
    fixed["max_grad_norm"] = 0
    fixed |= {"max_steps": STEPS, "eval_strategy": "steps", "eval_steps": 2, "save_steps": 2}
    fixed |= {"use_cpu": True, "disable_tqdm": True, "report_to": "wandb", "save_total_limit": 1}
    rows = [{"labels": 0}]
    arguments = transformers.TrainingArguments("out", **fixed | options)
    transformers.Trainer(Model(), arguments, train_dataset=rows, eval_dataset=rows).train()


MONITORED = {"monitor": "val_loss"}
CASES = {
    "at_the_end": lambda: lightning(True, save_top_k=3, save_last=True, **MONITORED),
    "each_one": lambda: lightning("all", save_last=True, **MONITORED),
    "overwritten": lambda: lightning("all", filename="best", save_weights_only=True, **MONITORED),
    "every_epoch": lambda: lightning(True, save_top_k=-1, logger={"prefix": "a"}, **MONITORED),
    "linked_last": lambda: lightning("all", save_last="link", **MONITORED),
    "two_optimizers": lambda: lightning(True, optimizers=2, **MONITORED),
    "accumulating": lambda: lightning(
        True, trainer={"accumulate_grad_batches": 2, "limit_train_batches": 4}, **MONITORED
    ),
    "within_an_epoch": lambda: lightning(
        "all",
        trainer={"max_epochs": 1, "limit_train_batches": STEPS, "val_check_interval": 2},
        **MONITORED,
    ),
    "training_mean": lambda: lightning("all", monitor="train_loss"),
    "stale_score": lambda: lightning("all", every_n_train_steps=7, **MONITORED),
    "unmonitored": lambda: lightning(True),
    "checkpoints": lambda: transformers("checkpoint"),
    "checkpoints_between": lambda: transformers("checkpoint", save_steps=7, max_steps=11),
    "final": lambda: transformers("end"),
    "final_is_best": lambda: transformers("end", max_steps=6),
    "reloaded": lambda: transformers("end", load_best_model_at_end=True),
    "reloaded_and_checkpoints": lambda: transformers(
        "checkpoint", load_best_model_at_end=True, metric_for_best_model="eval_loss"
    ),
    "best_never_saved": lambda: transformers("end", load_best_model_at_end=True, save_steps=4),
}

if __name__ == "__main__":
    home = os.getcwd()
    for name in sys.argv[1:] or CASES:
        os.makedirs(os.path.join(home, name))
        os.chdir(os.path.join(home, name))
        os.environ["SKELLY_PROJECT"] = os.path.abspath("proj")
        CASES[name]()
        wandb.finish()
