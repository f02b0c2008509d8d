"""Tiny trainings that know nothing of skelly. Each leaves its library's own record of what it
logged, in a folder named as its W&B project is.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import torch
import wandb


def transformers():
    import transformers

    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=4, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    options = {"num_train_epochs": 3, "per_device_train_batch_size": 2, "learning_rate": 0.05}
    options |= {"eval_strategy": "epoch", "save_strategy": "no", "logging_steps": 1}
    options |= {"use_cpu": True, "disable_tqdm": True, "report_to": "wandb", "run_name": "bert"}
    rows = [{"input_ids": [1, 2], "labels": label} for label in (0, 0, 0, 1)]
    trainer = transformers.Trainer(
        transformers.BertForSequenceClassification(config),
        transformers.TrainingArguments("out", **options),
        train_dataset=rows,
        eval_dataset=rows,
    )
    trainer.train()
    trainer.state.save_to_json("state.json")


def accelerate():
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True, log_with=["wandb", "tensorboard"], project_dir="events")
    accelerator.init_trackers("accelerate", config={"lr": 0.1})
    model = torch.nn.Linear(1, 1)
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
    for step in range(0, 40, 10):
        loss = model(torch.ones(1)).square().sum()
        optimizer.zero_grad()
        accelerator.backward(loss)
        optimizer.step()
        accelerator.log({"loss": loss.item()}, step=step)
        accelerator.log({"bias": model.bias.item()}, step=step)
    accelerator.get_tracker("wandb").log_table("samples", ["text"], [["hello"]], step=30)
    accelerator.end_training()


def lightning(**options):
    import lightning as L
    from lightning.pytorch.loggers import CSVLogger, WandbLogger

    class Model(L.LightningModule):
        def __init__(self, lr=0.125):
            super().__init__()
            self.save_hyperparameters()
            self.w = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch):
            loss = (self.w - batch.mean()).square()
            self.log("train_loss", loss, sync_dist=True)
            return loss

        def validation_step(self, batch):
            self.log("val_loss", (self.w - batch.mean()).abs(), sync_dist=True)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=self.hparams.lr)

    data = torch.utils.data.DataLoader(torch.arange(4.0)[:, None])
    options |= {"max_epochs": 3, "log_every_n_steps": 1, "enable_progress_bar": False}
    loggers = [WandbLogger(), CSVLogger(".", name="csv", version=0)]
    L.Trainer(accelerator="cpu", logger=loggers, **options).fit(Model(), data, data)


def timm():
    from timm.utils import update_summary

    wandb.init(config=argparse.Namespace(lr=0.1), id="given", resume="allow")
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(3):
        loss = model(torch.ones(1)).square().sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scores = {"loss": model(torch.ones(1)).square().item()}
        update_summary(epoch, {"loss": loss.item()}, scores, "summary.csv", lr=0.1, log_wandb=True)


def sb3():
    from stable_baselines3 import PPO
    from wandb.integration.sb3 import WandbCallback

    for seed in (1, 2):
        with wandb.init(config={"env": "CartPole-v1", "gamma": 0.5}, sync_tensorboard=True) as run:
            options = {"n_steps": 64, "batch_size": 64, "n_epochs": 1, "gamma": 0.5, "seed": seed}
            model = PPO("MlpPolicy", "CartPole-v1", tensorboard_log=f"runs/{run.id}", **options)
            callback = WandbCallback(
                model_save_path=f"models/{run.id}", model_save_freq=100, gradient_save_freq=1
            )
            model.learn(192, callback=callback)
            model.logger.close()
            Path(f"{seed}.json").write_text(json.dumps(run.id))


def keras():
    os.environ["KERAS_BACKEND"] = "torch"
    import keras
    from wandb.integration.keras import WandbMetricsLogger, WandbModelCheckpoint

    wandb.init()
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.0625), "mse")
    x = torch.ones(2, 1)
    saving = WandbModelCheckpoint("best.weights.h5", save_best_only=True, save_weights_only=True)
    callbacks = [WandbMetricsLogger(), saving, keras.callbacks.CSVLogger("log.csv")]
    model.fit(x, x, epochs=5, validation_data=(x, x / 2), callbacks=callbacks, verbose=0)


def two_ranks():
    lightning(devices=2, strategy="ddp")


if __name__ == "__main__":
    home = Path(os.environ.setdefault("LIBRARIES_HOME", os.getcwd()))
    # Lightning starts its second rank with this command line, and that has only the last to do.
    for name in sys.argv[-1:] if "LOCAL_RANK" in os.environ else sys.argv[1:]:
        os.environ["WANDB_PROJECT"] = name
        (home / name).mkdir(exist_ok=True)
        os.chdir(home / name)
        globals()[name]()
        if name != sys.argv[-1]:  # The last run is left to the process's exit.
            wandb.finish()
    loaded = [each for name, each in sys.modules.items() if name.partition(".")[0] == "wandb"]
    assert not [each for each in loaded if "site-packages/wandb/" in vars(each).get("__file__", "")]
