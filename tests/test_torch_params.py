"""Tensors, models and optimizers as parameters."""

import pytest
import torch
from torch import nn

from skelly.params import flatten_params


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
