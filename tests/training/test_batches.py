import collections

import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, IterableDataset

from skelly import SkellyError
from skelly.training import collate_pil, pass_epoch

X, Y = torch.arange(15.0).reshape(5, 3).sin(), torch.tensor([0, 1, 2, 1, 0])
EXPECTED = pytest.approx(cross_entropy(X, Y).item())


def loss_of(loader, loss_fn=cross_entropy, **options):
    return pass_epoch(nn.Identity().eval(), loss_fn, loader, **options)[0]


def dali(rows):
    return {"data": X[rows], "label": Y[rows, None].int()}


@pytest.mark.parametrize(
    "batch",
    [
        [X, Y],
        {"sound": X, "label": Y},
        {"Image": X, "path": ["a"] * 5, "target": Y},
        [dali(slice(5))],
        [dali(slice(4)), dali(slice(4, 5))],
    ],
)
def test_common_batches_are_understood(batch):
    assert loss_of([batch]) == EXPECTED


def test_nested_batches_are_chunked_and_keep_their_types():
    Views = collections.namedtuple("Views", "left right")

    def loss_fn(output, target):
        return cross_entropy(output.left + output.right, target["class"])

    assert loss_of([(Views(X / 2, X / 2), {"class": Y})], loss_fn, max_chunk=2) == EXPECTED


def test_a_data_loader_needs_no_length_and_empty_batches_do_not_count():
    class Stream(IterableDataset):
        def __iter__(self):
            return zip(X, Y, strict=True)

    assert loss_of(DataLoader(Stream(), batch_size=2)) == EXPECTED
    assert loss_of([(X[:0], Y[:0]), (X, Y)]) == EXPECTED


def test_pil_images_stay_in_a_list_for_prepare_batch():
    images = [Image.new("L", (size, size)) for size in range(1, 6)]
    loader = DataLoader(list(zip(images, Y.tolist(), strict=True)), 5, collate_fn=collate_pil)
    assert list(loader) == [(images, Y.tolist())]
    assert loss_of(loader, prepare_batch=lambda batch: (X, torch.tensor(batch[1]))) == EXPECTED


@pytest.mark.parametrize(
    ("batch", "options", "message"),
    [
        ((X, Y, Y), {}, "a tuple of 3"),
        ({"a": X, "b": X, "label": Y}, {}, "'a', 'b', 'label'.*prepare_batch="),
        ((["text"], [1]), {}, "no tensor"),
        ((X, Y), {"prepare_batch": lambda batch: X}, "must return"),
        ((X.T, Y), {"max_chunk": 2}, r"5 samples holds a tensor of shape \(3, 5\)"),
    ],
)
def test_other_batches_are_refused(batch, options, message):
    with pytest.raises(SkellyError, match=message):
        loss_of([batch], **options)
