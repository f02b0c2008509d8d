"""Whatever was copied, restored or pruned meanwhile, a sync loses no weights and no correction."""

import errno
import itertools
import operator
import os
import shutil
import zipfile
from pathlib import Path

import pytest

import skelly
from skelly.cli.main import main
from skelly.folder.checkpoints.records import read_records
from skelly.folder.trial_dir import TrialDir
from skelly.remote import pushing
from skelly.remote.disk import DiskTrial
from skelly.remote.storage import StorageTrial
from skelly.sweep.backends.ray import mirror


def write(style, weights):
    """Return what to give `save_checkpoint`, for each way in which scripts keep their weights."""
    if style == "dict":
        return {"weights": weights}
    path = skelly.trial_dir() / ("last" if style.startswith("one") else f"weights-{weights}")
    if style.endswith("folder"):
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        for shard in range(3):
            (path / f"{weights}-{shard}").write_text(weights)
    else:
        path.write_text(weights)
    return path


def read(path):
    path = Path(path)
    if path.is_dir():
        (weights,) = {shard.read_text() for shard in path.iterdir()}
        return weights
    if zipfile.is_zipfile(path):
        return pytest.importorskip("torch").load(path, weights_only=True)["weights"]
    return path.read_text()


def step(style, iteration, run="a", **options):
    skelly.metric(iteration=iteration, loss=float(iteration + 1))
    state = write(style, f"{run}{iteration:03d}")
    skelly.save_checkpoint(state, iteration=iteration, **options)


def resumed_from(project):
    loaded = []
    with skelly.trial(project, resume="last"):
        start = skelly.restore_checkpoint(lambda path: loaded.append(read(path)))
    return start, loaded


def as_if_on_a_lost_machine(project):
    TrialDir(next(Path(project, "trials").iterdir())).mark_dead()
    return project


def cp_r(source, target):
    shutil.copytree(source, target, copy_function=shutil.copy)


STYLES = ["dict", "file", "folder", "one file", "one folder"]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("pushes", [1, 2])
def test_a_push_that_is_slower_than_the_saves_leaves_a_checkpoint(
    style, pushes, remote, pulled, monkeypatch
):
    iterations = itertools.count()

    def overtaken(method):
        def slow(*arguments):
            step(style, next(iterations), keep_last=1)
            return method(*arguments)

        return slow

    with skelly.trial("proj") as trial, monkeypatch.context() as patch:
        step(style, next(iterations), keep_last=1)
        patch.setattr(DiskTrial, "fetch", overtaken(DiskTrial.fetch))
        patch.setattr(StorageTrial, "store", overtaken(StorageTrial.store))
        for _ in range(pushes):
            newest = skelly.Project("proj").trial("last").checkpoints[-1].iteration
            with pushing.pushing(Path("proj"), remote, lambda: [trial.id]):
                pass
    assert not list(trial.dir.glob(".tmp-*"))
    pulled(remote)
    assert resumed_from(as_if_on_a_lost_machine("pulled")) == (newest + 1, [f"a{newest:03d}"])


@pytest.mark.parametrize("style", ["one file", "one folder"])
def test_a_push_between_a_write_and_its_record_spares_the_last_whole_one(
    style, remote, sync, pulled
):
    with skelly.trial("proj"):
        step(style, 0)
        sync("proj", remote)
        step(style, 1)
        write(style, "torn")
        sync("proj", remote)
        pulled(remote)
    assert resumed_from(as_if_on_a_lost_machine("pulled")) == (1, ["a000"])


@pytest.mark.parametrize("style", STYLES)
def test_rays_mirror_has_a_checkpoint_after_every_round(style, monkeypatch):
    monkeypatch.setattr(mirror, "BATCH_BYTES", 2000 if style == "dict" else 4)
    iterations = itertools.count()
    with skelly.trial("node") as trial:
        sender = mirror.Sender(trial.dir)
        receiver = mirror.Receiver(Path("proj/trials", trial.id), Path("staging"))
        for _ in range(3):
            step(style, newest := next(iterations), keep_last=1)
            for number, batch in enumerate(sender.batches()):
                if number < 3:
                    step(style, next(iterations), keep_last=1)
                receiver.receive(batch)
            (held,) = skelly.Project("proj").trial("last").checkpoints
            assert (held.iteration, read(held)) == (newest, f"a{newest:03d}")


