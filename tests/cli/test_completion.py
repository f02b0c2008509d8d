import os
import pty
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import skelly


@pytest.fixture
def offered(command, monkeypatch):
    """What the shell is told to offer at the end of a line."""

    def ask(line):
        with monkeypatch.context() as patch:
            patch.setenv("_SKELLY_COMPLETE", "bash_complete")
            patch.setenv("COMP_WORDS", f"skelly {line}")
            patch.setenv("COMP_CWORD", str(line.count(" ") + 1))
            result = command()
        assert (result.code, result.err) == (0, "")
        return [word.removeprefix("plain,") for word in result.out.split()]

    return ask


def test_what_is_offered(offered, record):
    trial = record([0.5], name="base")
    record([0.5], name="b;date", metric="v$(date)")
    record([0.5], name="bold", metric="valid/loss", project="other")
    assert offered("rep") == ["report"]
    assert offered("export --t") == ["--trials"]
    assert offered("export --format p") == ["parquet"]
    assert offered("show b") == offered("rm b") == offered("plot --trial b") == ["best", "base"]
    assert offered(f"diff best {trial.id[:-1]}") == [trial.id]
    assert offered("show other b") == offered("show --project other b") == ["best", "bold"]
    assert offered("report --metric v") == ["val_acc"]
    assert offered("report other --metric v") == ["valid/loss"]
    assert offered("plot other --metric ") == ["seen", "valid/loss"]
    assert offered("show ot") == ["dir,ot"]
    assert offered("run tr") == ["file,tr"]
    assert offered("nonsense zz") == []


def test_a_missing_or_damaged_project_is_silent_and_untouched(offered):
    assert offered("report --metric ") == []
    assert os.listdir() == []
    Path("proj/trials").mkdir(parents=True)
    Path("proj/skelly.db").write_text("not a database" * 100)
    assert offered("report --metric ") == []


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_a_script_for_each_shell(command, shell):
    assert f"_SKELLY_COMPLETE={shell}_complete" in command("completion", shell).out


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_tab_in_bash(script, eventually):
    with skelly.trial("proj"):
        skelly.metric({"val/acc": 1})
    script(f'#!/bin/sh\nexec "{sys.executable}" -m skelly "$@"\n', "bin/skelly").chmod(0o755)
    env = os.environ | {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}", "TERM": "dumb"}
    env |= {"HISTFILE": os.devnull, "INPUTRC": os.devnull}
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    seen = bytearray()

    def finished_line():
        while select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 4096))
        return re.search(rb"<skelly>.*<end>", seen)

    with subprocess.Popen(["bash", "--norc"], env=env, start_new_session=True, **streams) as bash:
        try:
            # Ctrl-A goes back to put printf before the completed line.
            keys = "skelly rep\tpro\t --metric v\tend\x01printf '<%s>' \n"
            os.write(ours, f'eval "$(skelly completion bash)"\n{keys}'.encode())
            line = eventually(finished_line)[0]
        finally:
            bash.kill()
            os.close(ours)
            os.close(theirs)
    assert line == b"<skelly><report><proj/><--metric><val/acc><end>"
