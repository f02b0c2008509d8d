"""The recipes among the integrations, in real scikit-learn, real Hydra and a real kernel."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import skelly

from .manual import ROOT, blocks, commands, fenced, sections

PAGE = "docs/guides/integrations.md"


def test_every_other_block_is_a_loggers_example():
    """tests/interop/loggers/test_manual.py runs those."""
    others = set(sections(PAGE)) - {"Hydra", "scikit-learn", "Jupyter"}
    found = [block for section in others for block in fenced(PAGE, section)]
    assert [kind == "python" and "skelly.interop." in text for kind, text in found] == [True] * 4
    assert "```" not in (ROOT / PAGE).read_text(encoding="utf-8").partition("\n## ")[0]


def test_scikit_learn_ranks_by_the_mean_of_the_folds():
    names = {}
    for block in blocks(PAGE, "python", "scikit-learn"):
        exec(block, names)

    project = skelly.Project("proj")
    trials = project.trials()
    assert list(trials["C"]) == [0.1, 1.0, 10.0]
    assert list(trials["fold_acc.mean"]) == pytest.approx(list(trials["val_acc.last"]))
    assert project.best().metric == "val_acc"
    assert project.best().value == trials["val_acc.last"].max() < project.best("fold_acc").value

    search, best = names["search"], skelly.Project("search").best()
    assert len(skelly.Project("search").metrics("fold_acc")) == 6 * 5
    assert (best.params, best.value) == (search.best_params_, search.best_score_)
    assert names["model"].get_params() == search.best_estimator_.get_params()


@pytest.mark.system
def test_hydra_jobs_become_trials_of_one_project(script, python):
    (config,), (app,) = blocks(PAGE, "yaml", "Hydra"), blocks(PAGE, "python", "Hydra")
    script(config + "data: ???\nsteps: [{lr: '${lr}'}]\n", "config.yaml")
    logs = "        __import__('logging').getLogger().info(f'rate {cfg.lr}')\n        for epoch"
    script(app.replace("        for epoch", logs), "app.py")
    for program, *words in commands(PAGE, "Hydra"):
        done = python(*words) if program == "python" else python("-m", program, *words)
        assert (done.returncode, done.stderr) == (0, "")

    project = skelly.Project("proj")
    first, *jobs = trials = [project.trial(each) for each in project.trials()["trial_id"]]
    assert first.params == {
        "lr": 0.3,
        "seed": 1,
        "model.layers": [32],
        "model.head_lr": 0.3,
        "data": "<MissingMandatoryValue>",
        "steps": [{"lr": 0.3}],
    }
    grid = [(job.params["model.head_lr"], job.params["seed"]) for job in jobs]
    assert grid == [(0.1, 1), (0.1, 2), (0.5, 1), (0.5, 2)]
    assert list(project.summary("val_loss", by="lr")["n"]) == [2, 1, 2]
    assert list(Path().rglob("skelly.db")) == [Path("proj/skelly.db")]
    for trial in trials:
        assert trial.status == "completed"
        assert (trial.dir / "source/app.py").exists()
        (line,) = (trial.dir / "log.txt").read_text().splitlines()
        assert line.endswith(f"rate {trial.params['lr']}")


NOTEBOOK = """
import json, sys
from pathlib import Path
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

cells = json.load(sys.stdin)
notebook = new_notebook(cells=[new_code_cell(source) for source in cells.values()])
client = NotebookClient(notebook, allow_errors=True, timeout=120)
with client.setup_kernel():
    for index, cell in enumerate(notebook.cells):
        # A cell's timeout makes the client interrupt the kernel, as the stop button does.
        client.interrupt_on_timeout = waits = "sleep" in cell.source
        client.timeout = 2 if waits else 120
        client.execute_cell(cell, index)
Path("outputs.json").write_text(json.dumps(dict(zip(cells, (c.outputs for c in notebook.cells)))))
"""


@pytest.mark.system
def test_a_notebook_behaves_as_the_page_says(script, offline, monkeypatch, tmp_path):
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / ".jupyter"))
    start, log, finish, decorated, display = blocks(PAGE, "python", "Jupyter")
    cells = {
        "start": start,
        "start again": start,
        "log": log,
        "raise": "1 / 0",
        "interrupt": "import time; time.sleep(60)",
        "log again": log,
        "finish": finish,
        "finish again": finish,
        "decorated": decorated,
        "bad flag": "skelly.execute(train, ['--lr', 'fast'])",
        "no flags": "skelly.execute(train)",
        "raise in a block": "with skelly.trial():\n    print('before')\n    1 / 0",
        "interrupt a block": "with skelly.trial():\n    time.sleep(60)",
        "project": display,
        "trial": "skelly.Project('proj').trial('flags')",
        "best": "skelly.Project('proj').best()",
        "left open": start,
    }
    command = [*offline, sys.executable, script(NOTEBOOK, "notebook.py")]
    subprocess.run(command, input=json.dumps(cells), text=True, check=True, timeout=240)
    outputs = json.loads(Path("outputs.json").read_text())

    def found(key):
        return {cell: out[key] for cell in cells for out in outputs[cell] if key in out}

    assert found("ename") == {
        "raise": "ZeroDivisionError",
        "interrupt": "KeyboardInterrupt",
        "bad flag": "UsageError",
        "raise in a block": "ZeroDivisionError",
        "interrupt a block": "KeyboardInterrupt",
    }
    assert "During handling" not in "".join(found("traceback")["bad flag"])
    assert found("text")["log"].endswith("epoch 2\n")
    shown = [cell for cell, data in found("data").items() if "0.25" in data["text/html"]]
    assert shown == ["project", "trial", "best"]

    project = skelly.Project("proj")
    trials = [project.trial(each) for each in project.trials()["trial_id"]]
    assert [(trial.status, trial.params.get("lr")) for trial in trials] == [
        ("interrupted", 0.1),
        ("completed", 0.1),
        ("completed", 0.3),
        ("completed", 0.5),
        ("completed", 0.1),
        ("failed", None),
        ("interrupted", None),
        ("interrupted", 0.1),
    ]
    assert list(project.metrics(trials=trials[1].id)["iteration"]) == list(range(6))
    assert (trials[1].dir / "log.txt").read_text() == "epoch 0\nepoch 1\nepoch 2\n" * 2
    assert (trials[5].dir / "log.txt").read_text().startswith("before\nTraceback")
