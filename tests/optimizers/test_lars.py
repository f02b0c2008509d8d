import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from skelly import SkellyError
from skelly.optimizers import LARS, add_optimizer, build_optimizer, polynomial_schedule


def weight(*values, grad):
    parameter = torch.nn.Parameter(torch.tensor(values))
    parameter.grad = torch.tensor(grad)
    return parameter


@given(
    seed=st.integers(0, 2**32),
    lr=st.floats(0.01, 40),
    momentum=st.floats(0, 0.99),
    decay=st.floats(0, 0.1),
    eta=st.floats(1e-4, 0.01),
)
def test_lars_with_its_schedule_is_the_papers_algorithm(seed, lr, momentum, decay, eta):
    rng, steps = np.random.default_rng(seed), 4
    expected = [rng.normal(size=shape) for shape in [(3, 2), (5,), ()]]
    velocities = [0, 0, 0]
    weights = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in expected]
    optimizer = LARS(weights, lr, momentum=momentum, weight_decay=decay, eta=eta)
    scheduler = polynomial_schedule(optimizer, steps)
    for step in range(steps):
        for index, w in enumerate(expected):
            g = rng.normal(size=np.shape(w))
            weights[index].grad = torch.tensor(g)
            local = eta * np.linalg.norm(w) / (np.linalg.norm(g) + decay * np.linalg.norm(w))
            rate = lr * (1 - step / steps) ** 2
            velocities[index] = momentum * velocities[index] + rate * local * (g + decay * w)
            expected[index] = w - velocities[index]
        optimizer.step()
        scheduler.step()
    for got, wanted in zip(weights, expected, strict=True):
        np.testing.assert_allclose(got.detach(), wanted, rtol=1e-9, atol=1e-12)


def test_zero_norms_neither_freeze_nor_poison_a_tensor():
    weights = [weight(0.0, grad=[2.0]), weight(0.0, grad=[0.0]), weight(3.0, grad=[0.0])]
    unused = torch.nn.Parameter(torch.ones(1))
    LARS([*weights, unused], lr=0.5, weight_decay=0).step()
    assert [w.item() for w in [*weights, unused]] == [-1, 0, 3, 1]
    assert weights[0].grad.item() == 2


@pytest.mark.parametrize(("epoch", "expected"), [(None, 4), (0, 4), (2, 7), (4, 8), (9, 8)])
def test_max_epoch_decays_to_zero_and_stays_there(epoch, expected):
    w = weight(8.0, grad=[1.0])
    LARS([w], lr=1, weight_decay=0, eta=0.5, max_epoch=4).step(epoch)
    assert w.item() == expected


def test_a_closure_and_a_gradient_scaler_take_the_same_step():
    first, second = weight(3.0, 4.0, grad=[0.0, 0.0]), weight(3.0, 4.0, grad=[0.0, 0.0])

    def closure():
        loss = first.square().sum()
        loss.backward()
        return loss

    assert LARS([first], lr=100).step(closure).item() == 25
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(second.square().sum()).backward()
    scaler.step(LARS([second], lr=100))
    assert first.tolist() == second.tolist() == pytest.approx([2.7, 3.6])


def test_saved_state_carries_the_momentum():
    first = weight(3.0, 4.0, grad=[1.0, -1.0])
    optimizer = LARS([first], lr=100)
    optimizer.step()
    second = weight(*first.tolist(), grad=[1.0, -1.0])
    resumed = LARS([second], lr=1)
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    optimizer.step()
    resumed.step()
    assert torch.equal(first, second)


def test_the_rate_rises_to_its_peak_and_falls_to_zero():
    optimizer = build_optimizer("sgd", [weight(1.0, grad=[1.0])], lr=16)
    scheduler, rates = polynomial_schedule(optimizer, 6, warmup_steps=2), []
    for _ in range(8):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    assert rates == [8, 16, 16, 9, 4, 1, 0, 0]


def test_optimizers_are_found_in_any_case_and_can_be_added():
    add_optimizer("MyProp", torch.optim.RMSprop)
    kinds = {"Lars": LARS, "sgd": torch.optim.SGD, "myprop": torch.optim.RMSprop}
    for name, kind in kinds.items():
        assert type(build_optimizer(name, [weight(1.0, grad=[1.0])], lr=1)) is kind


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: build_optimizer("larz", w, lr=1), "Did you mean 'LARS'"),
        (lambda w: build_optimizer("sgd", w, lr=1, eta=1), "'eta'.*options are lr, momentum"),
        (lambda w: build_optimizer("sgd", w, lr=-1), "learning rate: -1"),
        (lambda w: LARS(w, lr=float("nan")), "lr must be a finite number"),
        (lambda w: LARS(w, lr=1).step(3), "max_epoch"),
        (lambda w: polynomial_schedule(LARS(w, lr=1), 5, warmup_steps=5), "less than total_steps"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(SkellyError, match=message):
        call([weight(1.0, grad=[1.0])])
