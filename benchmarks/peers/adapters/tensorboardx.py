"""tensorboardX, read by tbparse."""

from tensorboardX import SummaryWriter

COLUMNS = {"dir_name": "trial", "tag": "name"}


def run(project, number, train):
    with SummaryWriter(f"{project}/{number}") as writer:

        def log(step, row):
            for name, value in row.items():
                writer.add_scalar(name, value, step)

        train(log)


def frame(project):
    from tbparse import SummaryReader

    return SummaryReader(project, extra_columns={"dir_name"}, event_types={"scalars"}).scalars


def best(project):
    losses = frame(project).query("tag == 'loss'")
    lowest = losses.loc[losses["value"].idxmin()]
    return int(lowest["dir_name"]), lowest["value"]
