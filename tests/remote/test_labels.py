"""Names, tags and notes in copies of a trial that are edited apart and then synced."""

import itertools
import json
import os
import random
import shutil
import time
from pathlib import Path

import pytest

import skelly
from skelly.cli.main import main
from skelly.folder import labels, notes
from skelly.folder.trial_dir import TrialDir
from skelly.remote.disk import Disk
from skelly.remote.pushing import pushing
from skelly.remote.syncing import sync_trial
from skelly.sweep.backends.ray.mirror import Receiver, Sender

DAY_NS = 86_400 * 10**9


def folder(project):
    [path] = Path(project, "trials").iterdir()
    return TrialDir(path)


def state(project):
    record = folder(project).read()
    return record.name, record.tags, [note.text for note in notes.read_notes(folder(project))]


def tag(project, *flags):
    assert main(["tag", project, "last", *flags]) == 0


def as_released(project, **changes):
    """Edit as skelly 0.1.0 does, which keeps the keys that it does not know."""
    path = folder(project).record_file
    stored = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({k: v for k, v in stored.items() if (k, v) != ("edits", None)}))


@pytest.fixture
def copies(logged, sync):
    logged("loss", [1.0], name="first", tags=["draft", "cnn"], project="a")
    sync("a", "b")


@pytest.fixture
def set_clock(monkeypatch):
    real = time.time_ns
    return lambda days: monkeypatch.setattr(time, "time_ns", lambda: real() + days * DAY_NS)


@pytest.mark.parametrize("is_from_release", [False, True])
def test_edits_hold_in_both_directions_and_through_a_third_copy(
    copies, remote, sync, is_from_release
):
    def exchange():
        for pair in [("b", remote), (remote, "a"), ("a", remote), (remote, "b")]:
            sync(*pair)
        assert state("a") == state("b")
        assert "nothing to copy" in sync("a", "b") and "nothing to copy" in sync("b", "a")
        return state("a")

    for project in "ab" * is_from_release:
        as_released(project, edits=None)
    exchange()
    tag("a", "--remove", "draft", "--name", "second")
    os.utime(folder("a").record_file, (1, 1))
    for project in "ab":
        assert main(["note", project, "last", f"from {project}"]) == 0
    assert exchange() == ("second", ["cnn"], ["from a", "from b"])
    tag("b", "--add", "draft", "--name", "")
    assert exchange() == (None, ["cnn", "draft"], ["from a", "from b"])


def test_an_edit_beats_one_that_it_saw_whatever_the_clocks_say(copies, sync, set_clock):
    set_clock(400)
    tag("a", "--add", "paper", "--name", "early")
    main(["note", "a", "last", "question"])
    sync("a", "b")
    set_clock(-400)
    tag("b", "--remove", "paper", "--name", "late")
    main(["note", "b", "last", "answer"])
    sync("a", "b")
    sync("b", "a")
    assert state("a") == state("b") == ("late", ["draft", "cnn"], ["question", "answer"])


def test_of_edits_made_apart_the_later_wins_even_if_it_changed_nothing_there(
    copies, sync, set_clock
):
    tag("a", "--remove", "draft", "--name", "second")
    set_clock(1)
    tag("b", "--add", "draft", "--name", "first")
    sync("a", "b")
    sync("b", "a")
    assert state("a") == state("b") == ("first", ["cnn", "draft"], [])


def test_edits_and_notes_of_a_copy_that_is_behind_reach_one_that_was_resumed(copies, sync):
    tag("a", "--remove", "draft", "--name", "second")
    main(["note", "a", "last", "promising"])
    with skelly.trial("b", resume="last", name="first", tags=["draft"]) as trial:
        trial.metric(loss=0.5)
    sync("a", "b")
    sync("b", "a")
    assert state("a") == state("b") == ("second", ["cnn"], ["promising"])


@pytest.mark.parametrize("name", ["third", None])
@pytest.mark.parametrize("was_edited", [False, True])
def test_an_edit_by_the_released_skelly_beats_what_it_saw(copies, sync, name, was_edited):
    if was_edited:
        tag("a", "--remove", "cnn", "--add", "draft", "--name", "second")
        sync("a", "b")
    as_released("b", name=name, tags=["cnn", "new"])
    sync("a", "b")
    sync("b", "a")
    assert state("a") == state("b") == (name, ["cnn", "new"], [])


