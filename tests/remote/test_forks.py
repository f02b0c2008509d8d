"""A fork holds its parent's checkpoint, and a sync does not carry that once for each fork."""

import os
import shutil
from pathlib import Path

import pytest

import skelly
from skelly.folder import forks
from skelly.folder.trial_dir import TrialDir
from skelly.remote.disk import Disk
from skelly.remote.pushing import pushing
from skelly.remote.syncing import open_side, sync, sync_trial
from skelly.sweep.backends.ray.mirror import Receiver, Sender

SIZE = 100_000


def fork(number):
    with skelly.trial("proj", {"number": number}, fork="base@0") as trial:
        skelly.restore_checkpoint(lambda path: None)
    return trial


@pytest.fixture(params=["skellys", "scripts"])
def family(request):
    """A parent, whose checkpoint is skelly's own file or a script's folder, and three forks."""
    with skelly.trial("proj", name="base") as parent:
        skelly.metric(iteration=0, loss=1.0)
        if request.param == "skellys":
            weights = skelly.save_checkpoint({"weights": "w" * SIZE}, iteration=0)
        else:
            (weights := parent.dir / "last").mkdir()
            (weights / "shard").write_text("w" * SIZE)
            skelly.save_checkpoint(weights, iteration=0)
        (generators := TrialDir(parent.dir).generators(1, 0)).mkdir(parents=True)
        (generators / "1").write_text("g" * SIZE)
    return parent, weights, [fork(number) for number in range(3)]


def crossing(source, target, **options):
    """Sync, and count the large files that crossed."""
    outcomes = list(sync(open_side(source), open_side(target), **options))
    assert [outcome.problem for outcome in outcomes] == [None] * len(outcomes)
    return sum(size >= SIZE for outcome in outcomes for size in outcome.sent.values())


def stored(project):
    """Count the large files in a folder, and each file with several names once."""
    stats = [path.stat() for path in Path(project, "trials").rglob("*") if path.is_file()]
    return len({stat.st_ino for stat in stats if stat.st_size >= SIZE})


def held(project, trial):
    folder = Path(project, "trials", trial.id, "records")
    found = (path for path in folder.glob("parent*/**/*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in found}


def are_whole(project, trials):
    return all(len(held(project, t)) == 2 and held(project, t) == held("proj", t) for t in trials)


def test_the_weights_and_the_generators_cross_once_each_way(family, remote):
    _, weights, children = family
    assert crossing("proj", remote, dry_run=True) == crossing("proj", remote) == 2
    assert (crossing(remote, "pulled"), crossing(remote, "pulled")) == (2, 0)
    assert are_whole("pulled", children)
    # The script may write over its own file, so no fork's is a link to that.
    assert stored("pulled") == 2 + weights.is_dir()


@pytest.mark.parametrize("is_gone", [False, True])
def test_forks_share_what_their_parent_no_longer_has(family, remote, is_gone):
    parent, weights, children = family
    gone = parent.dir if is_gone else weights
    shutil.rmtree(gone) if gone.is_dir() else gone.unlink()
    assert (crossing("proj", remote), crossing(remote, "pulled")) == (2, 2)
    children.append(fork(3))
    assert crossing("proj", remote, dry_run=True) == 0
    assert (crossing("proj", remote), crossing(remote, "pulled")) == (0, 0)
    assert are_whole("pulled", children) and stored("pulled") == 2


def test_a_fork_that_is_synced_alone_is_whole(family, remote):
    child = family[2][1]
    assert sync_trial(Disk("proj"), open_side(remote), child.id).problem is None
    assert crossing(remote, "pulled") == 2 and are_whole("pulled", [child])
    assert os.listdir("pulled/trials") == [child.id]


def test_pushed_forks_take_what_is_there(family, memory, monkeypatch):
    uploads, put_file = [], type(memory).put_file

    def counting(self, path, *rest, **options):
        uploads.append(os.path.getsize(path))
        put_file(self, path, *rest, **options)

    monkeypatch.setattr(type(memory), "put_file", counting)
    with pushing("proj", "memory://mirror", lambda: [child.id for child in family[2]]):
        pass
    assert sum(size >= SIZE for size in uploads) == 2


def test_a_fork_does_not_take_other_bytes_by_the_same_name(family, remote):
    _, weights, children = family
    file = weights / "shard" if weights.is_dir() else weights
    other = file.with_name("other")
    other.write_bytes(b"x" * file.stat().st_size)
    other.replace(file)
    crossing("proj", remote)
    crossing(remote, "pulled")
    assert are_whole("pulled", children)


def test_a_copied_project_shares_them_again(family):
    shutil.copytree("proj", "plain", copy_function=shutil.copyfile)
    crossing("plain", "pulled")
    assert are_whole("pulled", family[2])
    for generators in Path("pulled").glob("trials/*/records/*generators*/1"):
        generators.unlink()  # No hash vouches for these, and the copy has lost their times.
    assert stored("pulled") == 1 + family[1].is_dir()
    crossing("plain", "pulled")
    assert not any(outcome.sent for outcome in sync(Disk("plain"), Disk("pulled")))


def test_records_that_name_each_other_as_parents_do_not_hang_a_sync(family):
    one, other, _ = family[2]
    for child, parent in ((one, other), (other, one)):
        with TrialDir(child.dir).updating() as record:
            forks.Fork.of(record).raw["lineage"][-1]["trial_id"] = parent.id
    crossing("proj", "pulled")
    assert are_whole("pulled", [one, other])


def test_a_fork_that_comes_back_from_a_ray_node_shares_them(family):
    parent, weights, children = family
    assert sync_trial(Disk("proj"), Disk("head"), parent.id).problem is None
    for child in children:
        receiver = Receiver(Path("head/trials", child.id), Path("staging"))
        for batch in Sender(child.dir).batches():
            receiver.receive(batch)
    assert are_whole("head", children) and stored("head") == 2 + weights.is_dir()
