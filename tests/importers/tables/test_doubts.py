"""Shapes that real tools write, and that are not one run's steps."""

import json
from pathlib import Path

import pytest

TIMES = ["2024-01-31T12:00:00", "2024-01-31T12:00:01"]
UNSURE = {
    "Sacred's metrics alone": (
        {"loss": {"steps": [0, 5], "timestamps": TIMES, "values": [0.5, 0.4]}},
        "steps",
    ),
    "a chart's points": ({"loss": {"x": [10, 20], "y": [0.5, 0.4]}}, "x"),
    "steps for each split": (
        {"train": {"steps": [1, 2], "loss": [4, 3]}, "val": {"steps": [2], "loss": [3]}},
        "steps",
    ),
    "steps for each metric": (
        {"return": [1, 2], "return_T": [100, 200], "loss": [3, 2], "loss_T": [110, 210]},
        "loss_T",
    ),
    "a curve in each record": ([{"lr": 0.1, "loss": [5, 4]}, {"lr": 1, "loss": [3, 2]}], "loss"),
    "a config in each record": (
        [{"config": {"lr": 0.1}, "loss": 5}, {"config": {"lr": 1}, "loss": 3}],
        "config.lr",
    ),
    "Optuna": (",number,values_loss,params_lr\n0,0,0.5,0.1\n1,1,0.4,0.2\n", "params_lr"),
    "GridSearchCV": (",param_C,mean_test_score\n0,1,0.8\n1,10,0.9\n", "param_C"),
    "cross_validate": ({"fit_time": [0.1, 0.2], "test_score": [0.8, 0.9]}, "fit_time"),
    "classes": ({"0": {"recall": 0.4, "support": 5}, "1": {"recall": 1, "support": 7}}, "support"),
    "detections": ([{"image_id": 1, "score": 0.9}, {"image_id": 2, "score": 0.8}], "image_id"),
    "names": ("name,lr,val_loss\na,0.1,0.5\nb,0.01,0.4\n", "name"),
    "names and last epochs": ("name,epoch,val_loss\na,30,0.5\nb,12,0.4\nc,44,0.3\n", "name"),
    "a setting at one epoch": ("alpha,epoch,acc\n0.1,9,0.5\n0.2,9,0.7\n", "alpha"),
    "a grid": ("width,depth,acc\n64,2,0.5\n128,2,0.7\n", "width"),
    "runs in turn": ("c,epoch,acc\n1,0,0.5\n1,1,0.7\n2,0,0.6\n2,1,0.8\n", "c"),
    "runs interleaved": ("round,client,acc\n0,a,0.5\n0,b,0.6\n1,a,0.7\n1,b,0.8\n", "client"),
}


def saved(content):
    path = Path("mine.csv" if isinstance(content, str) else "mine.json")
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.mark.parametrize(("content", "column"), UNSURE.values(), ids=UNSURE)
def test_an_unsure_shape_is_refused_with_the_column_at_fault(imported, content, column):
    done = imported(saved(content))
    assert done.code == 1 and repr(column) in done.err
    assert not Path("proj").exists()


def test_the_refusals_own_remedies_work(imported):
    path = saved(UNSURE["runs interleaved"][0])
    flags = imported(path).err.rstrip(".\n").split()[-2:]
    assert len(imported(path, *flags).project.trials()) == 1
    Path("runs.csv").write_text("run,width,acc\na,64,0.5\nb,128,0.7\n")
    assert list(imported("runs.csv").project.trials()["width"].dropna()) == [64, 128]


@pytest.mark.parametrize(
    "content",
    [
        "epoch,batch,loss\n0,0,4\n0,1,3\n1,0,2\n1,1,1\n",
        "epoch,alpha,checkpoint_name,loss\n0,0.1,a,4\n1,0.2,b,3\n",
        "epoch,host,loss\n0,a,4\n1,a,3\n1,b,3\n2,b,2\n",
        "epoch,batch_id,loss\n0,0,4\n0,1,3\n1,2,2\n1,3,1\n",
        "epoch,loss,class\n0,4,0.5\n0,3,0.4\n1,2,0.3\n1,1,0.2\n",
        "epoch,loss,ckpt_name\n0,4,a\n1,3,b\n1,2,c\n",
        "step,loss,job_id\n0,4,7\n1,3,7\n2,3,7\n1,3,8\n2,2,8\n",
        {"loss": [3] * 8, "temperature": [0.9**x for x in range(8)]},
        {"train": {"epochs": [1, 2], "loss": [4, 3]}, "val": {"epochs": [1, 2], "loss": [5, 4]}},
        {x: [{"loss": 4, "t": 1.5}, {"loss": 3, "t": 1.4}] for x in ("train", "val")},
        {"loss": [4, 3], "learning_rate": [0.1, 0.01], "top_k_accuracy": [0.1, 0.2]},
    ],
)
def test_one_runs_steps_are_not_doubted(imported, content):
    assert len(imported(saved(content)).project.trials()) == 1


@pytest.mark.parametrize(
    "points",
    [[[1706702400.5, 3, 0.25]], [{"step": 3, "value": 0.25, "timestamp": 1706702400500}]],
    ids=["tensorboardX", "MLflow"],
)
def test_the_times_of_a_metrics_points_are_no_metric(imported, points):
    rows = imported(saved({"loss": points})).project.metrics()
    assert list(rows) == ["trial_id", "iteration", "logged_at", "loss"]
    assert (rows["iteration"][0], rows["logged_at"][0].timestamp()) == (3, 1706702400.5)


def test_a_failed_run_in_a_table_of_runs_is_not_completed(imported):
    text = "run_id,status,metrics.n,params.loss\na,FINISHED,4,1\nb,FAILED,5,2\n"
    project = imported(saved(text)).project
    assert list(project.trials()["status"]) == ["completed", "failed"]
    assert list(project.metrics()["metrics.n"]) == [4, 5]
    assert project.trial("b").params == {"params.loss": 2}


def test_how_far_a_run_came_is_no_parameter(imported):
    text = "id,epochs,epoch,best_epoch,n_correct,acc,_step,_runtime\n"
    text += "abcd1234,20,11,6,900,0.5,7,3\nabcd1235,20,14,7,901,0.6,7,3\n"
    assert imported(saved(text)).project.trial("abcd1234").params == {"epochs": 20}
