import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.optim.lr_scheduler import ExponentialLR

from skelly import SkellyError
from skelly.optimizers import LARS
from skelly.training import Accuracy, accuracy, pass_epoch


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Linear(4, 3)


@pytest.fixture
def batches(model):
    return [(torch.randn(size, 4), torch.randint(3, (size,))) for size in (10, 10, 3)]


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.5)


def test_evaluation_weighs_by_sample_and_changes_nothing(model, batches):
    inputs, target = (torch.cat(column) for column in zip(*batches, strict=True))
    output = model(inputs)
    metrics = {"object": Accuracy(), "function": accuracy}
    metrics["object"].update(output, output.argmax(1))
    loss, scores = pass_epoch(
        model.eval(), cross_entropy, iter(batches), sgd(model), batch_metrics=metrics
    )
    assert loss == pytest.approx(cross_entropy(output, target).item())
    right = (output.argmax(1) == target).sum().item() / 23
    assert scores == pytest.approx({"object": right, "function": right})
    assert torch.equal(model(inputs), output)
    assert model.weight.grad is None


@pytest.mark.parametrize("max_chunk", [None, 1, 4, 9])
def test_training_equals_a_plain_loop_whatever_the_chunks(model, batches, max_chunk):
    plain, losses = copy.deepcopy(model), []
    optimizer = sgd(plain)
    for inputs, target in batches:
        optimizer.zero_grad()
        loss = cross_entropy(plain(inputs), target)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    sizes, rows = [], []
    model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    pass_epoch(
        model,
        cross_entropy,
        batches,
        sgd(model),
        max_chunk=max_chunk,
        on_step=lambda values, iteration: rows.append((iteration, values["train_loss"])),
        first_iteration=7,
    )
    torch.testing.assert_close(model.state_dict(), plain.state_dict())
    assert rows == [(7 + step, pytest.approx(loss)) for step, loss in enumerate(losses)]
    assert max(sizes) <= (max_chunk or 10)


@pytest.mark.parametrize(("per", "rate"), [("epoch", 0.25), ("batch", 0.0625)])
def test_the_scheduler_steps_in_training_only(model, batches, per, rate):
    optimizer = sgd(model)
    scheduler = ExponentialLR(optimizer, 0.5)
    for training in (True, False):
        model.train(training)
        pass_epoch(model, cross_entropy, batches, optimizer, scheduler, schedule_per=per)
    assert optimizer.param_groups[0]["lr"] == rate


def test_a_writer_gets_validation_at_the_training_step(model, batches):
    class Writer:
        def add_scalar(self, tag, value, step):
            written.append((tag, value, step))

    writer, written, losses = Writer(), [], []
    for training in (True, False, True):
        model.train(training)
        losses.append(pass_epoch(model, cross_entropy, batches, sgd(model), writer=writer)[0])
    tags = ["train/loss", "val/loss", "train/loss"]
    assert written == list(zip(tags, losses, [3, 3, 6], strict=True))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loader": []}, "gave no batches"),
        ({"loader": [torch.ones(2, 4)]}, "prepare_batch="),
        ({"optimizer": None}, r"model\.eval\(\)"),
        ({"max_chunk": 0}, "max_chunk must be"),
        ({"schedule_per": "step"}, "'epoch' or 'batch'"),
        ({"loss_fn": nn.CrossEntropyLoss(reduction="none")}, "the batch's mean"),
        ({"batch_metrics": {"acc": Accuracy}}, r"Give Accuracy\(\)"),
        ({"batch_metrics": {"loss": accuracy}}, "Rename"),
    ],
)
def test_mistakes_are_named(model, batches, change, message):
    options = {"loss_fn": cross_entropy, "loader": batches, "optimizer": sgd(model), **change}
    with pytest.raises(SkellyError, match=message):
        pass_epoch(model, **options)
