import pytest

import skelly


def test_tags_and_a_name_given_while_running_outlast_the_trial(command, sql):
    with skelly.trial("proj", tags=["old", "kept"]):
        result = command("tag", "last", "--add", "\x1b[1m", "--remove", "old", "--name", "run")
        skelly.metric(loss=1.0)
    assert result.out.endswith("(run): kept, \\x1b[1m\n")
    trial = skelly.Project("proj").trial("run")
    assert (trial.tags, trial.status) == (["kept", "\x1b[1m"], "completed")
    assert command("tag", "run", "--name", "").code == 0
    assert sql("SELECT name FROM trials") == [(None,)]


def test_where_tags_each_match_once(command, record, sql):
    for lr in (1, 2, 3):
        record([0.5], {"lr": lr})
    command("tag", "--where", "lr > 1", "--add", "big", "--add", "big")
    assert sql("SELECT tags FROM trials ORDER BY trial_id") == [("[]",), *[('["big"]',)] * 2]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--add", " "], "cannot be empty"),
        (["--add", "a", "--remove", "a"], "both added and removed"),
        (["--add", "a", "--remove", "papr"], "Did you mean 'paper'"),
        (["--name", "best"], "already means a trial"),
        (["first", "--name", "same"], "renames one trial"),
        (["mytag"], "--add"),
    ],
)
def test_a_bad_request_changes_nothing(command, record, arguments, words):
    record([0.5], name="first")
    trial = record([0.5], tags=["paper"])
    before = (trial.dir / "trial.json").read_bytes()
    result = command("tag", "last", *arguments)
    assert result.code != 0 and words in result.err
    assert (trial.dir / "trial.json").read_bytes() == before


def test_a_filter_can_choose_by_tag(command, record):
    tagged, plain = record([0.5], tags=["paper", "cnn"]), record([0.7])

    def chosen(where):
        return [t["trial_id"] for t in command("ls", "--where", where, "--format", "json").json()]

    assert chosen("'paper' in tags") == [tagged.id]
    assert chosen("'paper' not in tags") == [plain.id]
    assert chosen("'pap' in tags") == []
    with_parameter = record([0.1], {"tags": "pos"})
    assert chosen("tags == 'pos'") == [with_parameter.id]
