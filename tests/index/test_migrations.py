"""The databases of earlier releases keep their values, and take further rows."""

import shutil
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

import skelly
from skelly.index import cursor, database, migration

FROZEN = Path(__file__).parents[1] / "frozen"
EVERYTHING = "SELECT *, typeof(value) FROM metrics ORDER BY trial_id, row, name"


def assert_equals_a_rebuilt_index(sql):
    project = skelly.Project("proj")
    frames, values = (project.metrics(), project.trials()), sql(EVERYTHING)
    project.index.refresh(rebuild=True)
    assert sql(EVERYTHING) == values
    for frame, rebuilt in zip(frames, (project.metrics(), project.trials()), strict=True):
        pd.testing.assert_frame_equal(frame, rebuilt, check_exact=True)


@pytest.mark.parametrize(("folder", "revision"), [("format-1", "0001"), ("revision-0002", "0002")])
def test_a_migration_keeps_every_value(folder, revision, sql):
    shutil.copytree(FROZEN / folder, "proj")
    assert sql("SELECT * FROM alembic_version") == [(revision,)]
    sql("CREATE VIEW mine AS SELECT count(*) FROM metrics")
    before = sql(EVERYTHING)
    migration.upgrade(Path("proj/skelly.db"))
    migration.check_against_schema(Path("proj/skelly.db"))
    assert sql("SELECT * FROM alembic_version, mine") == [(database.REVISION, len(before))]
    assert sql(EVERYTHING) == before != []
    assert_equals_a_rebuilt_index(sql)


def test_a_resume_goes_back_to_a_mark_of_revision_0002(sql):
    shutil.copytree(FROZEN / "revision-0002", "proj")
    with (
        mock.patch.object(cursor, "parse_lines", wraps=cursor.parse_lines) as parse,
        skelly.trial("proj", resume="marked"),
    ):
        assert skelly.restore_checkpoint(lambda path: None) == 25
        skelly.metric(iteration=25, loss=0.0, count=-1, note="again", new=1.5, newer=True)
    assert 0 < sum(len(call.args[0]) for call in parse.call_args_list) < 10
    assert skelly.Project("proj").metrics("count")["count"].tolist() == [*range(25), -1]
    assert_equals_a_rebuilt_index(sql)