def test_rays_mirror_holds_a_checkpoint_of_more_files_than_it_may_open():
    def save(iteration):
        (folder := trial.dir / f"weights-{iteration}").mkdir()
        for shard in range(300):
            (folder / str(shard)).write_bytes(bytes([iteration]) * 30_000)
        skelly.save_checkpoint(folder, iteration=iteration, keep_last=1)

    with skelly.trial("node") as trial, pytest.MonkeyPatch.context() as patch:
        patch.setattr(mirror, "BATCH_BYTES", 2**20)
        receiver = mirror.Receiver(Path("proj/trials", trial.id), Path("staging"))
        save(0)
        for number, batch in enumerate(mirror.Sender(trial.dir).batches()):
            if number == 0:
                save(1)
            receiver.receive(batch)
    assert [c.iteration for c in skelly.Project("proj").trial("last").checkpoints] == [0]


def without_weights(source, target):
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.ckpt", "weights-*", "last"))


def every_version(project):
    """Return the weights behind each record that still has them, abandoned or not."""
    folder = next(Path(project, "trials").iterdir())
    places = (
        record.locate(TrialDir(folder), thorough=True) for record in read_records(TrialDir(folder))
    )
    return sorted(read(place) for place in places if place)


def test_a_resume_with_every_checkpoint_missing_stops_and_supersedes_nothing():
    with skelly.trial("proj"):
        step("dict", 0)
        step("dict", 1)
    without_weights("proj", "copy")
    with pytest.raises(skelly.SkellyError, match=r"any of its 2 checkpoints: .*000001\.ckpt"):
        resumed_from("copy")
    assert skelly.Project("copy").metrics()["loss"].tolist() == [1, 2]


def test_a_copy_without_its_files_reuses_none_of_their_names(sync):
    with skelly.trial("proj") as trial:
        step("dict", 0, "a")
        step("dict", 1, "a")
    before = {path: path.read_bytes() for path in (trial.dir / "checkpoints").iterdir()}
    without_weights("proj", "copy")
    with skelly.trial("copy", resume="last"):
        step("dict", 0, "b")
        step("dict", 1, "b")
    sync("copy", "proj")
    assert {path: path.read_bytes() for path in before} == before
    assert every_version("proj") == ["a000", "a001", "b000", "b001"]
    assert main(["check", "proj"]) == 0


@pytest.mark.parametrize("style", ["one file", "one folder"])
def test_a_scripts_own_names_do_not_cost_the_weights_of_abandoned_work(style, remote, sync, pulled):
    def train(project, run, **options):
        with skelly.trial(project, **options):
            step(style, 0, run, monitor="loss")
            step(style, 1, run, monitor="loss")

    train("proj", "a")
    sync("proj", remote)
    without_weights("proj", "copy")
    train("copy", "b", resume="last")
    sync("copy", remote)
    assert "nothing to copy" in sync("copy", remote)
    pulled(remote)
    found = Path("pulled").glob("trials/*/replaced/*/*")
    assert sorted(map(read, found)) == ["a000", "a001"]
    assert resumed_from("pulled") == (2, ["b001"])
    assert main(["check", "pulled"]) == 0


def test_a_name_that_pruning_freed_does_not_cost_the_remote_its_checkpoint(remote, sync, pulled):
    with skelly.trial("proj"):
        for run in "abc":
            step("dict", 0, run, keep_last=1)
            sync("proj", remote)
    project = pulled(remote)
    assert [read(c) for c in project.trial("last").checkpoints] == ["a000", "b000", "c000"]
    assert main(["check", "pulled"]) == 0


