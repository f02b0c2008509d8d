import os
from pathlib import Path

import pytest

from skelly.errors import BadFile
from skelly.importers.tools.lightning.hparams import read_hparams

HPARAMS = """\
act: !!python/name:torch.nn.modules.activation.ReLU ''
args: !!python/object:argparse.Namespace
  depth: 3
  model: &id001 !!python/object:net.Net
    sizes: &id002
    - 8
    - 16
    state:
      *id002: 3
    weights: !!binary |
{weights}
again: *id001
betas: !!python/tuple
- 0.9
- 0.999
data: !!python/object/apply:pathlib.PosixPath
- /
- data
hook: !!python/object/apply:os.mkdir
- built
layers:
- !!python/object:net.Layer
  width: 4
lr: 1.0e-05
nothing: null
sizes: *id002
version: '1.10'
vocabulary:
{words}
"""


def version(number, hparams="lr: 0.1\n", metrics="epoch,loss,step,val\n0,0.5,4,\n0,,4,0.25\n"):
    folder = Path(f"lightning_logs/version_{number}")
    folder.mkdir(parents=True)
    (folder / "hparams.yaml").write_text(hparams)
    (folder / "metrics.csv").write_text(metrics)
    return folder


def test_hparams_keep_their_plain_values_and_build_nothing():
    weights = "\n".join(["      " + "A" * 76] * 40_000)
    folder = version(0, HPARAMS.format(weights=weights, words="\n".join(["- word"] * 50_000)))
    left_out = {}
    assert read_hparams(folder / "hparams.yaml", left_out) == {
        "args": {"depth": 3},
        "betas": [0.9, 0.999],
        "data": "/data",
        "lr": 1e-5,
        "nothing": None,
        "sizes": [8, 16],
        "version": "1.10",
    }
    assert list(left_out.values()) == [6]
    assert not Path("built").exists()


def test_many_long_lists_cost_only_themselves():
    lists = "".join(f"  list{n}:\n" + "  - 12345\n" * 900 for n in range(60))
    folder = version(0, f"config:\n{lists}  lr: 0.1\n  kinds: !!set\n    a: null\n")
    assert read_hparams(folder / "hparams.yaml", {}) == {"config": {"lr": 0.1, "kinds": ["a"]}}


@pytest.mark.parametrize("end", ["note: 'cut", "no", "sizes: [1, 2", "weights: !!binary |\n    AA"])
def test_a_file_that_is_cut_short_inside_an_object_keeps_what_came_before(end):
    folder = version(0, f"lr: 0.1\nmodel: !!python/object:net.Net\n  depth: 3\n  {end}")
    assert read_hparams(folder / "hparams.yaml", {}) == {"lr": 0.1}


def test_damage_that_hides_later_values_is_refused():
    folder = version(0, "model: !!python/object:net.Net\n  a: b: c\nlr: 0.1\n")
    with pytest.raises(BadFile, match=r"hparams\.yaml"):
        read_hparams(folder / "hparams.yaml", {})


def test_aliases_can_neither_loop_nor_multiply():
    levels = "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
    folder = version(0, f"lr: 0.1\nloop: &loop [*loop]\na0: &a0 [1]\n{levels}")
    params = read_hparams(folder / "hparams.yaml", {})
    assert (params["lr"], params["a1"]) == (0.1, [[1]] * 9)
    assert "a29" not in params and "loop" not in params and len(repr(params)) < 100_000


@pytest.mark.parametrize("times", [(5, 5, 5), (9, 2, 4)])
def test_versions_keep_their_order_whatever_their_files_times(imported, times):
    for number, time in zip((2, 9, 10), times, strict=True):
        for path in version(number, f"n: {number}\n").iterdir():
            os.utime(path, (1e9 + time, 1e9 + time))
    project = imported("lightning_logs").project
    assert list(project.trials()["n"]) == [2, 9, 10]
    assert project.metrics("val")[["iteration", "val"]].values.tolist() == [[4, 0.25]] * 3


def test_a_version_is_one_trial_by_whichever_path_it_is_named(imported):
    folder = version(0)
    for source in (folder / "metrics.csv", folder, "lightning_logs"):
        assert list(imported(source).project.trials()["lr"]) == [0.1]


@pytest.mark.parametrize(
    ("damage", "name"),
    [({"hparams": "a: 'cut"}, "hparams.yaml"), ({"metrics": "a,step\n1,2\n3"}, "metrics.csv")],
)
def test_a_damaged_version_is_named_and_the_next_comes_in(imported, damage, name):
    version(0, **damage)
    version(1, hparams="{}\n")
    done = imported("lightning_logs")
    assert done.code == 1 and name in done.err
    assert list(done.project.trials()["name"]) == ["version_1"]
