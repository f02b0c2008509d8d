import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

import skelly
from skelly.cli.main import main
from skelly.folder.record import Attempt
from skelly.folder.trial_dir import TrialDir
from skelly.remote.disk import DiskTrial
from skelly.remote.storage import StorageTrial


def contents(folder):
    files = (path for path in Path(folder, "trials").rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def losses(project):
    return skelly.Project(project).metrics()["loss"].tolist()


def add_attempt(trial_dir, loss):
    with TrialDir(trial_dir).updating() as record:
        attempt = Attempt.new(2, None)
        attempt.status, attempt.ended_at = "completed", attempt.started_at
        record.add_attempt(attempt)
    append_row(trial_dir / "metrics.2.jsonl", loss)


def append_row(journal, loss):
    with journal.open("a") as stream:
        print(json.dumps({"iteration": 9, "logged_at": 1.0, "values": {"loss": loss}}), file=stream)


@pytest.fixture
def trial(save):
    with skelly.trial("proj") as trial:
        for iteration, loss in enumerate([0.5, 0.2, 0.4]):
            save(loss, iteration)
        Path("notes.txt").write_text("first")
        skelly.artifact("notes.txt", "données [1]*.txt")
    return trial


def test_a_round_trip_is_exact_and_names_its_own_best_checkpoint(trial, remote, sync, pulled):
    assert "of 1 trial" in sync("proj", remote)
    best = pulled(remote).best("loss")
    assert contents("pulled") == contents("proj")
    assert best.checkpoint.is_relative_to(Path("pulled").absolute())
    assert best.checkpoint.read_text() == "0.2"
    assert main(["check", "pulled"]) == 0


def test_a_second_run_moves_nothing_in_any_direction(trial, remote, sync):
    sync("proj", remote)
    sync(remote, "other")
    shutil.copytree("proj", "new-times", copy_function=shutil.copy)
    for pair in itertools.permutations(["proj", remote, "other", "new-times"], 2):
        assert "nothing to copy" in sync(*pair)


def test_a_dry_run_lists_the_files_and_writes_none(trial, remote, sync, memory):
    listed = sync("proj", remote, "--dry_run")
    assert "weights-1.txt" in listed
    assert not Path("mirror").exists() and not memory.store
    assert listed.splitlines()[-1].replace("Would copy", "Copied") in sync("proj", remote)


def test_the_index_drafts_and_dot_folders_stay_behind(trial, sync):
    expected = contents("proj")
    for name in (".tmp-1.ckpt", ".cache/file", "../.tmp-2/trial.json", "../../.sweeps/job", "stop"):
        (trial.dir / name).parent.mkdir(exist_ok=True)
        (trial.dir / name).write_text("local")
    sync("proj", "mirror")
    assert os.listdir("mirror") == ["trials"]
    assert contents("mirror") == expected


def test_nothing_is_deleted(trial, remote, sync, pulled, logged):
    sync("proj", remote)
    before = contents("proj")
    shutil.rmtree(trial.dir / "artifacts")
    sync("proj", remote)
    shutil.rmtree(trial.dir)
    logged("loss", [1.0])
    sync("proj", remote)
    pulled(remote)
    assert contents("pulled") == before | contents("proj")


def test_a_growing_trial_is_followed_and_an_old_copy_never_wins(remote, sync, save):
    with skelly.trial("proj"):
        save(0.5, 0, "last.txt")
        sync("proj", remote)
        sync(remote, "early")
        sync(remote, "follower")
        assert losses("follower") == [0.5]
        save(0.1, 1, "last.txt")
    sync("proj", remote)
    for path in Path("early").rglob("*"):
        os.utime(path, (2**32, 2**32))
    assert "the target has newer data" in sync("early", remote)
    sync(remote, "follower")
    assert losses("follower") == [0.5, 0.1]
    assert skelly.Project("follower").trials()["status"].tolist() == ["completed"]
    assert skelly.Project("follower").best("loss").checkpoint.read_text() == "0.1"
    assert main(["check", "follower"]) == 0


def test_a_later_attempt_wins_whatever_the_clocks_say(trial, remote, sync, pulled):
    sync("proj", remote)
    add_attempt(trial.dir, 0.05)
    for path in trial.dir.rglob("*"):
        os.utime(path, (1000, 1000))
    assert "the target has newer data" in sync(remote, "proj")
    sync("proj", remote)
    assert pulled(remote).best("loss").value == 0.05


@pytest.mark.parametrize(
    ("here", "there"),
    [
        (add_attempt, add_attempt),
        (add_attempt, lambda folder, loss: append_row(folder / "metrics.jsonl", loss)),
        (lambda folder, loss: append_row(folder / "metrics.jsonl", loss),) * 2,
    ],
)
def test_a_diverged_trial_is_left_alone_and_the_rest_go(trial, remote, sync, logged, here, there):
    sync("proj", "other")
    here(trial.dir, 0.01)
    there(Path("other/trials", trial.id), 0.02)
    sync("other", remote)
    before = contents("proj")
    logged("loss", [1.0], project="other")
    sync("other", remote)
    printed = sync(remote, "proj", code=1)
    assert f"Trial {trial.id}: It has diverged" in printed
    assert {k: v for k, v in contents("proj").items() if trial.id in k} == before
    assert len(os.listdir("proj/trials")) == 2


def test_tags_and_reopened_rows_from_both_sides_are_merged(trial, remote, sync):
    sync("proj", "other")
    for project in ("proj", "other"):
        assert main(["tag", project, trial.id, "--add", project]) == 0
        append_row(Path(project, "trials", trial.id, f"metrics.1.reopen-{project}.jsonl"), 7.0)
        sync(project, remote)
    sync(remote, "proj")
    assert TrialDir(trial.dir).read().tags == ["proj", "other"]
    assert len(list(trial.dir.glob("metrics.1.reopen-*"))) == 2


def test_a_replaced_artifact_of_the_same_size_goes_one_way_only(trial, remote, sync):
    sync("proj", remote)
    sync(remote, "other")
    [artifact] = (trial.dir / "artifacts").iterdir()
    artifact.write_text("later")
    assert "the target has newer data" in sync(remote, "proj")
    sync("proj", remote)
    sync(remote, "other")
    assert Path("other/trials", trial.id, "artifacts", artifact.name).read_text() == "later"


@pytest.mark.parametrize("is_known", [False, True])
def test_a_cut_after_any_file_leaves_a_readable_target(
    remote, sync, save, pulled, monkeypatch, is_known
):
    with skelly.trial("proj"):
        save(0.5, 0)
        if is_known:
            sync("proj", remote)
        save(0.2, 1)
    stores = []

    def cut_at_the_second(store):
        def cutting(self, name, fill, modified_ns):
            def half(path):
                path.write_bytes(b"{")
                raise OSError(28, "No space left on device")

            stores.append(name)
            store(self, name, half if len(stores) == 2 else fill, modified_ns)

        return cutting

    for cuts in itertools.count():
        stores.clear()
        with monkeypatch.context() as patch:
            for kind in (DiskTrial, StorageTrial):
                patch.setattr(kind, "store", cut_at_the_second(kind.store))
            code = main(["sync", "proj", remote])
        shutil.rmtree("seen", ignore_errors=True)
        main(["sync", remote, "seen"])
        if Path("seen").exists():
            best = skelly.Project("seen").best("loss")
            assert best.checkpoint is None or best.checkpoint.read_text() == str(best.value)
            if skelly.Project("seen").trials()["status"].tolist() == ["completed"]:
                assert best.checkpoint.read_text() == "0.2"
        if code == 0:
            break
        assert cuts < 50
    assert cuts >= 3
    pulled(remote)
    assert contents("pulled") == contents("proj")


def test_a_checkpoint_pruned_during_the_copy_is_skipped(trial, sync, monkeypatch):
    fetch = DiskTrial.fetch

    def prune_then_fetch(self, name, path):
        for doomed in ("records/checkpoint-1-1.json", "weights-0.txt"):
            (trial.dir / doomed).unlink(missing_ok=True)
        fetch(self, name, path)

    monkeypatch.setattr(DiskTrial, "fetch", prune_then_fetch)
    sync("proj", "mirror")
    assert contents("mirror") == contents("proj")


def test_remote_names_cannot_leave_the_target(trial, sync, memory, tmp_path):
    sync("proj", "memory://mirror")
    for name in ("../../../escaped", "..\\..\\..\\escaped", "C:\\escaped"):
        memory.pipe(f"/mirror/trials/{trial.id}/{name}", b"x")
    assert "would leave its trial" in sync("memory://mirror", "deep/pulled")
    assert not list(tmp_path.rglob("*escaped"))
    assert contents("deep/pulled") == contents("proj")


def test_links_out_of_the_project_are_neither_read_nor_written(trial, sync):
    expected = contents("proj")
    Path("outside").mkdir()
    Path("outside/private").write_text("private")
    (trial.dir / "file").symlink_to(Path("outside/private").absolute())
    (trial.dir / "folder").symlink_to(Path("outside").absolute())
    assert "leads out of the project" in sync("proj", "mirror")
    assert contents("mirror") == expected

    artifacts = Path("mirror/trials", trial.id, "artifacts")
    shutil.rmtree(artifacts)
    artifacts.symlink_to(Path("outside").absolute())
    assert "leads out of the project" in sync("proj", "mirror", code=1)
    assert os.listdir("outside") == ["private"]


def test_a_damaged_record_is_named_and_replaces_nothing(trial, sync):
    sync("proj", "mirror")
    before = contents("mirror")
    (trial.dir / "trial.json").write_text("{")
    assert f"{trial.dir}/trial.json is damaged" in sync("proj", "mirror", code=1)
    assert contents("mirror") == before


@pytest.mark.parametrize(
    ("source", "target", "code", "message"),
    [
        ("missing", "proj", 1, "There are no trials in"),
        ("memory://missing", "proj", 1, "There are no trials in memory://missing"),
        ("proj", "./proj/", 2, "both the source and the target"),
        ("proj", "notes.txt", 1, "notes.txt as a project"),
        ("proj", "", 2, "not an empty name"),
        ("proj", "s3:/bucket", 2, "two slashes"),
        ("proj", "s3://", 2, "names no bucket"),
        ("proj", "memroy://me:hunter2@x", 2, "Did you mean 'memory'"),
        ("proj", "s3://me:hunter2/a@b@bucket/path", 2, "Set AWS_ACCESS_KEY_ID"),
        ("proj", "https://127.0.0.1/x?sig=hunter2", 2, "is a web address"),
    ],
)
def test_a_bad_place_gets_one_message(trial, sync, source, target, code, message):
    [line] = sync(source, target, code=code).splitlines()
    assert message in line
    assert "hunter2" not in line


def test_a_pulled_trial_resumes_and_its_new_work_comes_home(remote, sync):
    with pytest.raises(KeyboardInterrupt), skelly.trial("proj") as trial:
        skelly.metric({"loss": 0.5}, iteration=0)
        skelly.save_checkpoint({"weight": 1}, iteration=0, monitor="loss")
        raise KeyboardInterrupt
    sync("proj", remote)
    sync(remote, "cluster")
    with skelly.trial("cluster", resume=trial.id):
        skelly.restore_checkpoint(state := {"weight": 0})
        assert state["weight"] == 1
        skelly.metric({"loss": 0.1}, iteration=1)
        skelly.save_checkpoint({"weight": 2}, iteration=1, monitor="loss")
    sync("cluster", remote)
    sync(remote, "proj")
    assert losses("proj") == [0.5, 0.1]
    assert contents("proj") == contents("cluster")
    assert main(["check", "proj"]) == 0
