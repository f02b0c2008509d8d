"""W&B's media, tables and charts, as they are read back."""

import io
import json
import pickle
import wave
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pytest

import skelly
import skelly.interop.wandb as wandb

PIXELS = np.arange(60, dtype=np.uint8).reshape(4, 5, 3) * 4


def logged(*rows):
    with wandb.init():
        for row in rows:
            wandb.log(row)
    return skelly.Project("proj")


def pictures(project, name):
    return [np.asarray(PIL.Image.open(io.BytesIO(each))) for each in contents(project, name)]


def contents(project, name):
    return [Path(path).read_bytes() for path in project.media(name)["path"]]


def cells(project, name):
    return project.table(name).drop(columns=["trial_id", "iteration"])


def test_images_of_every_kind_have_their_pixels_and_captions():
    PIL.Image.fromarray(PIXELS).save("a.png")
    given = [PIXELS, PIXELS / 255, PIL.Image.fromarray(PIXELS), "a.png", wandb.Image(PIXELS)]
    images = [wandb.Image(each, caption=at) for at, each in enumerate(given)]
    Path("a.png").unlink()
    project = logged({"x": pickle.loads(pickle.dumps(images))})
    assert np.array_equal(pictures(project, "x"), [PIXELS] * 5)
    assert list(project.media("x")["caption"]) == list("01234")
    assert np.array_equal(images[0].image, PIXELS)


def test_a_batch_of_tensors_is_a_grid():
    import torch

    batch = torch.from_numpy(PIXELS).permute(2, 0, 1).expand(2, -1, -1, -1) / 255
    (grid,) = pictures(logged({"x": wandb.Image(batch)}), "x")
    assert np.array_equal(grid, np.hstack([PIXELS, PIXELS]))


def test_a_bare_figure_is_an_image():
    from matplotlib.figure import Figure

    (drawn,) = pictures(logged({"x": Figure(figsize=(1, 2), dpi=10)}), "x")
    assert drawn.shape[:2] == (20, 10)


def test_overlays_warn_once_and_the_image_is_kept(capsys):
    project = logged(*({"x": wandb.Image(PIXELS, masks={}, boxes={})} for _ in range(2)))
    assert len(pictures(project, "x")) == 2
    assert capsys.readouterr().err.count("warning") == 1


def test_a_videos_channels_come_first_even_if_its_width_could_be_them():
    frames = np.stack([PIXELS[:, :4], PIXELS[::-1, :4]]).transpose(0, 3, 1, 2)
    (film,) = contents(logged({"x": wandb.Video(frames, format="gif")}), "x")
    picture = PIL.Image.open(io.BytesIO(film))
    assert np.array_equal(picture.convert("RGB"), PIXELS[:, :4])
    assert (picture.n_frames, picture.info["duration"]) == (2, 250)
    assert contents(logged({"y": wandb.Video(io.BytesIO(film))}), "y") == [film]


def test_audio_keeps_its_rate_and_a_files_own_rate_wins():
    (sound,) = contents(logged({"x": wandb.Audio(np.zeros(80), 8000)}), "x")
    with wave.open(io.BytesIO(sound)) as file:
        assert (file.getframerate(), file.getnframes()) == (8000, 80)
    Path("a.wav").write_bytes(sound)
    assert contents(logged({"y": wandb.Audio("a.wav", sample_rate=44100)}), "y") == [sound]


def test_histograms_have_numpys_bins():
    values = np.arange(33.0) ** 2
    given = {"bare": values, "counted": wandb.Histogram(np_histogram=np.histogram(values, 5))}
    project = logged(given | {"plain": wandb.Histogram(values)})
    for name, bins in {"bare": 32, "counted": 5, "plain": 64}.items():
        assert list(project.table(name)["count"]) == list(np.histogram(values, bins)[0])


def test_lists_short_arrays_and_markup_are_text():
    Path("a.html").write_text("<i>é</i>", encoding="utf-8")
    values = {"list": [1, np.float32(0.5), "é"], "array": np.arange(32), "bytes": b"x"}
    values |= {"text": wandb.Html("<b>"), "path": wandb.Html("a.html")}
    project = logged(values | {"pages": [wandb.Html(io.StringIO("<p>"))]})
    row = project.metrics().iloc[0]
    assert [json.loads(row[name]) for name in ("list", "array")] == [[1, 0.5, "é"], [*range(32)]]
    assert list(row[["bytes", "text", "path"]]) == ["x", "<b>", "<i>é</i>"]
    assert list(project.table("pages")["html"]) == ["<p>"]