def test_a_damaged_copy_of_a_checkpoint_is_mended_and_never_spreads(sync):
    with skelly.trial("proj") as trial:
        step("dict", 0)
    cp_r("proj", "copy")
    damaged = Path("copy/trials", trial.id, "checkpoints/000000.ckpt")
    damaged.write_bytes(b"cut")
    with skelly.trial("copy", resume="last"):
        pass
    sync("copy", "proj")
    assert every_version("proj") == ["a000"]
    sync("proj", "copy")
    assert read(damaged) == "a000"


@pytest.fixture
def table():
    def put(text, project=None):
        Path("table.csv").write_text(text)
        trial_dir = project and next(Path(project, "trials").iterdir())
        with skelly.reopen(trial_dir) if project else skelly.trial("proj"):
            return skelly.artifact("table.csv")

    return put


def table_in(project):
    return next(Path(project).glob("trials/*/artifacts/table.csv")).read_text()


def test_a_restored_backup_gets_the_correction_and_never_undoes_it(table, remote, sync, pulled):
    table("wrong")
    cp_r("proj", "backup")
    table("right", "proj")
    sync("proj", remote)
    cp_r("backup", "restored")
    for _ in range(2):
        for target in ("proj", remote):
            assert "the target has newer data" in sync("restored", target)
    pulled(remote)
    sync(remote, "restored")
    assert [table_in(project) for project in ("proj", "pulled", "restored")] == ["right"] * 3


def test_a_correction_outlives_a_resume_elsewhere_in_either_direction(table, sync):
    table("wrong")
    cp_r("proj", "copy")
    table("right", "proj")
    with skelly.trial("copy", resume="last"):
        skelly.metric(loss=1.0)
    cp_r("proj", "twin")
    sync("copy", "proj")
    sync("twin", "copy")
    assert (table_in("proj"), table_in("copy")) == ("right", "right")


def test_where_only_a_copys_times_could_decide_both_versions_stay(table, sync):
    artifact = table("wrong")
    cp_r("proj", "backup")
    artifact.write_text("right")
    cp_r("backup", "restored")
    Path("restored/trials", artifact.parts[-3], "notes.txt").write_text("new")
    for _ in range(2):
        assert "artifacts/table.csv" in sync("restored", "proj", code=1)
    assert (table_in("proj"), table_in("restored")) == ("right", "wrong")
    assert (artifact.parents[1] / "notes.txt").read_text() == "new"


def test_a_restored_backup_does_not_bring_back_an_old_name(logged, sync):
    trial = logged("loss", [1.0], name="old")
    cp_r("proj", "backup")
    assert main(["tag", "proj", trial.id, "--name", "new"]) == 0
    cp_r("backup", "restored")
    for _ in range(2):
        sync("restored", "proj")
    assert skelly.Project("proj").trial("last").name == "new"


def test_a_renamed_twin_leaves_none_of_its_rows_in_the_index(sync):
    def resume(project, *scores):
        with skelly.trial(project, resume="last") as resumed:
            skelly.restore_checkpoint({"weights": ""})
            for iteration, score in enumerate(scores, 1):
                skelly.metric(iteration=iteration, acc=score)
                skelly.save_checkpoint({"weights": str(score)}, iteration=iteration)
        # Times differ in their number of digits, and the lines must be as long on both sides.
        rows = (
            f'{{"iteration":{i},"logged_at":{i}.5,"values":{{"acc":{score}}}}}\n'
            for i, score in enumerate(scores, 1)
        )
        (resumed.dir / "metrics.2.jsonl").write_text("".join(rows))

    with skelly.trial("proj") as trial:
        skelly.save_checkpoint({"weights": "start"}, iteration=0)
    cp_r("proj", "copy")
    resume("proj", 0.5)
    resume("copy", 0.1, 0.2)
    assert skelly.Project("proj").best("acc").value == 0.5
    os.rename(trial.dir, trial.dir.with_name("mine"))
    sync("copy", "proj")
    frame = skelly.Project("proj").metrics()
    assert frame[frame["trial_id"] == trial.id]["acc"].tolist() == [0.1, 0.2]
    best = skelly.Project("proj").best("acc")
    assert (best.trial_id, read(best.checkpoint)) == ("mine", "0.5")


