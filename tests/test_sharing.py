"""A project that a group shares: a setgid folder, and everyone on umask 002."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import skelly
from skelly.cli.main import main
from skelly.index.migration import upgrade
from skelly.index.private_index import private_index_path
from skelly.interop.loggers.trial_link import TrialLink
from skelly.postprocess.tables.parquet import save_project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's setgid folders")

GROUP, ALICE, BOB = 61000, 61001, 61002
TRAIN = """
import tempfile
from pathlib import Path
import skelly

@skelly.experiment
def train(epochs: int = 2, width: int = 1):
    for epoch in range(skelly.restore_checkpoint(lambda path: None), epochs):
        skelly.metric(iteration=epoch, acc=epoch)
        folder = skelly.trial_dir() / f"weights-{epoch}"
        folder.mkdir()
        (folder / "model").write_text(str(epoch))
        skelly.save_checkpoint(folder, iteration=epoch, monitor="acc", keep_last=1)
    with tempfile.TemporaryDirectory() as plots:
        Path(plots, "plot").write_text(str(epochs))
        skelly.artifact(plots, name="plots")

if __name__ == "__main__":
    skelly.execute(train)
"""


@pytest.fixture
def shared(tmp_path):
    """Make the working folder a group's, and work in it with umask 002."""
    if os.geteuid() == 0:
        os.chown(tmp_path, -1, GROUP)
    tmp_path.chmod(0o2775)
    before = os.umask(0o002)
    yield
    os.umask(before)


def unshared(*roots):
    group = Path().stat().st_gid
    found = [path for root in map(Path, roots) for path in (root, *root.rglob("*"))]
    assert len(found) > len(roots)
    return [
        f"{path} {stat.filemode(path.stat().st_mode)}"
        for path in found
        if stat.S_IMODE(path.stat().st_mode) != (0o2775 if path.is_dir() else 0o664)
        or path.stat().st_gid != group
    ]


def private_folder(path):
    """What `mkdtemp` and safetensors make."""
    path.mkdir(0o700)
    (path / "model").touch(0o600)
    return path


def test_all_that_commands_make_is_shared(shared, script, cli, monkeypatch):
    script(TRAIN)
    assert cli("sweep", "train.py", "--grid", "width=1").returncode == 0
    assert main(["tag", "last", "--add", "a"]) == 0
    assert main(["sync", "proj", "copy"]) == 0
    for name in ("rows.csv", "rows.parquet"):
        assert main(["export", "proj", name]) == 0
    assert main(["export", "proj", "events", "--format", "tensorboard"]) == 0
    assert main(["import", "events", "--project", "imported"]) == 0
    assert main(["report", "proj", "--html", "report.html"]) == 0
    save_project(skelly.Project("proj"))
    monkeypatch.setenv("SKELLY_SHARED_FS", "1")
    assert main(["index", "copy"]) == 0
    made = ["proj", "copy", "imported", "events", "rows.csv", "rows.parquet", "report.html"]
    assert unshared(*made) == []


def test_copies_of_private_checkpoints_are_shared(shared):
    with skelly.trial() as trial:
        checkpoints = TrialLink("any", None).checkpoints()
        checkpoints.scored("weights", {"acc": 1}, 0)
        checkpoints.saved("weights", private_folder(Path("out")), 0)
        (trial.dir / "own").touch(0o600)
        skelly.metric(acc=2, iteration=1)
        skelly.save_checkpoint("own", iteration=1, monitor="acc")
    assert unshared("proj") == [f"proj/trials/{trial.id}/own -rw-------"]


def test_an_artifacts_program_can_still_be_run(shared):
    (private_folder(Path("tools")) / "run").touch(0o700)
    with skelly.trial():
        copy = skelly.artifact("tools")
    assert unshared(copy) == [f"{copy / 'run'} -rwxrwxr-x"]


def test_the_database_its_journal_and_its_backup_are_shared(shared, logged):
    logged("loss", [1])
    database = sqlite3.connect("proj/skelly.db")
    database.execute("DELETE FROM alembic_version")
    assert Path("proj/skelly.db-journal").exists() and unshared("proj") == []
    database.commit()
    names = "SELECT type, name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY 1 DESC"
    for kind, name in database.execute(names).fetchall():
        if name not in ("alembic_version", "sqlite_sequence"):
            database.execute(f"DROP {kind} {name}")
    database.close()
    upgrade(Path("proj/skelly.db"))
    assert Path("proj/skelly.db.base.backup").exists() and unshared("proj") == []


def test_a_private_index_stays_private(shared, logged, monkeypatch):
    monkeypatch.setenv("SKELLY_SHARED_FS", "1")
    monkeypatch.setenv("SKELLY_CACHE_DIR", ".")
    logged("loss", [1])
    skelly.Project("proj").trials()
    assert stat.S_IMODE(private_index_path(Path("proj")).stat().st_mode) == 0o600


@pytest.mark.system
@pytest.mark.skipif(sys.platform == "linux" and os.geteuid() != 0, reason="needs root")
def test_a_second_user_can_add_index_resume_tag_and_sync(shared, script, tmp_path, sql):
    def run(user, *words):
        # The interpreter may lie in root's home, so they may read anything. Writing is checked.
        command = ["setpriv", f"--reuid={user}", f"--regid={user}", f"--groups={GROUP}"]
        command += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        own = {"SKELLY_CACHE_DIR": f"{tmp_path}/cache-{user}", "HOME": str(tmp_path)}
        done = subprocess.run(
            [*command, sys.executable, "-m", "skelly", *words],
            env=os.environ | own,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and "warning" not in done.stderr, done.stderr

    script(TRAIN)
    run(ALICE, "sweep", "train.py", "--grid", "width=1")
    run(ALICE, "sync", "proj", "copy")
    assert Path("proj/skelly.db").stat().st_uid == ALICE
    run(BOB, "run", "train.py", "--resume", "last", "--epochs", "4", "--allow_changes")
    run(BOB, "tag", "last", "--add", "bob")
    run(BOB, "sweep", "train.py", "--grid", "width=2")
    run(BOB, "index", "proj")
    assert sql("SELECT tags, row_count FROM trials ORDER BY trial_id") == [
        ('["bob"]', 4),
        ("[]", 2),
    ]
    run(BOB, "sync", "proj", "copy")
    shutil.copytree("copy", "restored", copy_function=shutil.copy)  # The same files, but newer.
    run(ALICE, "sync", "restored", "proj")
    run(ALICE, "check", "copy")
    run(ALICE, "rm", "last", "--yes")
    assert unshared("proj", "copy") == []
