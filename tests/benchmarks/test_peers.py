"""The comparison with other trackers must notice one that reads back something else."""

import json
import shutil
from pathlib import Path

import pytest

PEERS = Path(__file__).parents[2] / "benchmarks" / "peers"


@pytest.fixture
def job(python):
    def run(script, name, **arguments):
        Path("given.json").write_text(json.dumps(arguments))
        return python(script, name, "given.json", env={"ANSWER_FILE": "answer.json"})

    shutil.copytree(PEERS / "jobs", ".", dirs_exist_ok=True)
    return run


@pytest.mark.parametrize("reader", ["frame", "best"])
def test_skelly_reads_back_what_the_benchmark_wrote(job, reader):
    shutil.copy(PEERS / "adapters/skelly.py", "adapter.py")
    job("write.py", "fill", trials=2, rows=3).check_returncode()
    job("read.py", "timed", reader=reader, trials=2, rows=3, modules=[]).check_returncode()
    assert json.loads(Path("answer.json").read_text())["bits"] == 64


@pytest.mark.parametrize(
    ("last_row", "complaint"),
    [(None, "25 of 30 values"), ({"acc": 0.5}, "other values"), ({"step": 7}, "other steps")],
)
def test_a_lost_or_changed_row_fails_the_tracker(job, last_row, complaint):
    shutil.copy(PEERS / "adapters/json_floor.py", "adapter.py")
    job("write.py", "fill", trials=2, rows=3).check_returncode()
    *rows, last = map(json.loads, Path("proj/1").read_text().splitlines())
    rows += [{**last, **last_row}] if last_row else []
    Path("proj/1").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    finished = job("read.py", "timed", reader="frame", trials=2, rows=3, modules=[])
    assert finished.returncode == 1
    assert complaint in finished.stderr
