import inspect
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import skelly
from skelly.interop.tensorboard import SummaryWriter


def rows():
    frame = skelly.Project("proj").metrics().drop(columns=["trial_id", "logged_at"])
    return [row.dropna().to_dict() for _, row in frame.iterrows()]


def names():
    return skelly.Project("proj").trials()["name"].tolist()


def test_it_takes_every_call_that_torchs_writer_takes():
    from torch.utils.tensorboard import SummaryWriter as Original

    methods = dict(inspect.getmembers(Original, inspect.isfunction))
    public = ["__init__", *(name for name in methods if not name.startswith("_"))]
    assert {"add_scalar", "add_histogram", "close"} <= set(public)
    for name in public:
        ours = inspect.signature(getattr(SummaryWriter, name)).parameters
        theirs = inspect.signature(methods[name]).parameters
        assert "kwargs" in ours or list(ours)[: len(theirs)] == list(theirs), name


def test_scalars_and_hparams(trials):
    with SummaryWriter("runs/first") as writer:
        for step, loss in enumerate([0.5, 0.25, 0.75]):
            writer.add_scalar("loss", np.float32(loss), step)
            writer.add_scalars("acc", {"a": step, "b": -step}, global_step=np.int64(step))
        assert len(rows()) == 6
        writer.add_hparams({"lr": 0.1}, {"final": 7})
    assert skelly.Project("proj").best("loss").row == {"loss": 0.25, "acc/a": 1, "acc/b": -1}
    assert rows()[-1] == {"iteration": 2, "final": 7}
    assert [(t.status, t.params) for t in trials()] == [("completed", {"lr": 0.1})]
    assert names() == [writer.log_dir] == ["runs/first"] and Path("runs/first").is_dir()


def test_each_set_of_hparams_is_a_trial(trials):
    with SummaryWriter() as writer:
        for rate in (1, 2, 3):
            writer.add_hparams({"lr": rate}, {"acc": rate / 4})
    frame = skelly.Project("proj").trials()
    assert frame[["lr", "acc.last"]].values.tolist() == [[1, 0.25], [2, 0.5], [3, 0.75]]
    assert set(frame["status"]) == {"completed"} and writer.get_logdir() == str(trials()[0].dir)


def test_a_train_and_a_val_writer_share_a_trial_and_others_do_not(trials):
    train, val = SummaryWriter("runs/a/train"), SummaryWriter(logdir="runs/a/val")
    other = SummaryWriter("runs/b")
    train.add_scalar("loss", 1, 0)
    train.close()
    assert trials()[0].status == "running"
    val.add_scalar("loss", 2, 0)
    val.close()
    other.close()
    assert skelly.Project("proj").best("val/loss").row == {"train/loss": 1, "val/loss": 2}
    assert names() == ["runs/a", "runs/b"] and {t.status for t in trials()} == {"completed"}


def test_writing_after_close_goes_on_with_the_trial(trials):
    writer = SummaryWriter()
    for _ in range(3):
        writer.add_scalar("loss", 1)
        writer.close()
    assert [row["iteration"] for row in rows()] == [0, 1, 2]
    assert [trial.status for trial in trials()] == ["completed"]


def test_it_joins_an_open_trial_and_leaves_it_open(trials):
    with skelly.trial(params={"lr": 1}):
        with SummaryWriter("runs/a") as writer:
            writer.add_scalar("loss", 1, 5)
            writer.add_hparams({"lr": 2, "depth": 3}, {})
        skelly.metric(after=1)
    assert rows() == [{"iteration": 5, "loss": 1}, {"iteration": 6, "after": 1}]
    assert [trial.params for trial in trials()] == [{"lr": 1, "depth": 3}]


@pytest.mark.parametrize(
    ("ending", "status"),
    [("", "completed"), ("1 / 0", "failed"), ("raise KeyboardInterrupt", "interrupted")],
)
def test_a_script_that_never_closes(python, script, trials, ending, status):
    source = f"""
        import sys
        from skelly.interop.tensorboard import SummaryWriter
        SummaryWriter().add_scalar("loss", 1, 0)
        writer = SummaryWriter()
        print({{"torch", "numpy", "tensorboard"}} & set(sys.modules))
        {ending}
    """
    assert python(script(source)).stdout == "set()\n"
    assert [trial.status for trial in trials()] == ["completed", status]


def test_close_in_a_finally_sees_the_error(trials):
    writer = SummaryWriter()
    with pytest.raises(KeyError):
        try:
            raise KeyError("boom")
        finally:
            writer.close()
    assert trials()[0].status == "failed" and "boom" in trials()[0].error


@pytest.mark.parametrize("axes", ["CHW", "HWC", "HW", "NCHW", "NHWC"])
@pytest.mark.parametrize("is_float", [False, True])
def test_images_are_the_pixels_that_torch_would_write(axes, is_float):
    import torch
    from torch.utils.tensorboard._utils import convert_to_HWC

    shape = [{"N": 10, "C": 3, "H": 4, "W": 5}[axis] for axis in axes]
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    given = torch.tensor((pixels + 0.5) / 255, requires_grad=True) if is_float else pixels
    with SummaryWriter() as writer:
        (writer.add_images if "N" in axes else writer.add_image)("a/b", given, 3, dataformats=axes)
    with Image.open(f"{writer.log_dir}/artifacts/a/b/000003.png") as image:
        assert np.array_equal(image.convert("RGB"), convert_to_HWC(pixels, axes))


def test_figures_and_text_stay_inside_the_trial():
    from matplotlib.figure import Figure

    with SummaryWriter() as writer:
        writer.add_figure("plot", [Figure((1, 1)), Figure((1, 1))], 2)
        writer.add_text("../../a:b", "héllo", 1)
    folder = Path(writer.log_dir, "artifacts")
    kept = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*"))
    assert kept == ["__/__/a_b/000001.md", "plot/000002-0.png", "plot/000002-1.png"]
    assert (folder / kept[0]).read_text(encoding="utf-8") == "héllo"


def test_what_cannot_be_recorded_warns_once_and_stops_nothing(capsys):
    with SummaryWriter() as writer:
        for step in (0, 1.5):
            writer.add_embedding(np.ones((3, 2)), global_step=step)
            writer.add_scalar("vector", np.ones(3), step)
            writer.add_image("image", np.ones((2, 9, 9)), step)
            writer.add_scalar("iteration", 4, step)
    assert rows() == [{"iteration": 0, "iteration_": 4}, {"iteration": 1, "iteration_": 4}]
    warnings = capsys.readouterr().err
    assert [warnings.count(text) for text in ("add_embedding", "'vector'", "2 channels")] == [1] * 3


@pytest.mark.parametrize(
    ("module", "package"),
    [("lightning", "lightning"), ("huggingface", "transformers"), ("ignite", "pytorch-ignite")],
)
def test_a_missing_framework_says_what_to_install(python, module, package):
    hidden = "dict.fromkeys(['lightning', 'pytorch_lightning', 'transformers', 'ignite'])"
    done = python("-c", f"import sys; sys.modules |= {hidden}; import skelly.interop.{module}")
    assert f"pip install {package}`" in done.stderr.splitlines()[-1]


def test_purge_step_says_that_it_drops_nothing(capsys):
    SummaryWriter("runs/fresh", purge_step=0).close()
    assert capsys.readouterr().err == ""
    SummaryWriter("runs/restarted", purge_step=6).close()
    assert "purge_step=6 has no effect" in capsys.readouterr().err