@pytest.mark.parametrize("changes", [{}, {"edits": None}])
def test_two_names_that_nothing_orders_both_stay_until_one_is_given_again(copies, sync, changes):
    for project in "ab":
        as_released(project, name=project, tags=["cnn", project], **changes)
    assert "skelly tag --name" in sync("a", "b") and "skelly tag --name" in sync("b", "a")
    assert [state(project)[0] for project in "ab"] == ["a", "b"]
    assert sorted(state("a")[1]) == sorted(state("b")[1]) == ["a", "b", "cnn"]
    tag("a", "--name", "a")
    assert "skelly tag --name" not in sync("a", "b")
    assert state("b")[0] == "a"


@pytest.mark.parametrize("edits", [7, {"name": "x"}, {"name": [2**63, 0, ""]}, {"name": [1]}])
def test_damaged_edits_lose_no_label(copies, sync, edits):
    as_released("a", edits=edits)
    tag("a", "--add", "paper")
    sync("a", "b")
    assert state("b") == ("first", ["draft", "cnn", "paper"], [])


def test_nothing_is_left_of_a_removed_tags_text(copies):
    tag("a", "--remove", "draft", "--name", "")
    assert not {"draft", "first"} & set(folder("a").record_file.read_text().split('"'))


def test_a_push_keeps_what_was_edited_at_the_remote(memory, sync):
    url, ids = "memory://bucket", []
    with pushing("node", url, lambda: ids), skelly.trial("node", tags=["draft"]) as trial:
        ids.append(trial.id)
        sync("node", url)
        sync(url, "laptop")
        tag("laptop", "--remove", "draft", "--name", "mine")
        main(["note", "laptop", "last", "seen"])
        sync("laptop", url)
        trial.note("ending")
    sync(url, "fresh")
    assert state("fresh") == ("mine", [], ["seen", "ending"])
    assert folder("fresh").status() == "completed"


def test_a_ray_mirror_keeps_what_was_edited_at_the_driver():
    def mirror():
        for batch in sender.batches():
            receiver.receive(batch)

    with skelly.trial("node", name="first", tags=["draft", "cnn"]) as trial:
        sender, receiver = Sender(trial.dir), Receiver(f"proj/trials/{trial.id}", Path("staging"))
        mirror()
        tag("proj", "--remove", "draft", "--add", "paper", "--name", "mine")
        main(["note", "proj", "last", "seen"])
        trial.update_params({"classes": 10})
        mirror()
        trial.note("ending")
    mirror()
    assert state("proj") == ("mine", ["cnn", "paper"], ["seen", "ending"])
    record = folder("proj").read()
    assert (record.status, record.params) == ("completed", {"classes": 10})


@pytest.mark.parametrize("seed", range(8))
def test_copies_converge_whatever_the_order_of_syncs(logged, monkeypatch, seed):
    """The model knows only which edits each copy had seen. The clocks are wrong, and often tie."""
    draw, sites = random.Random(seed), "abc"
    trial = logged("loss", [1.0], project="start/a", name="first", tags=["x", "y"])
    for site in "bc":
        shutil.copytree("start/a", f"start/{site}")
    monkeypatch.setattr(time, "time_ns", lambda: draw.choice([1, 1, 2, 3]) * DAY_NS)

    def send(root, source, target):
        outcome = sync_trial(Disk(f"{root}/{source}"), Disk(f"{root}/{target}"), trial.id)
        assert outcome.problem is None
        return outcome.sent

    edits = [("name", "first"), ("x", True), ("y", True), ("z", False)]
    seen = {site: set(range(len(edits))) for site in sites}
    overruled, written = set(), []
    for step in range(30):
        site, other = draw.sample(sites, 2)
        what = draw.choice(["sync", "sync", "note", "name", *"xyz"])
        if what == "sync":
            send("start", site, other)
            seen[other] |= seen[site]
        elif what == "note":
            written.append(notes.add_note(folder(f"start/{site}"), f"note {step}").text)
        else:
            with folder(f"start/{site}").updating() as record:
                if what == "name":
                    value = draw.choice([None, f"name {step}"])
                    labels.relabel(record, name=value or "", insist=True)
                else:
                    value = what not in record.tags
                    labels.relabel(record, **{"add" if value else "remove": [what]})
            overruled |= {index for index in seen[site] if edits[index][0] == what}
            seen[site].add(len(edits))
            edits.append((what, value))

    ends, pairs = [], list(itertools.permutations(sites, 2))
    for root in ("one", "two", "three"):
        shutil.copytree("start", root)
        for pair in draw.sample(pairs, len(pairs)):
            send(root, *pair)
        assert not any(send(root, *pair) for pair in pairs)
        ends += [state(f"{root}/{site}") for site in sites]
    assert ends == ends[:1] * 9
    name, tags, texts = ends[0]
    standing = {edit for index, edit in enumerate(edits) if index not in overruled}
    assert {("name", name), *((each, each in tags) for each in "xyz")} <= standing
    assert sorted(texts) == sorted(written)