def test_a_huge_page_does_not_cost_its_row_the_numbers():
    project = logged({"loss": 1.0, "page": wandb.Html("x" * 17 * 2**20)})
    assert list(project.metrics()["loss"]) == [1.0]
    assert list(project.media("page")["kind"]) == ["table"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: wandb.Image(np.zeros((2, 5, 7))),
        lambda: wandb.Image("missing.png"),
        lambda: wandb.Audio(np.zeros(8)),
        lambda: wandb.Video(np.zeros(3)),
        lambda: wandb.Histogram(np_histogram=([1],)),
        lambda: wandb.Object3D.from_point_cloud(points=[]),
        lambda: wandb.Molecule("a.pdb"),
        lambda: [wandb.Image(PIXELS), 1],
        lambda: wandb.plot.confusion_matrix(y_true=[0, 1], preds=[0]),
        lambda: wandb.plot.roc_curve([0, 1], [0.5, 0.5]),
        lambda: np.array(["a"] * 40),
        object,
    ],
)
def test_what_cannot_be_stored_warns_once_and_the_numbers_stay(make, capsys):
    project = logged(*({"loss": loss, "x": make()} for loss in (2.0, 1.0)))
    assert list(project.metrics()["loss"]) == [2.0, 1.0]
    assert project.media().empty and "x" not in project.metrics()
    assert capsys.readouterr().err.count("warning") == 1


def test_a_table_is_kept_as_it_was_each_time_that_it_is_logged():
    table = wandb.Table(columns=["n", "picture"])
    with wandb.init():
        for n in range(2):
            table.add_data(n, wandb.Image(PIXELS))
            wandb.log({"t": table})
        table.add_data(9, None)
    found = skelly.Project("proj").table("t")
    assert found[["iteration", "n"]].to_numpy().tolist() == [[0, 0], [1, 0], [1, 1]]
    assert np.array_equal(
        PIL.Image.open(io.BytesIO(Path(found["picture"][2]).read_bytes())), PIXELS
    )


def test_tables_of_every_source_are_alike():
    frame = pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5]}, index=["x", "y"])
    rows, by_column = [[1, 0.5], [2, 1.5]], wandb.Table(columns=[])
    by_column.add_column("a", np.array([1, 2]))
    by_column.add_computed_columns(lambda at, row: {"b": row["a"] - 0.5})
    tables = {"bare": frame, "frame": wandb.Table(dataframe=frame), "built": by_column}
    tables |= {"data": wandb.Table(["a", "b"], rows), "rows": wandb.Table(["a", "b"], rows=rows)}
    project = logged(tables)
    for name in tables:
        assert cells(project, name).to_dict("list") == frame.to_dict("list")
    assert list(by_column.iterrows()) == list(enumerate(rows))
    assert by_column.get_column("b", convert_to="numpy").sum() == 2


def test_an_odd_cell_or_name_costs_a_table_nothing():
    table = wandb.Table([1, "a", "a"], [[b"x", 1j, wandb.Html("<b>")]])
    assert cells(logged({"t": table}), "t").to_dict("list") == {
        "1": ["x"],
        "a": ["1j"],
        "a.1": ["<b>"],
    }


def test_a_row_or_column_of_the_wrong_length_is_refused_and_changes_nothing():
    table = wandb.Table(data=[[1, 2, 3]])
    for call in (lambda: table.add_data(1), lambda: table.add_column("x", [1, 2])):
        with pytest.raises(ValueError):
            call()
    assert (table.columns, table.data) == (["Input", "Output", "Expected"], [[1, 2, 3]])


def test_a_chart_keeps_its_data_as_a_table():
    table, plot = wandb.Table(["x", "y"], [[1, 2]]), wandb.plot
    probs = np.array([[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]])
    charts = {
        "bar": (plot.bar(table, "x", "y", title="t"), [[1, 2]]),
        "own": (wandb.plot_table("a/b", table, {"x": "x"}), [[1, 2]]),
        "lines": (
            plot.line_series(range(2), np.array([[3, 4], [5, 6]]), keys=["p", "q"]),
            [[0, "p", 3], [1, "p", 4], [0, "q", 5], [1, "q", 6]],
        ),
        "mixed": (
            plot.confusion_matrix(probs, [0, 1, 1], class_names=["a", "b"]),
            [["a", "a", 1], ["a", "b", 0], ["b", "a", 1], ["b", "b", 1]],
        ),
    }
    project = logged({name: chart for name, (chart, _) in charts.items()})
    for name, (_, rows) in charts.items():
        assert cells(project, f"{name}_table").to_numpy().tolist() == rows


@pytest.mark.system
@pytest.mark.parametrize("seed", range(5))
def test_curves_agree_with_scikit_learn(seed):
    from sklearn import metrics

    random = np.random.default_rng(seed)
    truth, scores = random.integers(3, size=40), random.random((40, 3)).round(1)
    roc = wandb.plot.roc_curve(truth, scores, labels="abc").table.get_dataframe()
    pr = wandb.plot.pr_curve(truth, scores, labels="abc").table.get_dataframe()
    for label, name in enumerate("abc"):
        expected = metrics.roc_curve(truth == label, scores[:, label])[:2]
        assert np.allclose(roc[roc["class"] == name][["fpr", "tpr"]].T, expected, atol=6e-4)
        precision, recall, _ = metrics.precision_recall_curve(truth == label, scores[:, label])
        best = [precision[recall >= each].max() for each in np.linspace(0, 1, 21)[::-1]]
        assert np.allclose(pr[pr["class"] == name]["precision"], best, atol=6e-4)
