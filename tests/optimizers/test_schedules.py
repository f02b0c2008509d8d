import pytest
import torch

from skelly.optimizers import LARS, cosine_schedule


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_finished_run_resumes_on_the_longer_curve(order):
    optimizers = [LARS([torch.ones(1)], lr=1.0) for _ in range(2)]
    old, new = ((o, cosine_schedule(o, n)) for o, n in zip(optimizers, (1, 3), strict=True))
    for part in old:
        part.step()
    for index in order:
        new[index].load_state_dict(old[index].state_dict())
    assert new[0].param_groups[0]["lr"] == pytest.approx(0.75)


def test_an_excluded_bias_takes_a_plain_step():
    bias = torch.ones(1)
    bias.grad = torch.tensor([2.0])
    LARS([bias], lr=0.25, weight_decay=0.1, exclude_bias_and_norm=True).step()
    assert bias.item() == 0.5
