import hashlib
import os
import sys

import pytest

import skelly
from skelly.tracking.provenance import source

TRIAL = "import skelly\nwith skelly.trial('proj'): pass\n"
COMPUTED = f"import importlib; load = importlib.import_module\n{TRIAL}"


def test_code_imported_later_is_kept_as_it_was_even_after_a_kill(script, python, kept):
    script("import deep", "helper.py")
    for name in ("deep.py", "models/__init__.py", "models/net.py", "unrelated.py"):
        script("X = 1\n", name)
    path = script("""
        import os, skelly, helper
        def train():
            from models import net
        with skelly.trial("proj"):
            open("models/net.py", "w").write("X = 2")
            os.kill(os.getpid(), 9)
    """)
    python(path)
    trial = skelly.Project("proj").trial("last")
    assert trial.status == "dead"
    assert kept(trial) == [
        "deep.py",
        "helper.py",
        "models/__init__.py",
        "models/net.py",
        "train.py",
    ]
    assert (trial.dir / "source/models/net.py").read_text() == "X = 1\n"
    stored = {name: (trial.dir / "source" / name).read_bytes() for name in kept(trial)}
    assert trial.provenance["source"] == {
        "root": str(path.parent),
        "script": "train.py",
        "files": {name: hashlib.sha256(content).hexdigest() for name, content in stored.items()},
        "skipped": {},
    }


def test_a_module_run_with_dash_m_keeps_its_package(script, traced, kept):
    script("", "pkg/__init__.py")
    script("", "pkg/late.py")
    script(f"def later():\n    from . import late\n{TRIAL}", "pkg/train.py")
    trial = traced("-m", "pkg.train")
    assert trial.provenance["source"]["script"] == "pkg/train.py"
    assert kept(trial) == ["pkg/__init__.py", "pkg/late.py", "pkg/train.py"]


def test_skelly_run_keeps_the_script_and_not_skelly(script, traced, kept):
    path = script("import skelly\n@skelly.experiment\ndef train(): pass")
    assert kept(traced("-m", "skelly", "run", path)) == ["train.py"]


def test_the_root_takes_in_a_neighbour_on_the_import_path(script, traced, kept):
    script("", "lib/tools.py")
    path = script(f"import sys; sys.path.insert(0, 'lib'); import tools\n{TRIAL}", "bin/train.py")
    assert kept(traced(path)) == ["bin/train.py", "lib/tools.py"]


def test_computed_imports_keep_the_folder_without_what_is_foreign(script, traced, kept):
    foreign = ["env/pyvenv.cfg", "env/x.py", "old/trials/t/trial.json", "old/trials/t/source/x.py"]
    for name in ("plugins/one.py", ".hidden/x.py", "data/x.csv", *foreign):
        script("", name)
    os.symlink(os.getcwd(), "plugins/loop")
    assert kept(traced(script(COMPUTED))) == ["plugins/one.py", "train.py"]


def test_a_home_folder_is_never_searched(script, traced, kept, tmp_path):
    script("", "diary.py")
    script("", "helper.py")
    path = script(f"{COMPUTED}import helper")
    assert kept(traced(path, env={"HOME": str(tmp_path)})) == ["helper.py", "train.py"]


def test_an_unforeseen_import_is_kept_unless_it_was_edited(script, traced, kept):
    script("", "old.py")
    code = """
import skelly, time
with skelly.trial("proj"):
    time.sleep(0.05)
    open("new.py", "w").close()
    exec("import old, new")
"""
    trial = traced("-c", code)
    assert kept(trial) == ["old.py"]
    assert trial.provenance["source"]["script"] is None
    assert trial.provenance["source"]["skipped"] == {"new.py": "changed after the trial started"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are not UTF-8")
def test_odd_files_are_skipped_with_a_reason_or_kept_byte_for_byte(script, traced, tmp_path):
    latin = b"# coding: latin-1\r\nNAME = '\xe9'\r\n"
    (tmp_path / "latin.py").write_bytes(latin)
    (tmp_path / os.fsdecode(b"\xff.py")).touch()
    (tmp_path / "big.py").write_bytes(b"#" * (source.MAX_FILE_BYTES + 1))
    os.symlink("gone", "broken.py")
    os.mkfifo("pipe.py")
    trial = traced(script(COMPUTED))
    assert (trial.dir / "source/latin.py").read_bytes() == latin
    assert trial.provenance["source"]["skipped"] == {
        "big.py": "larger than 1,000,000 bytes",
        "broken.py": "unreadable: No such file or directory",
        "pipe.py": "not Python source",
        "\\udcff.py": "its name is not UTF-8",
    }


def test_the_limit_costs_files_that_no_import_names_first(script, traced, kept):
    for number in range(source.MAX_FILES + 50):
        script("", f"a{number}.py")
    script("", "zebra.py")
    trial = traced(script(f"{COMPUTED}import zebra"))
    assert len(kept(trial)) == source.MAX_FILES
    assert {"train.py", "zebra.py"} <= set(kept(trial))
    assert trial.provenance["source"]["skipped"]["..."] == "22 more"


def test_a_secret_given_after_the_start_leaves_the_copy(script, traced):
    code = "import skelly\nx = '{}'\nwith skelly.trial('proj') as t: t.update_params(dict(token=x))"
    trial = traced(script(code.format("late-secret-1")))
    stored = (trial.dir / "source/train.py").read_bytes()
    assert stored.decode() == code.format("***")
    assert trial.provenance["source"]["files"]["train.py"] == hashlib.sha256(stored).hexdigest()


def test_the_switch_turns_the_copy_off(script, traced, kept, monkeypatch):
    trial = traced(script(TRIAL), env={"SKELLY_SNAPSHOT": "0"})
    assert kept(trial) == []
    assert trial.provenance["source"]["skipped"] == {"train.py": "SKELLY_SNAPSHOT is off"}
    monkeypatch.setenv("SKELLY_SNAPSHOT", "maybe")
    with pytest.raises(skelly.SkellyError, match="SKELLY_SNAPSHOT is 'maybe'"):
        skelly.trial("other").start()
    assert not os.path.exists("other")


def test_a_resumed_attempt_keeps_its_own_code_and_warns_of_changes(script, python):
    code = "import skelly\nwith skelly.trial('proj', resume='auto'): raise KeyError({})"
    said = [python(script(code.format(version))).stderr for version in (1, 2, 2)]
    assert [text.count("The source has changed") for text in said] == [0, 1, 0]
    trial = skelly.Project("proj").trial("last")
    assert (trial.dir / "source/train.py").read_text() == code.format(1)
    assert (trial.dir / "source.2/train.py").read_text() == code.format(2)
    resumed = trial.attempts[1]["provenance"]
    assert resumed.keys() == trial.provenance.keys()
    assert resumed["source"]["files"] != trial.provenance["source"]["files"]
