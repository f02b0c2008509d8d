import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import skelly

MARKUP = '<script>alert("&")</script>'


def words(markup):
    root = ElementTree.fromstring(markup)
    assert {node.tag for node in root.iter()} <= {
        "div",
        "strong",
        "span",
        "table",
        "tr",
        "th",
        "td",
    }
    return " ".join(root.itertext())


def test_a_project_shows_its_leaders_and_what_varies(logged):
    for lr in range(12):
        logged("val_acc", [lr / 100, 0.0], params={"lr": lr, "fixed": 1}, name=f"n{lr}")
    text = words(skelly.Project("proj")._repr_html_())
    assert "12 completed trial status val_acc (max) lr " in text
    assert text.index("n11 completed 0.11 11") < text.index("n10 completed")
    assert "n0 " not in text and text.endswith("and 2 more")


def test_empty_unranked_and_deleted_projects(logged):
    Path("proj").mkdir()
    project = skelly.Project("proj")
    assert "No trials yet" in words(project._repr_html_())
    logged("foo", [1], name="only")
    assert "only completed Latest first. Cannot tell" in words(project._repr_html_())
    trial = project.trial("last")
    shutil.rmtree("proj")
    assert "only" not in words(project._repr_html_())
    assert trial.id in words(trial._repr_html_())


def test_text_stays_text(logged):
    logged("loss", [float("nan")])
    with pytest.raises(ValueError), skelly.trial("proj", params={MARKUP: "$x$"}, name=MARKUP):
        skelly.metric({"loss": 0.5, MARKUP: 1})
        raise ValueError(MARKUP)
    project = skelly.Project("proj")
    trial, best = project.trial("last")._repr_html_(), project.best()._repr_html_()
    for markup in (project._repr_html_(), trial, best):
        assert MARKUP in words(markup) and "$x$" not in markup
    assert f"ValueError: {MARKUP}" in words(trial) and "loss 0.5 0.5 0.5 0.5" in words(trial)
    assert "Best loss (min): 0.5" in words(best)


def test_a_wide_trial_stays_compact():
    with skelly.trial("proj", params={f"p{n}": "ab " * 500 for n in range(300)}):
        skelly.metric({"loss": 1} | {f"m{n}": n for n in range(300)})
    project = skelly.Project("proj")
    for shown in (project.trial("last"), project.best()):
        text = words(shown._repr_html_())
        assert len(text) < 3_000 and "and 280 more" in text
