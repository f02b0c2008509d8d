import os


def test_lists_oldest_first_with_the_parameters_that_differ(command, record):
    first = record([0.9], {"lr": 1e-5, "arch": "vgg"}, name="first")
    second = record([0.1], {"lr": "007", "arch": "vgg"})
    header, _, *rows = (line.split() for line in command("ls").lines[2:])
    assert header == ["trial", "name", "status", "started", "time", "lr"]
    assert [(row[0], row[-1]) for row in rows] == [
        (first.id[-6:], "1e-05"),
        (second.id[-6:], "'007'"),
    ]


def test_filters_and_prints_json(command, record):
    record([0.1], {"lr": 1})
    good = record([0.9], {"lr": 2}, tags=["baseline"])
    (trial,) = command("ls", "--where", "val_acc.max > 0.5", "--format", "json").json()
    assert (trial["trial_id"], trial["status"]) == (good.id, "completed")
    assert (trial["params"], trial["tags"]) == ({"lr": 2}, ["baseline"])


def test_an_ambiguous_short_id_is_shown_in_full(command, record):
    first, second = record([0.1]), record([0.2])
    twin = second.id[:-6] + first.id[-6:]
    second.dir.rename(second.dir.with_name(twin))
    assert [line.split()[0] for line in command("ls").lines[4:]] == [first.id, twin]


def test_an_empty_project(command):
    os.mkdir("proj")
    assert "no trials yet" in command("ls").prose
    assert command("ls", "--format", "json").json() == []


def test_tags_are_shown_once_a_trial_has_one(command, logged):
    logged("loss", [1.0])
    assert "tags" not in command("ls").out
    logged("loss", [1.0], tags=["paper", "v2"])
    assert "paper, v2" in command("ls").out


def test_the_columns_are_the_parameters_that_tell_configurations_apart(command, record):
    record([0.5], {"same": 1, "flags": [1]})
    record([0.5], {"same": 1.0, "flags": [True]})
    assert command("ls").lines[2].split()[-2:] == ["time", "flags"]


def test_a_listing_loads_nothing_that_only_other_commands_use(record, python):
    record([0.5])
    code = """
import sys
from skelly.cli.main import main
main(["ls"])
unused = {"skelly.index.inspection", "skelly.postprocess.statistics", "skelly.postprocess.where"}
print(unused & set(sys.modules))
"""
    assert python("-c", code).stdout.splitlines()[-1] == "set()"
