import math

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, log_loss, top_k_accuracy_score

from skelly import SkellyError
from skelly.training import Accuracy, AverageMeter, Mean, RunningAverage, TopKAccuracy, accuracy

seeds = st.integers(0, 2**32)


def scored_in_batches(metric, output, target, size):
    for batch in zip(output.split(size), target.split(size), strict=True):
        metric.update(*batch)
    return metric.compute()


@given(seeds, st.integers(1, 30), st.integers(1, 9), st.sampled_from([(), (2, 3)]))
def test_multiclass_accuracy_equals_scikit_learn(seed, count, size, spatial):
    torch.manual_seed(seed)
    output, target = torch.randn(count, 3, *spatial), torch.randint(3, (count, *spatial))
    expected = accuracy_score(target.flatten(), output.argmax(1).flatten())
    assert scored_in_batches(Accuracy(), output, target, size) == pytest.approx(expected)


@given(seeds, st.integers(1, 30), st.integers(1, 9))
def test_binary_and_multilabel_accuracy_equal_scikit_learn(seed, count, size):
    torch.manual_seed(seed)
    logits, target = torch.randn(count, 2), torch.randint(2, (count, 2))
    multilabel = scored_in_batches(Accuracy("multilabel"), logits, target, size)
    assert multilabel == pytest.approx(accuracy_score(target, logits > 0))
    binary = Accuracy("binary", threshold=0.5)
    assert scored_in_batches(binary, logits[:, :1].sigmoid(), target[:, 0], size) == pytest.approx(
        accuracy_score(target[:, 0], logits[:, 0] > 0)
    )


def test_accuracy_gives_a_fraction_or_percentages():
    torch.manual_seed(0)
    output, target = torch.randn(50, 7), torch.randint(7, (50,))
    expected = [top_k_accuracy_score(target, output, k=k, labels=range(7)) for k in (1, 5)]
    assert accuracy(output, target).item() == pytest.approx(expected[0])
    percentages = [value.item() for value in accuracy(output, target, topk=(1, 5))]
    assert percentages == pytest.approx([100 * value for value in expected])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: accuracy(torch.ones(4, 3), torch.ones(4, 1)), r"\(4, 3\) and the target \(4, 1\)"),
        (lambda: accuracy(torch.ones(4, 1), torch.ones(4)), "task='binary'"),
        (lambda: accuracy(torch.ones(4, 3), torch.ones(4), topk=(5,)), "the output has 3"),
        (lambda: Accuracy("binary").update(torch.ones(4, 2), torch.ones(4)), "equal shapes"),
        (lambda: Accuracy("multi-class"), "Did you mean 'multiclass'"),
        (lambda: Accuracy().update((torch.ones(4, 2),), torch.ones(4)), "not a tuple"),
        (lambda: TopKAccuracy(0), "k must be"),
        (lambda: Mean().update(torch.ones(2)), "Give its mean"),
        (lambda: RunningAverage(1), "below 1"),
    ],
)
def test_what_cannot_be_scored_is_refused(call, message):
    with pytest.raises(SkellyError, match=message):
        call()


def test_mean_keeps_counting_past_float32_and_resets():
    mean = Mean()
    mean.update(torch.tensor(1.0, requires_grad=True), n=2**24)
    mean.update(torch.tensor(1.0))
    assert mean.compute() == 1
    mean.reset()
    assert math.isnan(mean.compute())


def test_average_meter_holds_plain_numbers():
    meter = AverageMeter()
    meter.update(torch.tensor(1.0, requires_grad=True), n=3)
    meter.update(5)
    assert (meter.val, meter.avg, meter.sum, meter.count) == (5, 2, 8, 4)
    assert type(meter.avg) is float


@given(
    seeds,
    st.integers(1, 30),
    st.integers(1, 9),
    st.integers(1, 5),
    st.sampled_from([(), (2, 3)]),
    st.sampled_from([torch.float32, torch.float64]),
)
def test_top_k_accuracy_equals_scikit_learn(seed, count, size, k, spatial, dtype):
    torch.manual_seed(seed)
    output = torch.randn(count, 6, *spatial, dtype=dtype)
    target = torch.randint(6, (count, *spatial))
    rows = output.movedim(1, -1).reshape(-1, 6)
    expected = pytest.approx(top_k_accuracy_score(target.flatten(), rows, k=k, labels=range(6)))
    assert scored_in_batches(TopKAccuracy(k), output, target, size) == expected
    if k == 1:
        assert scored_in_batches(Accuracy(), output, target, size) == expected


@given(seeds, st.integers(1, 30), st.integers(1, 9))
def test_thresholded_accuracy_of_pixels_equals_scikit_learn(seed, count, size):
    torch.manual_seed(seed)
    logits, target = torch.randn(count, 2, 3, 2), torch.randint(2, (count, 2, 3, 2))
    rows = [values.movedim(1, -1).reshape(-1, 2) for values in (target, logits > 0)]
    multilabel = scored_in_batches(Accuracy("multilabel"), logits, target, size)
    assert multilabel == pytest.approx(accuracy_score(*rows))
    binary = scored_in_batches(Accuracy("binary"), logits, target, size)
    assert binary == pytest.approx(accuracy_score(target.flatten(), logits.flatten() > 0))


@given(seeds, st.integers(1, 30), st.integers(1, 9))
def test_the_mean_loss_equals_scikit_learn(seed, count, size):
    torch.manual_seed(seed)
    output, target = torch.randn(count, 3, dtype=torch.float64), torch.randint(3, (count,))
    mean = Mean()
    for batch in zip(output.split(size), target.split(size), strict=True):
        mean.update(torch.nn.functional.cross_entropy(*batch), len(batch[1]))
    assert mean.compute() == pytest.approx(log_loss(target, output.softmax(1), labels=range(3)))


@given(st.lists(st.floats(-100, 100), min_size=1), st.floats(0, 0.99), st.integers(1, 9))
def test_the_running_average_equals_pandas(values, alpha, n):
    average = RunningAverage(alpha)
    for value in values:
        average.update(value, n)
    expected = pd.Series(values).ewm(alpha=1 - alpha, adjust=False).mean().iloc[-1]
    assert average.compute() == pytest.approx(expected, abs=1e-9)
