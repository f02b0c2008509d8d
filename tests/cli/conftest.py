import json
from types import SimpleNamespace

import pytest

import skelly
from skelly.cli.main import main


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@pytest.fixture
def command(capsys, monkeypatch):
    """Run the `skelly` command in this process, on a screen of 80 columns."""
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(
            code=code,
            out=out,
            err=err,
            lines=out.splitlines(),
            prose=" ".join(out.split()),
            json=lambda: json.loads(out, parse_constant=_refuse),
        )

    return run


@pytest.fixture
def record():
    """Record a trial with a row per score and a checkpoint at each iteration in `saved`."""

    def run(scores, params=None, *, saved=(), metric="val_acc", project="proj", **options):
        with skelly.trial(project, params=params or {}, **options) as trial:
            for iteration, score in enumerate(scores):
                skelly.metric({metric: score, "seen": 100 * iteration}, iteration=iteration)
                if iteration in saved:
                    path = trial.dir / f"weights-{iteration}.bin"
                    path.write_text(str(score))
                    skelly.save_checkpoint(path, iteration=iteration, monitor=metric)
        return trial

    return run
