"""What must hold after any kill."""

import contextlib
import sqlite3

from ledger import Aim
from victims import KEEP_LAST, ROWS_PER_ITERATION, SCORES, WEIGHTS, text_of, train

import skelly
from skelly.folder.project_dir import ProjectDir
from skelly.upkeep.checking import check_project
from skelly.upkeep.collecting import collect, find_garbage


def examine(ledger, project, had_older_database):
    """Check the project as the kill left it, then collect, resume to the end and check again."""
    if not ProjectDir(project).trial_ids():
        assert not ledger.started
        train(Aim(ledger), project)
    checkup = check_project(project)
    assert not checkup.damage, checkup.damage
    _check_rows(ledger, project)
    _check_checkpoints(ledger, project, pruned=False)
    if had_older_database:
        for name in ("skelly.db", "skelly.db.base.backup"):
            assert _query(project / name, "SELECT * FROM notes") == [("mine",)]

    collect(find_garbage(skelly.Project(project)))
    train(Aim(ledger), project, resume="last")
    assert ledger.rows == len(SCORES) * ROWS_PER_ITERATION
    _check_rows(ledger, project)
    _check_checkpoints(ledger, project, pruned=True)
    findings = check_project(project).findings
    assert all(finding.kind == "torn_line" and not finding.is_damage for finding in findings), (
        findings
    )
    return sorted({finding.kind for finding in checkup.findings})


def _query(database, statement):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        return connection.execute(statement).fetchall()


def _check_rows(ledger, project):
    opened = skelly.Project(project)
    (status,) = opened.trials()["status"]
    ending = "completed" if ledger.finished else "failed" if ledger.failed else None
    assert status in ([ending] if ending else ["dead", "completed"]), status
    frame = opened.metrics()
    # The call in progress may have been written, and a resume may have given rows up.
    allowed = {
        ledger.rows,
        ledger.saves * ROWS_PER_ITERATION if ledger.resuming else ledger.rows + 1,
    }
    assert len(frame) in allowed, (len(frame), allowed)
    if status == "completed":
        assert len(frame) == len(SCORES) * ROWS_PER_ITERATION
    expected = [(n // ROWS_PER_ITERATION, n, text_of(n)) for n in range(len(frame))]
    if expected:
        assert list(frame[["iteration", "n", "text"]].itertuples(index=False)) == expected
    database = project / "skelly.db"
    for column, name in ((1, "n"), (2, "text")):
        found = _query(
            database, f"SELECT iteration, value FROM metrics WHERE name = '{name}' ORDER BY row"
        )
        assert found == [(row[0], row[column]) for row in expected]
    assert _query(database, "SELECT status, row_count FROM trials") == [(status, len(frame))]
    assert _query(database, "PRAGMA integrity_check") == [("ok",)]


def _iteration_in(path):
    weights = skelly.load_checkpoint(path)["model"]["weights"]
    assert len(weights) == WEIGHTS and weights.eq(weights[0]).all()
    return int(weights[0])


def _best_of(count):
    return max(range(count), key=SCORES.__getitem__, default=None)


def _check_checkpoints(ledger, project, *, pruned):
    opened = skelly.Project(project)
    trial = opened.trial("last")
    listed = [checkpoint.iteration for checkpoint in trial.checkpoints]
    assert [_iteration_in(checkpoint.path) for checkpoint in trial.checkpoints] == listed
    assert listed == sorted(set(listed))
    saves = listed[-1] + 1 if listed else 0
    assert saves in (ledger.saves, ledger.saves + 1)
    if saves:
        assert _best_of(saves) in listed
        assert pruned or set(range(saves)[-KEEP_LAST:]) <= set(listed)
    link = trial.dir / "best.ckpt"
    held = _iteration_in(link) if link.exists() else None
    assert held in (_best_of(ledger.saves), _best_of(saves))
    if scored := len(opened.metrics()) // ROWS_PER_ITERATION:
        best = opened.best("val_acc")
        assert (best.iteration, best.value) == (_best_of(scored), max(SCORES[:scored]))
        weights = best.checkpoint and _iteration_in(best.checkpoint)
        assert weights == (best.iteration if best.iteration < saves else None)
    if pruned:
        assert not trial.saved_by_hand
