"""skelly, with its defaults."""

import skelly

COLUMNS = {"trial_id": "trial", "iteration": "step"}


def run(project, number, train):
    with skelly.trial(project, {"number": number}):
        train(lambda step, row: skelly.metric(row, iteration=step))


def frame(project):
    return skelly.Project(project).metrics()


def best(project):
    found = skelly.Project(project).best("loss", "min")
    return found.params["number"], found.value
