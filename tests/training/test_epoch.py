import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.optim.lr_scheduler import ExponentialLR

from skelly import SkellyError
from skelly.training import Accuracy, Mean, accuracy, build_scaler, pass_epoch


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
        ({"loader": [], "epoch_length": 3}, "gave no batches"),
        ({"amp": "half"}, "amp must be"),
        ({"max_grad_norm": 0}, "erase every gradient"),
        ({"log_interval": 0}, "log_interval must be"),
        ({"writer": "runs"}, "SummaryWriter"),
        ({"batch_metrics": {"acc": Mean()}}, "averages values"),
        ({"batch_metrics": {"acc": lambda output, target: target}}, "acc.*Give its mean"),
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


@pytest.mark.parametrize(
    ("amp", "dtype"),
    [(False, torch.float32), (True, torch.bfloat16), ("float16", torch.float16)],
)
def test_clipped_training_equals_a_plain_loop_in_any_precision(model, batches, amp, dtype):
    plain, seen = copy.deepcopy(model), set()
    optimizer = sgd(plain)
    for inputs, target in batches:
        optimizer.zero_grad()
        cross_entropy(plain(inputs), target).backward()
        nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        optimizer.step()
    model.register_forward_hook(lambda module, inputs, output: seen.add(output.dtype))
    scaler = torch.amp.GradScaler("cpu", init_scale=256, enabled=amp == "float16")
    options = {"amp": amp, "scaler": scaler, "max_grad_norm": 0.5, "max_chunk": 4}
    pass_epoch(model, cross_entropy, batches, sgd(model), **options)
    assert seen == {dtype}
    tolerance = 4 * torch.finfo(dtype).eps
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), atol=tolerance, rtol=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("own_scaler", [True, False])
def test_the_loss_scale_settles_across_epochs(model, batches, own_scaler):
    def steep(output, target):
        return 1000 * cross_entropy(output, target)

    before, optimizer = model.weight.detach().clone(), sgd(model)
    scheduler = ExponentialLR(optimizer, 1)
    options = {"amp": "float16", "scaler": build_scaler("float16", "cpu") if own_scaler else None}
    moved = []
    for _ in range(12):
        pass_epoch(model, steep, batches[:1], optimizer, scheduler, **options)
        moved.append(not torch.equal(model.weight, before))
    assert (moved[0], moved[-1]) == (False, True)
    assert model.weight.isfinite().all()
    if own_scaler:
        assert options["scaler"].state_dict()["scale"] < 2**16


@pytest.mark.parametrize(
    ("training", "length", "expected"),
    [(True, 2, [10, 10]), (True, 5, [10, 10, 3, 10, 10]), (False, 5, [10, 10, 3])],
)
def test_epoch_length_repeats_only_in_training(model, batches, training, length, expected):
    sizes = []
    model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    pass_epoch(model.train(training), cross_entropy, batches, sgd(model), epoch_length=length)
    assert sizes == expected


def test_epoch_length_takes_no_batch_too_many(model, batches):
    stream = iter(batches)
    pass_epoch(model, cross_entropy, stream, sgd(model), epoch_length=2)
    assert next(stream) is batches[2]


def test_the_log_interval_runs_on_across_epochs(model, batches):
    logged = []
    options = {"on_step": lambda values, iteration: logged.append(iteration), "log_interval": 4}
    for first in (0, 3, 6):
        pass_epoch(model, cross_entropy, batches, sgd(model), first_iteration=first, **options)
    assert logged == [0, 4, 8]


@pytest.mark.parametrize(("show_running", "shown"), [(True, "0.5000"), (False, "0.0000")])
def test_progress_shows_the_mean_or_the_batch(monkeypatch, capsys, show_running, shown):
    monkeypatch.setattr("skelly.training.progress._LOG_EVERY_S", 0)
    batches = [(torch.ones(1), torch.zeros(1)), (torch.ones(1), torch.ones(1))]
    pass_epoch(nn.Identity().eval(), nn.L1Loss(), batches, show_running=show_running)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split("loss: ")[1] for line in lines] == ["1.0000", shown, "0.5000"]
