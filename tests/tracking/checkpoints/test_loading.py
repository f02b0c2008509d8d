import os
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from torch import distributed

import skelly


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A sharded checkpoint of one rank."""
    try:
        from torch.distributed.tensor import Shard, distribute_tensor
    except ImportError:  # Until torch 2.5.
        from torch.distributed._tensor import Shard, distribute_tensor
    from torch.distributed.device_mesh import init_device_mesh

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", (tmp_path / "store").as_uri(), rank=0, world_size=1)
    try:
        weights = distribute_tensor(torch.arange(4.0), init_device_mesh("cpu", (1,)), [Shard(0)])
        with skelly.trial("proj"):
            return skelly.save_checkpoint({"w": weights, "more": {0: (1, "a")}}, iteration=0)
    finally:
        distributed.destroy_process_group()


def refusal(path):
    with pytest.raises(skelly.SkellyError) as raised:
        skelly.load_checkpoint(path)
    return raised.value.kind


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_a_file_gives_what_was_saved_and_nothing_of_skellys():
    model = torch.nn.Linear(2, 1)
    with skelly.trial("proj"):
        path = skelly.save_checkpoint({"model": model, "epoch": 3}, iteration=0)
    loaded = skelly.load_checkpoint(str(path))
    assert (list(loaded), loaded["epoch"]) == (["model", "epoch"], 3)
    assert torch.equal(loaded["model"]["weight"], model.weight)


def test_what_is_no_checkpoint_is_refused():
    Path("text").write_text("hello")
    Path("empty").mkdir()
    torch.save(torch.ones(1), "tensor")
    torch.save({"w": Payload()}, "code")
    assert [refusal(None), refusal("nowhere")] == ["invalid", "no_checkpoint"]
    assert {refusal(name) for name in ("text", "empty", "tensor", "code")} == {"bad_file"}
    assert not Path("ran").exists()


@pytest.mark.system
def test_a_folder_gives_the_same_and_a_damaged_one_nothing(folder):
    loaded = skelly.load_checkpoint(folder)
    assert (type(loaded["w"]), loaded["w"].tolist()) == (torch.Tensor, [0, 1, 2, 3])
    assert (list(loaded), loaded["more"]) == (["w", "more"], {0: (1, "a")})
    described = pickle.loads((folder / ".metadata").read_bytes())
    described.state_dict_metadata["w"].chunks.clear()
    damages = [
        (".metadata", pickle.dumps(Payload())),
        (".metadata", pickle.dumps(described)),
        ("__0_0.distcp", pickle.dumps(Payload())),
        ("__0_0.distcp", b""),
        ("values.pt", pickle.dumps(Payload(), protocol=2)),
    ]
    for number, (name, content) in enumerate(damages):
        copy = shutil.copytree(folder, Path(f"copy-{number}"))
        (copy / name).write_bytes(content)
        assert refusal(copy) == "damaged", name
    assert not Path("ran").exists()
