"""The mirror of a Ray worker's trial keeps sharded checkpoints whole, and the best once."""

import os
from pathlib import Path

from shards import contents, holding, save_shards

import skelly
from skelly.folder.checkpoints.records import is_linked
from skelly.sweep.backends.ray import mirror


def test_the_best_is_linked_as_it_goes_from_file_to_folder_and_back():
    with skelly.trial("proj") as trial:
        copy = Path("driver/trials", trial.id).absolute()
        sender, receiver = mirror.Sender(trial.dir), mirror.Receiver(copy, Path("staging"))
        for at, ranks in enumerate([2, 0, 3, 2, 0]):
            name = save_shards(1 - at / 10, at, ranks=ranks, keep_last=1).name
            for batch in sender.batches():
                assert not any(file.startswith("best.ckpt") for file, _ in batch.chunks)
                receiver.receive(batch)
            assert contents(copy / "best.ckpt") == holding(1 - at / 10, ranks)
            assert is_linked(copy / "best.ckpt", copy / "checkpoints" / name)
            assert os.listdir(copy / "checkpoints") == [name]
