"""Train tiny models with several libraries, and save what each reads back."""

import argparse
import json
from pathlib import Path

import keras
import lightning
import stable_baselines3
import torch
import transformers
from lightning.pytorch.core.saving import load_hparams_from_yaml
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from stable_baselines3.common.logger import configure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

torch.manual_seed(0)
X, Y = torch.randn(16, 3), torch.randn(16, 1)


class Module(lightning.LightningModule):
    def __init__(self, **settings):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(3, 1)

    def training_step(self, batch, _, name="train/loss"):
        loss = (self.layer(batch[0]) - batch[1]).square().mean()
        self.log(name, loss)
        return loss

    def validation_step(self, batch, index):
        self.training_step(batch, index, "val_loss")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class Recording(CSVLogger):
    """Lightning has no reader for its CSV, so note what it is given."""

    def __init__(self, *args):
        super().__init__(*args)
        self.given = []

    def log_metrics(self, metrics, step=None):
        self.given.append({**metrics, "step": step})
        super().log_metrics(metrics, step)


def fit(logger, **settings):
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(X, Y), batch_size=4)
    trainer = lightning.Trainer(
        logger=logger,
        max_epochs=2,
        log_every_n_steps=1,
        accelerator="cpu",
        enable_progress_bar=False,
    )
    trainer.fit(Module(lr=1e-5, sizes=[8, 16], mode="no", **settings), loader, loader)


def with_lightning():
    csv = Recording(".", "lightning")
    fit(
        csv,
        net=torch.nn.Linear(300, 300),
        betas=(0.9, 0.99),
        data=Path("a/b"),
        args=argparse.Namespace(depth=2),
    )
    events = TensorBoardLogger(".", "lightning")
    fit(events)
    reader = EventAccumulator(events.log_dir).Reload()
    return {
        "csv": csv.given,
        "events": {
            tag: [[x.step, x.value] for x in reader.Scalars(tag)]
            for tag in reader.Tags()["scalars"]
        },
        "hparams": load_hparams_from_yaml(f"{events.log_dir}/hparams.yaml", use_omegaconf=False),
    }


class Regression(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(x) - labels).square().mean()}


def with_trainer():
    data = [{"x": x, "labels": y} for x, y in zip(X, Y, strict=True)]
    arguments = transformers.TrainingArguments(
        "trainer",
        num_train_epochs=2,
        per_device_train_batch_size=4,
        logging_steps=1,
        eval_strategy="steps",
        eval_steps=3,
        save_steps=3,
        report_to="tensorboard",
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        Regression(3, 1), arguments, train_dataset=data, eval_dataset=data
    )
    trainer.save_metrics("train", trainer.train().metrics)
    trainer.save_state()
    return transformers.TrainerState.load_from_json("trainer/trainer_state.json").log_history


def with_keras():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse", metrics=["mae"])
    loggers = [
        keras.callbacks.CSVLogger("training.log"),
        keras.callbacks.CSVLogger("semicolons.csv", ";"),
    ]
    history = model.fit(X, Y, epochs=3, validation_split=0.25, callbacks=loggers, verbose=0).history
    Path("history.json").write_text(json.dumps(history))
    return history


def twice_with_lightning():
    for _ in range(2):
        fit([CSVLogger("twice/lightning", "csv"), TensorBoardLogger("twice/lightning", "tb")])


def twice_with_baselines():
    for seed in range(2):
        model = stable_baselines3.A2C("MlpPolicy", "CartPole-v1", seed=seed, device="cpu")
        model.set_logger(configure(f"twice/baselines/{seed}", ["csv", "json", "tensorboard"]))
        model.learn(100, log_interval=4)


held = {"lightning": with_lightning(), "trainer": with_trainer(), "keras": with_keras()}
twice_with_lightning()
twice_with_baselines()
Path("held.json").write_text(json.dumps(held))