@pytest.mark.parametrize("host", ["", "localhost"])
def test_a_file_url_is_decoded(logged, sync, tmp_path, host):
    logged("loss", [1.0])
    sync("proj", (tmp_path / "a b%é").as_uri().replace("://", f"://{host}"))
    assert skelly.Project("a b%é").best("loss").value == 1


def test_a_filesystem_that_behaves_as_smb_does_is_synced_again(memory, monkeypatch, sync, pulled):
    class SMBOSError(OSError):
        """Has an error's number, but is not of its class."""

    def refusing(method, is_refused, number):
        def call(self, *paths, **options):
            if is_refused(self.exists(paths[-1])):
                raise SMBOSError(number, os.strerror(number))
            return method(self, *paths, **options)

        return call

    kind = type(memory)
    monkeypatch.setattr(kind, "mv", refusing(kind.mv, bool, errno.EEXIST))
    monkeypatch.setattr(kind, "cat_file", refusing(kind.cat_file, operator.not_, errno.ENOENT))
    with skelly.trial("proj"):
        skelly.metric(loss=1.0)
        sync("proj", "memory://share")
        skelly.metric(loss=0.5)
    sync("proj", "memory://share")
    assert pulled("memory://share").metrics()["loss"].tolist() == [1.0, 0.5]
    assert not [name for name in memory.store if ".tmp-" in name]


@pytest.mark.parametrize("order", [("proj", "copy"), ("copy", "proj")])
def test_parameters_added_by_reopen_outlive_a_resume_elsewhere(logged, sync, order):
    trial = logged("loss", [1.0], params={"lr": 1})
    cp_r("proj", "copy")
    with skelly.reopen(trial.dir) as reopened:
        reopened.update_params({"split": "test"})
    logged("loss", [0.5], project="copy", resume="last")
    for source, target in (order, order[::-1]):
        sync(source, target)
        assert skelly.Project(target).trial("last").params == {"lr": 1, "split": "test"}
        assert logged("loss", [], project=target, params={"lr": 1}, resume="auto").already_completed


def test_a_first_push_in_the_middle_of_a_write_sends_the_best_checkpoint(remote, sync, pulled):
    with skelly.trial("proj"):
        step("one file", 0, monitor="loss")
        step("one file", 1, monitor="loss")
        write("one file", "torn")
        sync("proj", remote)
        pulled(remote)
    assert resumed_from(as_if_on_a_lost_machine("pulled")) == (1, ["a000"])


def test_a_backup_that_trains_on_does_not_undo_a_correction_by_hand(table, sync):
    artifact = table("wrong")
    cp_r("proj", "restored")
    artifact.write_text("right")
    with skelly.trial("restored", resume="last"):
        skelly.metric(loss=1.0)
    assert "artifacts/table.csv" in sync("restored", "proj", code=1)
    assert table_in("proj") == "right"
    assert skelly.Project("proj").best("loss").value == 1


def test_an_old_artifact_copied_over_its_correction_does_not_destroy_it(table, sync):
    artifact = table("wrong")
    shutil.copy(artifact, "backup.csv")
    table("right", "proj")
    sync("proj", "copy")
    shutil.copy("backup.csv", Path("copy", artifact.relative_to(Path("proj").absolute())))
    assert "replaced/" in sync("copy", "proj")
    assert [path.read_text() for path in artifact.parents[1].glob("replaced/*/*")] == ["right"]


def test_a_move_that_fails_leaves_the_remote_its_file(memory, monkeypatch, sync, pulled):
    move = type(memory).mv

    def failing(self, source, target):
        if target.endswith("metrics.jsonl") and not source.endswith(".old"):
            number = errno.EEXIST if self.exists(target) else errno.EIO
            raise OSError(number, os.strerror(number))
        move(self, source, target)

    with skelly.trial("proj"):
        skelly.metric(loss=1.0)
        sync("proj", "memory://share")
        skelly.metric(loss=0.5)
    monkeypatch.setattr(type(memory), "mv", failing)
    sync("proj", "memory://share", code=1)
    assert pulled("memory://share").metrics()["loss"].tolist() == [1.0]
