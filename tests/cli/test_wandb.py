import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import skelly
from skelly.base import stand_in

SKELLY = [sys.executable, "-m", "skelly"]
LOGS = "import wandb; wandb.init(config={'lr': 0.1}); wandb.log({'loss': 0.5})"


@pytest.fixture
def wandb(cli):
    return lambda *command, **options: cli("wandb", "--", *command, **options)


def only_trial(project="proj"):
    (trial_id,) = skelly.Project(project).trials()["trial_id"]
    return skelly.Project(project).trial(trial_id)


def test_a_child_in_another_folder_logs_to_the_project(cli, script):
    Path("job/wandb/offline-run-1").mkdir(parents=True)
    script("import wandb\nstart = wandb.init", "job/utils/wandb.py")
    script("VALUE = 0.5", "lib/own.py")
    script(
        """
        import importlib.metadata, importlib.util, json, own
        assert importlib.util.find_spec("wandb").origin
        import utils.wandb, wandb, skelly.interop.wandb
        assert wandb is skelly.interop.wandb and importlib.util.find_spec("wandb")
        assert importlib.metadata.version("wandb") == wandb.__version__
        run = utils.wandb.start(config={"lr": 0.1})
        from wandb import config, log, run as same
        assert same is run and config.lr == 0.1
        log({"loss": own.VALUE})
        """,
        "job/train.py",
    )
    command = "sh", "-c", 'cd job && "$0" train.py', sys.executable
    path = {"PYTHONPATH": str(Path("lib").absolute())}
    result = cli("wandb", "--project", "runs", "--", *command, env=path)
    assert result.returncode == 0, result.stderr
    assert "warning" not in result.stderr
    assert "is recorded in" in result.stderr
    trial = only_trial("runs")
    assert (trial.status, skelly.Project("runs").best("loss").value) == ("completed", 0.5)
    assert json.loads((trial.dir / "trial.json").read_text())["launch"]["wandb"] is True
    assert "wandb" not in trial.provenance["packages"]
    assert [p.parent.name for p in (trial.dir / "source").rglob("wandb.py")] == ["utils"]


@pytest.mark.system
def test_a_scripts_own_module_keeps_its_name(wandb, script):
    script("OWN = 7", "wandb.py")
    assert wandb(sys.executable, script("import wandb; print(wandb.OWN)")).stdout == "7\n"


@pytest.mark.system
def test_a_nested_command_keeps_the_project_and_one_folder(cli):
    code = f"{LOGS}; import os; print(os.environ['PYTHONPATH'].count('wandb-path'))"
    result = cli("wandb", "--project", "runs", *SKELLY, "wandb", sys.executable, "-c", code)
    assert result.stdout == "1\n"
    assert "warning" not in result.stderr
    assert only_trial("runs").params == {"lr": 0.1}


def test_the_command_has_the_process_its_input_and_its_status():
    command = [*SKELLY, "wandb", "--", "sh", "-c", 'read a; echo $$ "$a" "$@"; exit 7', "sh"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, "--help", "--", "$a b"], text=True, **pipes) as process:
        output, _ = process.communicate("typed\n", timeout=60)
    assert (process.returncode, output) == (7, f"{process.pid} typed --help -- $a b\n")


def test_the_command_has_the_terminal_and_dies_of_a_signal_that_python_ignores(wandb):
    keyboard, terminal = pty.openpty()
    result = wandb("sh", "-c", "test -t 0 && kill -PIPE $$", stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert result.returncode == -signal.SIGPIPE


def test_a_command_that_never_calls_init_is_told_of_and_leaves_nothing(wandb):
    Path("tmp").mkdir()
    result = wandb("true", env={"TMPDIR": str(Path("tmp").absolute())})
    assert (result.returncode, result.stderr.count("wandb.init()")) == (0, 1)
    assert [path.name for path in Path().rglob("*")] == ["tmp"]


@pytest.mark.parametrize(
    ("name", "status", "fix"),
    [
        ("no-such-program", 127, "$PATH"),
        ("./run.sh", 126, "-- sh ./run.sh"),
        pytest.param("train.py", 127, "-- python train.py", marks=pytest.mark.system),
        pytest.param("python train.py", 127, "quotes", marks=pytest.mark.system),
        pytest.param("A=1", 127, "-- env A=1", marks=pytest.mark.system),
    ],
)
def test_a_command_that_cannot_run_gets_one_line(wandb, name, status, fix):
    Path("run.sh").touch()
    result = wandb(name)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, repr(name) in line, fix in line) == (status, True, True)


def test_no_command_and_a_file_as_the_project_are_refused(capsys):
    from skelly.cli.main import main

    Path("notes").touch()
    assert main(["wandb", "--"]) == 2
    assert main(["wandb", "--project", "notes", "--", "false"]) == 2
    assert capsys.readouterr().err.count("skelly: error") == 2


def test_a_python_without_skelly_says_so_even_if_the_script_goes_on():
    code = "try:\n import wandb\nexcept ImportError:\n print('caught')"
    command = [sys.executable, "-S", "-c", code]
    result = subprocess.run(command, env=stand_in.variables({}), capture_output=True, text=True)
    assert result.stdout == "caught\n"
    assert sys.executable in result.stderr and "pip install" in result.stderr


@pytest.mark.parametrize(
    ("before", "after"),
    [("", []), ("a::b", ["a", "", "b"]), ("/other/skelly/interop/wandb-path:a", ["a"])],
)
def test_the_folder_goes_first_and_replaces_another_machines(before, after):
    variables = stand_in.variables({"PYTHONPATH": before, "WANDB_MODE": "disabled"})
    assert variables["PYTHONPATH"].split(":") == [stand_in.FOLDER, *after]
    assert variables["WANDB_MODE"] == "disabled"
    assert stand_in.is_on(variables) and not stand_in.is_on({"PYTHONPATH": "a"})


@pytest.mark.system
def test_an_installed_wandb_never_loads_or_else_stays_offline(
    newest_wandb_python, wandb_offline, script
):
    script(
        """
        import sys, wandb.proto.wandb_internal_pb2, wandb.sdk.internal.datastore, wandb.env
        assert not any("site-packages/wandb" in repr(module) for module in sys.modules.values())
        """
    )
    lines = """set -e
        "$0" train.py
        "$0" -c 'import sys; from wandb.cli.cli import cli; sys.exit(cli())' login
        PYTHONPATH=. "$0" -c 'import wandb; print(wandb.init().offline)'
    """
    under = [*wandb_offline, "WANDB_MODE=online", newest_wandb_python, "-m", "skelly", "wandb"]
    command = [*under, "sh", "-c", lines, newest_wandb_python]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stdout.split()[0]) == (0, "True"), result.stderr
    assert "$PYTHONPATH" in result.stderr
    assert len(list(Path("wandb").glob("offline-run-*"))) == 1
