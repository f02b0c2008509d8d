"""Alerts, wherever a trial is shown."""

import contextlib
import os

import pytest

import skelly
from skelly.folder import alerts
from skelly.index.stamps import stamp_of


@pytest.fixture
def alerted(record):
    record([0.1], name="quiet")
    with skelly.trial("proj", name="loud") as trial:
        skelly.metric(iteration=4, val_acc=0.5)
        skelly.alert("Going well", level="info")
        skelly.alert("<b>\x1b[2J[red]Spike", "details here")
        skelly.alert("Going on", level="info")
    return trial


@pytest.mark.parametrize("words", [["ls"], ["report"], ["watch"], ["show", "loud"]])
def test_every_command_shows_the_gravest_as_text(command, alerted, words):
    result = command(*words)
    assert "[warn] <b>\\x1b[2J[red]Spike (iteration 4)" in result.prose
    assert max(map(len, result.lines)) <= 80


def test_json_and_notebooks_have_them_all(command, alerted):
    trial = skelly.Project("proj").trial("loud")
    shown = command("show", "loud", "--format", "json").json()
    assert shown["alerts"] == [alert.document() for alert in trial.alerts]
    assert shown["alert_count"] == 3
    assert [each["alert_count"] for each in command("ls", "--format", "json").json()] == [0, 3]
    assert command("report", "--format", "json").json()["trials"][0]["alert_count"] == 3
    html = trial._repr_html_()
    assert "&lt;b&gt;" in html and "details here" in html and "<b>" not in html


@pytest.mark.parametrize("shared", ["0", "1"])
def test_a_listing_sees_one_that_comes_after_the_end(command, record, monkeypatch, shared):
    monkeypatch.setenv("SKELLY_SHARED_FS", shared)
    trial = record([0.5])
    assert "alert" not in command("ls").out
    trial.alert("Late")
    assert "Late" in command("ls").out


def test_a_listing_reads_and_stats_no_alert_of_a_finished_trial(command, alerted, monkeypatch):
    command("ls")
    stamp = stamp_of(alerted.dir)
    for file in alerted.dir.glob("alert.*"):
        os.utime(file, (0, 0))
    monkeypatch.delattr(alerts, "read_by_file")
    assert "Spike" in command("ls").out
    assert stamp_of(alerted.dir) == stamp


def test_a_failure_that_a_resume_made_good_is_shown_as_past(command):
    with contextlib.suppress(ValueError), skelly.trial("proj"):
        raise ValueError("boom")
    assert "before a resume" not in command("ls").out
    with skelly.trial("proj", resume="last"):
        pass
    assert "boom, before a resume" in command("ls").out


def test_a_long_title_keeps_its_start_and_fits_the_screen(command, record):
    record([0.5]).alert("Out of memory on the third card " + "長" * 100)
    line = command("ls").lines[-1]
    assert "Out of memory on the third card 長" in line and len(line) + line.count("長") <= 80
