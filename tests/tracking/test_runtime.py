import os
import sys

import pytest

import skelly
from skelly.tracking import runtime
from skelly.tracking.lifecycle import Trial


def test_the_block_hook_makes_each_block_until_the_process_starts_afresh(tmp_path):
    def elsewhere(project, params, **options):
        return Trial("other", params, **options)

    runtime.block_hook = elsewhere
    with skelly.trial("proj", {"lr": 0.1}, name="moved"):
        pass
    moved = skelly.Project("other").trial("moved")
    assert moved.params == {"lr": 0.1}
    runtime.start_afresh()
    assert skelly.trial("proj").project_dir == tmp_path / "proj"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="Python itself aborts such a child")
def test_a_child_that_c_code_forks_writes_to_a_journal_of_its_own(python):
    """As uWSGI does, it tells Python of the fork only afterwards, and only in the child."""
    code = """
import ctypes, os, skelly
with skelly.trial("proj") as trial:
    skelly.metric(parent=1)
    if not (child := ctypes.PyDLL(None).fork()):
        ctypes.pythonapi.PyOS_AfterFork_Child()
        skelly.metric(child=1)
        os._exit(0)
    os.waitpid(child, 0)
print([len(path.read_text().splitlines()) for path in trial.dir.glob("metrics*.jsonl")])
"""
    assert python("-c", code).stdout == "[1, 1]\n"
