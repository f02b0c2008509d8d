import json
import os
import sqlite3
from pathlib import Path

import pytest

import skelly
from skelly.index import cursor
from skelly.index.series import Summary


def test_the_public_tables_are_complete_when_a_trial_ends(sql):
    params = {"lr": 0.1, "arch": "a", "sizes": [1, 2], "wide": 2**70, "none": None}
    with skelly.trial("proj", params, name="n", tags=["t"]) as trial:
        skelly.metric(iteration=5, n=2**62 + 1, ok=True, text="007")
    assert sql("SELECT trial_id, status, name, tags, row_count FROM trials") == [
        (trial.id, "completed", "n", '["t"]', 1)
    ]
    assert dict(sql("SELECT name, value FROM params")) == params | {
        "sizes": "[1,2]",
        "wide": str(2**70),
    }
    assert sorted(sql("SELECT trial_id, row, iteration, name, value FROM metrics")) == [
        (trial.id, 0, 5, "n", 2**62 + 1),
        (trial.id, 0, 5, "ok", 1),
        (trial.id, 0, 5, "text", "007"),
    ]
    assert sql("PRAGMA journal_mode") == [("delete",)]


def test_rows_reach_the_database_while_the_trial_runs(logged, sql, eventually):
    logged("other", [])
    with skelly.trial("proj"):
        for count in (1, 2):
            skelly.metric(x=1.0)
            eventually(lambda count=count: sql("SELECT count(*) FROM metrics") == [(count,)])


def test_a_deleted_database_is_rebuilt_by_the_next_reader(logged, sql):
    logged("x", [1, 2])
    os.remove("proj/skelly.db")
    assert skelly.Project("proj").metrics()["x"].tolist() == [1, 2]
    assert sql("SELECT value FROM metrics") == [(1,), (2,)]


def test_unchanged_journals_are_not_read_again(logged, monkeypatch):
    logged("x", [1])
    os.rename("proj", "moved")
    monkeypatch.delattr(cursor, "read_lines")
    before = Path("moved/skelly.db").read_bytes()
    assert len(skelly.Project("moved").metrics()) == 1
    assert Path("moved/skelly.db").read_bytes() == before


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda data: data.replace(b'"x":1', b'"x":7'), [7, 2]),
        (lambda data: data.splitlines(keepends=True)[1], [2]),
        (lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"), [1, 2]),
        (lambda data: data.rstrip(), [1, 2]),
        (lambda data: data.replace(b'{"iteration"', b'{"new":[1],"iteration"'), [1, 2]),
    ],
)
def test_an_edited_journal_is_read_as_it_now_is(logged, capsys, edit, expected):
    journal = logged("x", [1, 2]).dir / "metrics.jsonl"
    journal.write_bytes(edit(journal.read_bytes()))
    os.utime(journal, ns=(0, 0))
    assert skelly.Project("proj").metrics()["x"].tolist() == expected
    assert capsys.readouterr().err == ""


def test_a_newer_database_is_left_untouched(logged, capsys):
    logged("x", [1])
    with sqlite3.connect("proj/skelly.db") as connection:
        connection.execute("UPDATE alembic_version SET version_num = '0999'")
    connection.close()
    before = Path("proj/skelly.db").read_bytes()
    logged("x", [2])
    project = skelly.Project("proj")
    assert project.metrics()["x"].tolist() == [1, 2]
    assert "newer skelly" in capsys.readouterr().err
    with pytest.raises(skelly.SkellyError, match="Upgrade skelly"):
        project.index.refresh(rebuild=True)
    assert Path("proj/skelly.db").read_bytes() == before


def test_a_trial_of_a_newer_format_is_left_out_with_a_message(logged, capsys):
    logged("x", [1])
    file = logged("x", [2]).dir / "trial.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    assert skelly.Project("proj").metrics()["x"].tolist() == [1]
    assert "format 99" in capsys.readouterr().err


def test_a_batch_loads_only_the_summaries_of_its_own_names(monkeypatch):
    with skelly.trial("proj") as trial:
        skelly.metric({f"layer{number}": 1.0 for number in range(2_000)})
    loaded, load = [], Summary.from_json
    monkeypatch.setattr(Summary, "from_json", lambda text: loaded.extend(load(text)) or load(text))
    with skelly.reopen(trial.dir):
        skelly.metric(layer7=3.0)
    assert {summary.name for summary in loaded} == {"iteration", "logged_at", "layer7"}
    with skelly.reopen(trial.dir):
        skelly.metric({f"layer{number}": 2.0 for number in range(2_000)})
    summaries = skelly.Project("proj").index.read(lambda reader: reader.trial_summaries(trial.id))
    assert [summary.total for summary in summaries.values()] == [3.0] * 7 + [6.0] + [3.0] * 1_992


def test_a_fork_waits_for_every_other_threads_connection(
    script, python, logged, assert_fork_warning
):
    for project in "ab":
        logged("x", [1], project=project)
    source = """
        import os, threading, time, skelly
        connected, closed = threading.Barrier(3), []

        def slowly(reader):
            connected.wait()
            time.sleep(0.2)
            closed.append(True)

        for name in "ab":
            threading.Thread(target=skelly.Project(name).index.read, args=[slowly]).start()
        # The readers may be gone when Python counts the threads, to warn of them.
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        connected.wait()
        if os.fork() == 0:
            print(len(closed), skelly.Project("a").best("x", "max").value, flush=True)
            os._exit(0)
        os.wait()
        print(skelly.Project("b").best("x", "max").value)
    """
    assert python(script(source)).stdout.split() == ["2", "1", "1"]
    assert_fork_warning()
