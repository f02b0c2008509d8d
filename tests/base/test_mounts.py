import os

import pytest

import skelly
from skelly.base import mounts

TABLE = """/dev/sda / ext4 rw 0 0
server:/home /home nfs4 rw 0 0
/dev/sdb /home/me/local\\040disk xfs rw 0 0
auto /scratch autofs rw 0 0
mds:/fs /scratch lustre rw 0 0
"""


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("/home/me/proj", "nfs4"),
        ("/homework", "ext4"),
        ("/home/me/local disk/proj", "xfs"),
        ("/scratch", "lustre"),
    ],
)
def test_the_deepest_latest_mount_decides(path, kind):
    assert mounts.filesystem_type(path, TABLE) == kind


@pytest.mark.parametrize(("kind", "shared"), [("nfs4", True), ("fuse.sshfs", True), ("xfs", False)])
def test_the_mount_decides_unless_the_switch_is_set(monkeypatch, tmp_path, kind, shared):
    monkeypatch.setattr(mounts, "filesystem_type", lambda path, table: kind)
    assert mounts.is_shared(tmp_path) == shared
    monkeypatch.setenv("SKELLY_SHARED_FS", str(int(not shared)))
    assert mounts.is_shared(tmp_path) != shared


def test_a_bad_switch_leaves_no_trial(monkeypatch):
    monkeypatch.setenv("SKELLY_SHARED_FS", "maybe")
    with pytest.raises(skelly.SkellyError, match=r"SKELLY_SHARED_FS is .maybe.") as raised:
        skelly.trial("proj").start()
    assert raised.value.kind == "setting"
    assert os.listdir() == []


def test_on_a_shared_filesystem_nothing_opens_sqlite_there_or_shares_a_file(
    python, script, sql, assert_fork_warning
):
    path = script("""
        import os, sys, skelly
        opened = []
        sys.addaudithook(lambda event, args: event == "sqlite3.connect" and opened.append(args[0]))
        with skelly.trial("proj"):
            skelly.metric(x=1)
            skelly.debug("parent")
            if os.fork() == 0:
                skelly.metric(x=2)
                skelly.debug("child")
                os._exit(0)
            os.wait()
        assert opened == []
        project = skelly.Project("proj")
        assert project.metrics()["x"].tolist() == [1, 2]
        assert os.listdir("proj") == ["trials"]
        assert len(list(project.trial("last").dir.glob("log*.txt"))) == 2
        project.index.refresh()
        assert opened and not any(str(path).startswith(str(project.path)) for path in opened)
        """)
    done = python(path, env={"SKELLY_SHARED_FS": "1"})
    assert done.returncode == 0, done.stderr
    assert_fork_warning()
    assert sql("SELECT value FROM metrics ORDER BY row") == [(1,), (2,)]
