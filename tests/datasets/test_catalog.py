import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import TensorDataset
from torchvision.transforms import functional

from skelly import SkellyError
from skelly.datasets import add_dataset, build_dataset, num_classes, sources
from skelly.datasets.transforms import Augmentation


def whole(loader):
    return [torch.cat(column) for column in zip(*loader, strict=True)]


def same(first, second):
    return all(map(torch.equal, first, second))


@pytest.fixture(params=["tensors", "torch data set"])
def numbered(request):
    """A data set of 41 images, each labelled with its own number."""
    torch.manual_seed(0)
    part = torch.randint(256, (41, 3, 6, 6), dtype=torch.uint8), torch.arange(41)
    if request.param != "tensors":
        part = TensorDataset(*part)
    add_dataset("Numbered", lambda _: (part, part), num_classes=41, crop_padding=2, flip=True)
    return "numbered"


def test_digits_come_normalised_in_three_channels():
    train, val, test = build_dataset("Digits", val_fraction=0.2)
    assert [loader.num_samples for loader in (train, val, test)] == [1150, 288, 359]
    inputs, target = whole(test)
    assert inputs.shape == (359, 3, 8, 8)
    assert (inputs.mean().item(), inputs.std().item()) == pytest.approx((0, 1), abs=0.02)
    assert target.unique().tolist() == list(range(num_classes("digits")))


def test_no_test_digit_is_among_the_training_digits():
    (train, _), (test, _) = sources.digits(None)
    assert len(torch.cat([train, test]).unique(dim=0)) == 1797


def test_splits_are_disjoint_and_the_same_for_every_seed(numbered):
    first, second = (
        [whole(loader) for loader in build_dataset(numbered, val_fraction=0.25, seed=seed)]
        for seed in (1, 2)
    )
    assert len(first[1][1]) == 10
    assert sorted(first[0][1].tolist() + first[1][1].tolist()) == list(range(41))
    assert not same(first[0], second[0])
    assert same(first[1], second[1])
    assert same(first[2], second[2])


def test_an_epoch_follows_from_the_seed_and_its_number_alone(numbered):
    torch.manual_seed(5)
    before = torch.get_rng_state()
    unbroken, _ = build_dataset(numbered, batch_size=8)
    epochs = [whole(unbroken) for _ in range(3)]
    assert torch.equal(torch.get_rng_state(), before)
    assert not same(epochs[1], epochs[2])

    torch.manual_seed(6)
    resumed, _ = build_dataset(numbered, batch_size=8, seed=5, num_workers=1)
    resumed.set_epoch(2)
    assert same(whole(resumed), epochs[2])


def test_a_lone_last_sample_joins_the_training_batch_before_it(numbered):
    train, test = build_dataset(numbered, batch_size=20, eval_batch_size=40)
    assert [len(target) for _, target in train] == [20, 21]
    assert [len(target) for _, target in test] == [40, 1]
    assert len(train) == len(test) == 2


@given(st.integers(0, 2**32), st.integers(0, 4), st.booleans())
def test_augmenting_a_batch_equals_torchvision_on_each_image(seed, padding, flip):
    generator = torch.manual_seed(seed)
    images = torch.randint(256, (5, 3, 4, 6), dtype=torch.uint8)
    augmentation = Augmentation(padding, flip)
    draws = augmentation.draw(5, generator)
    for image, got, draw in zip(images, augmentation.apply(images, draws), draws, strict=True):
        top, left, mirrored = draw.tolist()
        crop = functional.crop(functional.pad(image, padding), top, left, 4, 6)
        assert torch.equal(got, functional.hflip(crop) if mirrored else crop)


def test_every_shift_and_both_mirrorings_are_drawn():
    draws = Augmentation(1, flip=True).draw(1000, torch.manual_seed(0))
    assert len(draws.unique(dim=0)) == 3 * 3 * 2


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cifra10", {}, "Did you mean 'cifar10'"),
        ("digits", {"batch_size": 0}, "batch_size must be"),
        ("digits", {"val_fraction": float("nan")}, "val_fraction must be"),
        ("digits", {"val_fraction": 1e-6}, "some of the 1438 samples"),
    ],
)
def test_bad_options_are_named(name, options, message):
    with pytest.raises(SkellyError, match=message):
        build_dataset(name, **options)


@pytest.mark.parametrize(
    ("shape", "dtype", "label", "message"),
    [
        ((1, 3, 8, 8), torch.float32, 0, "uint8 images"),
        ((1, 8, 8, 3), torch.uint8, 0, "has 8 channels"),
        ((1, 3, 8, 8), torch.uint8, 2, "must be 0 to 1"),
    ],
)
def test_malformed_images_are_named(shape, dtype, label, message):
    part = torch.zeros(shape, dtype=dtype), torch.tensor([label])
    add_dataset("malformed", lambda _: (part, part), num_classes=2)
    with pytest.raises(SkellyError, match=message):
        build_dataset("malformed")
