"""The installed package runs the main job from another folder, migrations included."""

import contextlib
import json
import sqlite3
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

pytestmark = pytest.mark.system


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def wheel_from_sdist():
    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
    return next(Path("dist").glob("*.whl"))


def git_url():
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel_from_sdist, git_url])
def test_an_installed_copy_runs_the_main_job(source, tmp_path):
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-deps", source())
    # Borrows the dependencies, which are gigabytes. Their folder's own .pth files are not read.
    site = next(tmp_path.glob("env/lib/*/site-packages"))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert run("env/bin/python", "-c", "import skelly; print(skelly.__file__)").startswith(
        str(site)
    )

    assert (site / "skelly" / "py.typed").is_file()
    for folder in (Path("skelly/dashboard/static"), Path("skelly/dashboard/vendor")):
        shipped, own = (
            {file.relative_to(root) for file in (root / folder).rglob("*")} for root in (site, ROOT)
        )
        assert own and shipped == own
    found = "import importlib.metadata as m, wandb; print(m.version('wandb') == wandb.__version__)"
    assert run("env/bin/skelly", "wandb", "--", "env/bin/python", "-c", found) == "True\n"
    run("env/bin/skelly", "init", "example")
    assert Path("example/train.py").is_file()

    run("env/bin/skelly", "run", "--arch", "ResNet18", "--epochs", "1")
    Path("proj/skelly.db").unlink()
    with contextlib.closing(sqlite3.connect("proj/skelly.db")) as older:
        older.execute("CREATE TABLE alembic_version (version_num TEXT)")
    report = json.loads(run("env/bin/skelly", "report", "proj/", "--format", "json"))
    assert report["metric"] == "val_acc"
    assert Path(report["best"]["checkpoint"]).is_file()
    assert Path("proj/skelly.db.base.backup").exists()
    run("env/bin/skelly", "report", "proj/", "--html", "report.html")
