import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from skelly.training import Accuracy, pass_epoch

pytestmark = pytest.mark.system


def test_dali_feeds_training_and_evaluation(tmp_path):
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.plugin.pytorch import DALIClassificationIterator, LastBatchPolicy
    from PIL import Image

    for index in range(9):
        folder = tmp_path / "images" / str(index % 2)
        folder.mkdir(parents=True, exist_ok=True)
        pixels = np.full((2, 2, 3), 200 * (index % 2) + index, np.uint8)
        Image.fromarray(pixels).save(folder / f"{index}.png")

    @pipeline_def(batch_size=4, num_threads=1, device_id=None)
    def pipeline():
        files, labels = fn.readers.file(
            file_root=str(tmp_path / "images"), name="files", pad_last_batch=True
        )
        images = fn.decoders.image(files, device="cpu")
        return fn.cast(images, dtype=types.FLOAT) / 100 - 1, labels

    loader = DALIClassificationIterator(
        pipeline(), reader_name="files", last_batch_policy=LastBatchPolicy.PARTIAL
    )
    torch.manual_seed(0)
    model, sizes = nn.Sequential(nn.Flatten(), nn.Linear(12, 2)), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    pass_epoch(model, cross_entropy, loader, optimizer, amp="bfloat16")
    pass_epoch(model, cross_entropy, loader, optimizer, epoch_length=6)
    pass_epoch(model, cross_entropy, loader, optimizer)
    model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    _, scores = pass_epoch(model.eval(), cross_entropy, loader, batch_metrics={"acc": Accuracy()})
    assert (sizes, scores) == ([4, 4, 1], {"acc": 1})


def test_tensorboard_reads_back_steps_and_means():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from torch.utils.tensorboard import SummaryWriter

    model, batches = nn.Linear(4, 3), [(torch.randn(5, 4), torch.randint(3, (5,)))] * 4
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1), []
    with SummaryWriter("board") as writer:
        for training in (True, False, True, False):
            options = {"writer": writer, "log_interval": 2}
            model.train(training)
            losses.append(pass_epoch(model, cross_entropy, batches, optimizer, **options)[0])
    events = EventAccumulator("board").Reload()
    assert [event.step for event in events.Scalars("train_batch/loss")] == [0, 2, 4, 6]
    for tag, expected in (("train/loss", losses[::2]), ("val/loss", losses[1::2])):
        assert [event.step for event in events.Scalars(tag)] == [4, 8]
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(expected)


def test_a_torchmetrics_object_is_a_batch_metric():
    import torchmetrics

    metrics = {"ours": Accuracy(), "theirs": torchmetrics.Accuracy("multiclass", num_classes=3)}
    batches = [(torch.randn(size, 3), torch.randint(3, (size,))) for size in (20, 7)]
    _, scores = pass_epoch(nn.Identity().eval(), cross_entropy, batches, batch_metrics=metrics)
    assert scores["theirs"] == pytest.approx(scores["ours"])
