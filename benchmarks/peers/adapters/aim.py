"""Aim. A reader sees a run only once it is indexed, which `aim up` would do, so that is counted."""

from aim import Repo, Run
from aim.sdk.index_manager import RepoIndexManager


def run(project, number, train):
    active = Run(repo=project)
    active["number"] = number
    train(lambda step, row: active.track(row, step=step))
    active.close()
    RepoIndexManager.get_index_manager(active.repo).index(active.hash)


def recover(project):
    repo = Repo(project)
    for folder in RepoIndexManager.get_index_manager(repo).chunks_dir.iterdir():
        RepoIndexManager.get_index_manager(repo).index(folder.name)


def _series(project, query=""):
    for metric in Repo(project).query_metrics(query, report_mode=0):
        if not metric.name.startswith("__system__"):
            steps, (values,) = metric.data.view("val").items_list()
            yield metric, steps, values


def frame(project):
    import pandas as pd

    return pd.concat(
        pd.DataFrame(
            {"trial": metric.run.hash, "name": metric.name, "step": steps, "value": values}
        )
        for metric, steps, values in _series(project)
    )


def best(project):
    losses = _series(project, "metric.name == 'loss'")
    metric, _, values = min(losses, key=lambda series: min(series[2]))
    return metric.run["number"], min(values)
