"""A tiny BERT whose evaluation labels contradict some that it trains on, so that it overfits."""

import torch
import transformers

from skelly.interop.huggingface import SkellyCallback  # noqa: F401

TRAIN = [{"input_ids": [1, 2], "labels": 0}] * 4
EVAL = [{"input_ids": [1, 2], "labels": label} for label in (0, 0, 0, 1)]


def model(trial=None):
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=4, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    return transformers.BertForSequenceClassification(config)


def trainer(*callbacks, eval_dataset=EVAL, **options):
    defaults = {"output_dir": "out", "num_train_epochs": 6, "learning_rate": 0.05}
    defaults |= {"eval_strategy": "epoch", "save_strategy": "epoch", "logging_steps": 1}
    defaults |= {"use_cpu": True, "report_to": [], "disable_tqdm": True}
    return transformers.Trainer(
        model_init=model,
        args=transformers.TrainingArguments(**defaults | options),
        train_dataset=TRAIN,
        eval_dataset=eval_dataset,
        callbacks=list(callbacks),
    )


def loss_of(checkpoint, rows=EVAL):
    loaded = transformers.BertForSequenceClassification.from_pretrained(checkpoint)
    return loaded(**transformers.default_data_collator(rows)).loss.item()


class Crash(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step == 5:
            raise ValueError("boom")
