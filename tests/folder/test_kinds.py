import pytest
from hypothesis import given
from hypothesis import strategies as st

import skelly
from skelly.folder.journal import Journal
from skelly.folder.kinds import Kind, copy_order, indexed_kind_of, kind_of, travels


def test_every_file_that_a_resumed_trial_writes_has_a_kind(script, python):
    path = script("""
        import sys, skelly
        with skelly.trial("proj", resume=sys.argv[1] or None) as trial:
            skelly.metric(loss=1.0, rollouts=skelly.Table([{"a": 1}]))
            (trial.dir / "checkpoints").mkdir(exist_ok=True)
            (trial.dir / "checkpoints/000000.ckpt").write_text(sys.argv[1])
            skelly.save_checkpoint("checkpoints/000000.ckpt", iteration=0, monitor="loss")
            skelly.artifact(__file__)
            trial.note("resumed")
    """)
    assert [python(path, resume).returncode for resume in ("", "last")] == [0, 0]
    folder = skelly.Project().trial("last").dir
    names = [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
    sometimes = {Kind.HELD_ROW, Kind.MACHINE_USE, Kind.SET_ASIDE, Kind.HEARTBEAT, Kind.STOP}
    sometimes |= {Kind.SCRIPTS_LOG, Kind.CORRECTION, Kind.ALERT, Kind.SCORE, Kind.HOLD}
    assert set(map(kind_of, names)) - sometimes == set(Kind) - sometimes - {Kind.OTHER}
    for name in [*names, "heartbeat"]:
        assert indexed_kind_of(name) is (kind_of(name) if kind_of(name).is_indexed else Kind.OTHER)


@pytest.mark.parametrize(
    "name",
    [
        "metrics.1.jsonl",
        "metrics.02.jsonl",
        "metrics.val.jsonl",
        "sub/metrics.jsonl",
        "sources/a.py",
        "trialxjson",
        "log.txt\n",
        "checkpoints/last.ckpt",
    ],
)
def test_a_scripts_own_file_is_not_taken_for_one_of_ours(name):
    assert kind_of(name) is Kind.OTHER
    assert Journal.from_name(name) is None


def register(name):
    path = skelly.trial_dir() / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("weights")
    return skelly.save_checkpoint(path, iteration=0)


@pytest.mark.parametrize(
    "name",
    ["log.best.txt", "source.1", "source.0/w.pt", "machine.1.jsonl", "stop.pt", "replaced/w.pt"],
)
def test_a_checkpoint_may_have_any_name_that_skelly_does_not_write_to(name):
    with skelly.trial("proj"):
        path = register(name)
    assert [each.path for each in skelly.Project("proj").trial("last").checkpoints] == [path]


@pytest.mark.parametrize(
    "name", ["source.2/w.pt", "machine.10.jsonl", "metrics.2.jsonl/w.pt", "log.reopen-0a1b2c3d.txt"]
)
def test_a_checkpoint_may_not_be_where_a_later_attempt_writes(name):
    with skelly.trial("proj"), pytest.raises(skelly.SkellyError, match=name):
        register(name)


@given(st.integers(1, 10**6), st.from_regex(r"[\w-]{0,12}", fullmatch=True))
def test_a_journals_name_reads_back(attempt, writer):
    journal = Journal(attempt, writer)
    assert Journal.from_name(journal.name) == journal
    assert kind_of(journal.name) is Kind.JOURNAL


def test_a_file_is_copied_before_what_vouches_for_it():
    order = [
        "checkpoints/000001.ckpt",
        "best.ckpt/shard",
        "metrics.jsonl",
        "records/checkpoint-1-1.json",
        "heartbeat",
        "trial.json",
    ]
    assert sorted(sorted(order), key=copy_order) == order


def test_drafts_and_requests_to_stop_stay_behind():
    names = ["stop", ".tmp-0123/1", "records/.tmp-01.json", "artifacts/stop", "log.txt"]
    assert list(filter(travels, names)) == ["artifacts/stop", "log.txt"]
