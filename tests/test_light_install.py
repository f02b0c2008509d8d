"""`pip install ./lite`, in a new environment, does all that needs no torch."""

import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

TRAIN = """
    import random

    import skelly


    @skelly.experiment
    def train(lr: float = 0.1):
        weight, file = 0.0, skelly.trial_dir() / "weight.txt"
        for epoch in range(3):
            weight += lr * (1 - weight)
            file.write_text(str(weight))
            skelly.metric(iteration=epoch, val_loss=1 - weight + random.gauss(0, 0.001))
            skelly.save_checkpoint(file, iteration=epoch, monitor="val_loss")
    """
FOR_WANDB = """
    import sys

    import wandb

    wandb.init(project="toy")
    wandb.log({"val_loss": 1 - float(sys.argv[1])})
    """


def test_no_hint_sends_pip_to_an_index_for_skelly():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("experiments/**/*.md")]
    texts = {path: path.read_text("utf-8") for path in [*pages, *ROOT.glob("skelly/**/*.py")]}
    assert "pip install ./lite" in texts[ROOT / "README.md"]
    hint = re.compile(r"pip install (-\S+ )*\W?skelly(?![\w/])")
    assert [path for path, text in texts.items() if hint.search(text)] == []


class Environment:
    def __init__(self, folder):
        self.bin = folder / "bin"
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)

    @property
    def variables(self):
        """With no PYTHONPATH, only what is installed can be imported."""
        kept = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return kept | {"PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}"}

    def attempt(self, *command):
        return subprocess.run(
            command, env=self.variables, capture_output=True, text=True, timeout=900
        )

    def run(self, *command):
        done = self.attempt(*command)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def files(self):
        site = next(self.bin.parent.glob("lib/*/site-packages"))
        return {file.relative_to(site) for file in site.glob("skelly/**/*") if _is_source(file)}


def _is_source(file):
    return file.is_file() and "__pycache__" not in file.parts


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("light"))
    environment.run("pip", "install", ROOT / "lite")
    return environment


@pytest.mark.system
def test_it_has_the_full_install_s_files_and_none_of_its_heavy_packages(light, tmp_path):
    packages = {each["name"] for each in json.loads(light.run("pip", "list", "--format=json"))}
    assert {"skelly-ml", "pandas"} <= packages
    assert not {"torch", "torchvision", "scikit-learn"} & packages
    light.run("pip", "check")

    other, url = Environment(tmp_path / "other"), f"git+{ROOT.as_uri()}"
    other.run("pip", "install", "--no-deps", ROOT)
    assert Path("skelly/_migrations/env.py") in other.files()
    assert other.files() == light.files()

    other.run("pip", "install", "--no-deps", "--force-reinstall", url)
    committed = other.files()
    other.run("pip", "install", "--no-deps", "--force-reinstall", f"{url}#subdirectory=lite")
    assert other.files() == committed
    assert "torch" not in re.search("Requires: .*", other.run("pip", "show", "skelly-ml"))[0]


@pytest.mark.system
def test_it_logs_sweeps_compares_reports_and_serves(light, script):
    script(TRAIN)
    light.run("skelly", "run", "train.py", "--lr", "0.5", "--name", "base")
    light.run("skelly", "sweep", "train.py", "--grid", "lr=0.1,0.3", "--seeds", "3")
    light.run("skelly", "run", "train.py", "--lr", "0.2", "--name", "slower")

    report = json.loads(light.run("skelly", "report", "proj", "--format", "json"))
    assert report["best"]["value"] == pytest.approx(0.5**3, abs=0.01)
    assert float(Path(report["best"]["checkpoint"]).read_text()) == 1 - 0.5**3
    compared = light.run("skelly", "compare", "slower", "base", "--run", "--format", "json")
    assert json.loads(compared)["outcome"] == "better"
    light.run("skelly", "report", "proj", "--html", "report.html")
    light.run("skelly", "export", "proj", "rows.parquet")

    serving = ["skelly", "ui", "proj", "--port", "0", "--no-open"]
    with subprocess.Popen(serving, env=light.variables, stdout=subprocess.PIPE, text=True) as ui:
        try:
            address = re.search(r"http://[\w.:]+", ui.stdout.readline())[0]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert b"<html" in direct.open(address, timeout=60).read()
            overview = json.load(direct.open(f"{address}/api/overview", timeout=60))
        finally:
            ui.terminate()
    assert len(overview["whole"]["trials"]) == len(os.listdir("proj/trials"))


@pytest.mark.system
def test_it_sweeps_a_script_that_was_written_for_wandb(light, script):
    script(FOR_WANDB)
    sweep = ["skelly", "sweep", "--grid", "lr=0.25,0.5", "--", "python", "train.py", "{lr}"]
    light.run("skelly", "wandb", "--", *sweep)
    best = json.loads(light.run("skelly", "report", "proj", "--format", "json"))["best"]
    assert (best["value"], best["params"]["lr"]) == (0.5, 0.5)


@pytest.mark.system
def test_what_needs_torch_gives_the_command_that_installs_it(light, script):
    script(TRAIN, "plain.py")
    script(TRAIN.replace("save_checkpoint(file", "save_checkpoint({'weight': weight}"), "dict.py")
    for arguments, packages in [
        (["run", "--arch", "ResNet18"], "torch torchvision scikit-learn"),
        (["sweep", "--grid", "lr=0.1,0.3"], "torch torchvision scikit-learn"),
        (["run", "dict.py"], "torch"),
        (["run", "plain.py", "--profile", "torch"], "torch"),
    ]:
        done = light.attempt("skelly", *arguments)
        assert done.returncode != 0 and "Traceback" not in done.stderr, done.stderr
        assert f"`pip install {packages}`" in done.stderr

    calls = script("""
        import pydoc

        import skelly
        from skelly import *

        pydoc.render_doc(skelly)
        kit = ("datasets", "models", "optimizers", "training")
        calls = [lambda name=name: getattr(skelly, name) for name in kit]
        for call in [*calls, lambda: load_checkpoint(__file__), lambda: watch_gradients(None)]:
            try:
                call()
            except ImportError as error:
                print(error.kind, error.name, "`pip install torch`" in str(error))
        """)
    assert light.run("python", calls).splitlines() == ["missing_extra torch True"] * 6
