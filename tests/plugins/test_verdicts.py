"""Real pytest runs over a made-up library, to show what fails the suite and what does not."""

import os
import re
from pathlib import Path

import pytest

LIBRARY = """
    import ast, warnings

    class OwnDeprecationWarning(UserWarning): ...

    def old(category=DeprecationWarning, stacklevel=2, text="going away"):
        warnings.warn(text, category, stacklevel=stacklevel)

    def _warn():
        warnings.warn("going away", DeprecationWarning)

    def old_through_a_helper():
        _warn()

    def uses_old():
        old()
        old(FutureWarning)

    def uses_old_compiled_code():
        compile(r"'\\d'", __file__, "eval")
"""
OURS = {
    "plain": "library.old()",
    "pending": "library.old(PendingDeprecationWarning)",
    "future": "library.old(FutureWarning)",
    "own_class": "library.old(library.OwnDeprecationWarning)",
    "only_says_so": "library.old(UserWarning, text='This is deprecated.')",
    "stacklevel_too_low": "library.old(stacklevel=1)",
    "stacklevel_too_high": "library.old(stacklevel=99)",
    "helper": "library.old_through_a_helper()",
    "thread": "t = threading.Thread(target=lambda: library.old()); t.start(); t.join()",
    "recorded": "with warnings.catch_warnings(record=True): library.old()",
}
NOT_OURS = {
    "internal": "library.uses_old()",
    "internal_compiled": "library.uses_old_compiled_code()",
    "other_warning": "library.old(UserWarning)",
}
IMPORTS = "import library, os, pytest, subprocess, sys, threading, warnings"


@pytest.fixture
def run_pytest(python, script):
    script(LIBRARY, "site-packages/library.py")
    search_path = os.pathsep.join([os.path.abspath("site-packages"), str(Path(__file__).parent)])

    def run(*flags):
        env = {"PYTHONPATH": search_path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return python("-m", "pytest", "-p", "verdicts", "-v", *flags, env=env)

    return run


def outcomes(done):
    return dict(re.findall(r"::test_(\w+) ([A-Z]+)", done.stdout))


def test_our_deprecations_fail_here_and_in_children_and_a_librarys_own_do_not(run_pytest, script):
    lines, expected = [IMPORTS], {}
    for name, code in (OURS | NOT_OURS).items():
        child = script(f"{IMPORTS.replace(' pytest,', '')}\n{code}\n", f"{name}.py")
        lines += [f"def test_{name}():", f"    {code}"]
        lines += [
            f"def test_{name}_in_child(): subprocess.check_call([sys.executable, r'{child}'])"
        ]
        outcome = "FAILED" if name in OURS else "PASSED"
        expected |= {name: outcome, f"{name}_in_child": outcome}
    lines += [
        "def test_c(): subprocess.call([sys.executable, '-c', 'import library as l; l.old()'])"
    ]
    lines += ["def test_exec(): exec('library.old()')"]
    script("\n".join(lines), "test_cases.py")
    done = run_pytest()
    assert outcomes(done) == expected | {"c": "FAILED", "exec": "FAILED"}
    assert done.returncode == 1
    assert done.stdout.count("\nOur code triggered a deprecation:") == 2 * len(OURS) + 2
    assert "stacklevel_too_low.py:2: DeprecationWarning: going away" in done.stdout


def test_a_deprecation_on_import_fails_the_collection(run_pytest, script):
    script("import library\nlibrary.old()\ndef test_nothing(): pass", "test_cases.py")
    done = run_pytest()
    assert done.returncode == pytest.ExitCode.INTERRUPTED
    assert "test_cases.py:2: DeprecationWarning" in done.stdout


def test_this_very_suite_is_watched_down_to_a_trials_threads(python, script, deprecations):
    path = script("""
        import threading, warnings, skelly
        from skelly.tracking.background import Repeater
        warned = threading.Event()
        def work():
            warnings.warn("going away", DeprecationWarning)
            warned.set()
        Repeater("probe", 0.01, work).start()
        warned.wait()
        """)
    assert python(path, env={"PYTHONPATH": "elsewhere"}).returncode == 0
    assert deprecations() == [f"{path}:6: DeprecationWarning: going away"]


@pytest.fixture
def run_without_torch(run_pytest, script):
    """Hides torch, where it is installed, from pytest and from its children."""
    hiding = """
        import importlib.machinery
        find = importlib.machinery.PathFinder.find_spec
        importlib.machinery.PathFinder.find_spec = lambda name, *rest: (
            None if name == "torch" else find(name, *rest)
        )
        """
    script(hiding, "site-packages/hiding.py")
    return lambda: run_pytest("-p", "hiding", "--without-torch")


def test_without_torch_only_the_tests_that_lack_it_are_skipped(run_without_torch, script):
    script("import torch\ndef test_module(): pass", "test_module.py")
    cases = """
        import subprocess, sys, pytest
        @pytest.fixture(scope="module")
        def shared(): import torch
        def test_inside(): import torch.nn
        def test_child(): subprocess.check_call([sys.executable, "-c", "import hiding, torch"])
        def test_first(shared): pass
        def test_second(shared): pass
        def test_fine(): pass
        def test_wrong(): assert False
        def test_other_import(): import torchless
        """
    script(cases, "test_cases.py")
    done = run_without_torch()
    skipped = dict.fromkeys(["inside", "child", "first", "second"], "SKIPPED")
    others = {"fine": "PASSED", "wrong": "FAILED", "other_import": "FAILED"}
    assert outcomes(done) == skipped | others
    assert "5 skipped" in done.stdout


def test_without_torch_a_run_that_skips_most_files_fails(run_without_torch, script):
    script("def test_fine(): pass", "test_fine.py")
    script("import torch", "test_one.py")
    assert run_without_torch().returncode == 0
    script("import torch", "test_two.py")
    done = run_without_torch()
    assert done.returncode == 1
    assert "1 of 3 test files" in done.stdout
