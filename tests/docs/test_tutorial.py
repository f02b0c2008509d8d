"""The tutorial leads from an empty folder to the best weights, by its own files and commands."""

import re
import sys
from pathlib import Path

import pytest

import skelly

from .manual import ROOT, blocks, commands, sections
from .shell import ONLY_PARSED, check, is_listed

PAGE = "docs/start/tutorial.md"


def follow(run):
    """Save each script under the name that the page gives it, and run each command in order."""
    text = (ROOT / PAGE).read_text(encoding="utf-8")
    names = re.findall(r"Save this as `(.*?)`", text)
    for name, source in zip(names, blocks(PAGE, "python"), strict=True):
        Path(name).write_text(source, encoding="utf-8")
    install, *steps = sections(PAGE)
    assert install == "Install"  # It needs the network.
    for words in (words for step in steps for words in commands(PAGE, step)):
        (check if is_listed(words, ONLY_PARSED) else run)(words)


def assert_scored_alike(output):
    logged, measured = re.search(r"logged (\S+), measured now (\S+)", output).groups()
    assert logged == measured == f"{skelly.Project('proj').best().value:.4f}"
    assert float(logged) > 0.8


def outline(output):
    """Return the words that do not depend on ids and scores."""
    return re.findall(r"(?<!\S)[A-Za-z_]+(?=[\s:,.])", re.sub(r"(?m)^\d+  \w{6} ", "", output))


def test_one_trial_gives_weights_that_score_what_was_logged(capsys):
    try:
        follow(lambda words: words[1] == "sweep" or check(words))
    finally:
        sys.modules.pop("train", None)
    assert_scored_alike(capsys.readouterr().out)


@pytest.mark.system
def test_the_whole_tutorial_prints_what_the_page_shows(python):
    printed = {}

    def run(words):
        done = python(*words[1:]) if words[0] == "python" else python("-m", *words)
        assert done.returncode == 0, done.stderr
        printed[words[1]] = done.stdout

    follow(run)
    report, scores = blocks(PAGE, "text")
    assert len(skelly.Project("proj").trials()) == 6
    assert "lr=0.1 leads" in printed["report"]
    assert outline(printed["report"]) == outline(report)
    assert outline(printed["load_best.py"]) == outline(scores)
    assert_scored_alike(printed["load_best.py"])
