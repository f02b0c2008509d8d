import sqlite3
from pathlib import Path

import sqlalchemy
from alembic.script import ScriptDirectory

import skelly
from skelly.store import database, migration, schema


def layout(path):
    connection = sqlite3.connect(path)
    found = connection.execute(
        "SELECT name, sql FROM sqlite_master WHERE name NOT LIKE '%alembic%'"
    )
    statements = {name: "".join((sql or "").split()) for name, sql in found}
    connection.close()
    return statements


def test_the_shipped_ddl_is_what_the_revisions_make():
    shipped = Path(database.__file__).with_name("schema.sql").read_text()
    assert "".join(shipped.split()) == "".join(migration.migrated_ddl().split())
    assert ScriptDirectory(migration.revisions_dir()).get_current_head() == database.REVISION
    assert not (migration.revisions_dir() / "__init__.py").exists()


def test_the_sqlalchemy_schema_is_what_a_trial_creates(logged):
    logged("x", [1])
    engine = sqlalchemy.create_engine("sqlite:///declared.db")
    with engine.begin() as connection:
        schema.metadata.create_all(connection)
        connection.execute(sqlalchemy.text(schema.METRICS_VIEW))
    engine.dispose()
    assert layout("declared.db") == layout("proj/skelly.db")


def test_an_older_database_is_backed_up_then_migrated(logged, sql):
    logged("x", [1], project="100% proj")
    Path("100% proj/skelly.db").unlink()
    sql("CREATE TABLE alembic_version (version_num TEXT)", "100% proj")
    assert skelly.Project("100% proj").best("x", "max").value == 1
    assert sql("SELECT * FROM alembic_version", "100% proj") == [(database.REVISION,)]
    assert sql("SELECT value FROM metrics", "100% proj") == [(1,)]
    assert layout("100% proj/skelly.db.base.backup") == {}
