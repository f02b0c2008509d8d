"""Tensors, models and optimizers as parameters."""

import pytest
import torch
from torch import nn

from skelly.base.params import flatten_params, hides_settings


class Plain:
    def __init__(self, net):
        self.net = net


class Net(nn.Module):
    def __init__(self, temperature):
        super().__init__()
        self.layer, self._temperature = nn.Linear(40, 40), temperature
        self.register_buffer("projection", torch.randn(40, 40))


def changed(tensor, value):
    tensor[len(tensor) // 2] = value
    return tensor


MAKERS = {
    "tensor": lambda v: changed(torch.zeros(2000, dtype=torch.bfloat16), v).requires_grad_(),
    "sparse tensor": lambda v: changed(torch.zeros(9, 9), v).to_sparse(),
    "model": Net,
    "model in a config": lambda v: Plain(Net(v)),
    "loss": lambda v: nn.CrossEntropyLoss(weight=torch.tensor([1.0, v])),
    "optimizer": lambda v: torch.optim.SGD(Net(0).parameters(), lr=v),
    "loader": lambda v: torch.utils.data.DataLoader(range(9), batch_size=v),
    "recurrent and lazy": lambda v: nn.Sequential(nn.LSTM(4, 4), nn.LazyLinear(v)),
    "frozen": lambda v: nn.Linear(2, 2).requires_grad_(v == 1),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_settings_count_and_random_weights_do_not(make, capsys):
    made = [make(value) for value in (1, 1, 2)]  # All alive, so at different addresses.
    one, again, two = (flatten_params({"x": each}) for each in made)
    assert one == again
    assert one != two
    assert capsys.readouterr().err == ""


def test_small_things_are_recorded_as_they_read():
    given = {
        "class": torch.optim.SGD,
        "device": torch.device("cpu"),
        "weights": torch.tensor([1, 2]),
    }
    assert flatten_params(given | {"empty": torch.zeros(2, device="meta")}) == {
        "class": "torch.optim.sgd.SGD",
        "device": "cpu",
        "weights": [1, 2],
        "empty": "<Tensor of shape (2,)>",
    }


def test_a_random_split_is_one_setting_and_a_fold_is_its_own():
    data = torch.utils.data.TensorDataset(torch.arange(50))
    splits = [torch.utils.data.random_split(data, [n, 50 - n])[0] for n in (40, 40, 30)]
    folds = [torch.utils.data.Subset(data, list(range(n, n + 9))) for n in (0, 9)]
    one, again, *others = (flatten_params({"x": each})["x"] for each in splits + folds)
    assert one == again
    assert len({one, *others}) == 4
    assert (hides_settings("x", one), hides_settings("x", others[-1])) == (True, False)


def test_a_loader_is_the_same_once_its_workers_run():
    loader = torch.utils.data.DataLoader(range(4), num_workers=1, persistent_workers=True)
    before = flatten_params({"x": loader})
    assert len(list(loader)) == 4
    assert flatten_params({"x": loader}) == before
    assert not hides_settings("x", before)
