"""A fork: a new trial that goes on from another's checkpoint."""

import json
import shutil

import pytest
import torch

import skelly
from skelly import SkellyError


def train(params=None, *, until=8, keep_last=None, restores=True, fails=False, **options):
    with skelly.trial("proj", params, **options) as trial:
        state = {"weight": torch.zeros(())}
        for step in range(skelly.restore_checkpoint(state) if restores else 0, until):
            state["weight"] += trial.params["lr"] * torch.rand(())
            skelly.metric(iteration=step, score=state["weight"])
            if step % 2:
                skelly.save_checkpoint(state, iteration=step, keep_last=keep_last)
        if fails:
            raise KeyError
    return trial


def base(**options):
    return train({"lr": 1.0, "width": 4}, **{"name": "base", "seed": 3} | options)


def scores(trial):
    rows = skelly.Project("proj").metrics(["score"])
    return rows[rows.trial_id == trial.id].set_index("iteration").score.to_dict()


def curve(trial, x="iteration"):
    from skelly.postprocess.curves import trial_points
    from skelly.postprocess.view import View

    axis, index = x.replace("time", "logged_at"), skelly.Project("proj").index
    found = View.read(
        index, lambda view: trial_points(view.branch(trial.id), "score", axis).curve()
    )
    return dict(zip(found.x.tolist(), found.y.tolist(), strict=True))


def kind_of(call):
    with pytest.raises(SkellyError) as raised:
        call()
    return raised.value.kind


def test_an_unchanged_fork_repeats_its_parent_and_holds_only_its_own_rows():
    parent = base()
    fork = train(fork="base@3")
    assert fork.params == {"lr": 1.0, "width": 4, "seed": 3}
    assert scores(fork) == {step: value for step, value in scores(parent).items() if step > 3}
    stored = skelly.Project("proj").trial(fork.id)
    assert (stored.parent.trial_id, stored.parent.iteration) == (parent.id, 3) == fork.parent
    assert [each.iteration for each in stored.checkpoints] == [5, 7]
    assert not stored.saved_by_hand
    assert parent.parent is skelly.Project("proj").trial("base").parent is None


def test_by_default_it_goes_on_from_the_last_checkpoint_and_numbers_rows_from_there():
    base()
    with skelly.trial("proj", {"lr": 2}, fork="base") as fork:
        assert skelly.restore_checkpoint({"weight": None}) == 8
        skelly.metric(score=1.0)
    assert (scores(fork), fork.params["lr"], fork.parent.iteration) == ({8: 1.0}, 2, 7)


def test_a_given_value_replaces_the_whole_of_an_inherited_section():
    train({"lr": 1, "model": {"depth": 2, "width": 3}, "data": "a"}, name="base")
    fork = train({"model": "tiny", "data": {"name": "b"}}, fork="base")
    assert fork.params == {"lr": 1, "model": "tiny", "data.name": "b"}


def test_the_parents_seed_makes_the_same_draws_before_the_restore():
    with skelly.trial("proj", seed=5, name="base"):
        split = torch.randperm(20).tolist()
        skelly.save_checkpoint({"weight": 0}, iteration=0)
    with skelly.trial("proj", fork="base"):
        assert torch.randperm(20).tolist() == split


def test_another_seed_gives_another_run():
    base()
    runs = [scores(train(fork="base@3", seed=seed)) for seed in (3, 4, 4, 5)]
    assert runs[1] == runs[2]
    assert len({each[7] for each in runs}) == 3


def test_a_missing_checkpoint_is_an_error_that_lists_those_there_are():
    base()
    with pytest.raises(SkellyError, match="1, 3, 5, 7") as raised:
        train(fork="base@4")
    assert raised.value.kind == "no_checkpoint"
    train({"lr": 1}, until=1, name="bare")
    assert kind_of(lambda: train(fork="bare")) == "no_checkpoint"
    assert kind_of(lambda: train(fork="nobody@3")) == "no_trial"
    assert kind_of(lambda: train(fork=3)) == "invalid"
    assert len(skelly.Project("proj").trials()) == 2


def test_a_changed_checkpoint_is_never_forked():
    path = base().dir / "checkpoints" / "000003.ckpt"
    torch.save({"weight": torch.ones(())}, path)
    assert kind_of(lambda: train(fork="base@3")) == "no_checkpoint"


@pytest.mark.parametrize("until", [5, 6], ids=["before its first save", "after it"])
@pytest.mark.parametrize("resume", ["auto", "branch"])
def test_it_resumes_after_its_parent_is_removed(until, resume):
    parent = base()
    expected = scores(train({"lr": 0.5}, fork="base@3", seed=3, tags="twin"))
    shutil.rmtree(skelly.Project("proj").trial("last").dir)
    with pytest.raises(KeyError):
        train({"lr": 0.5}, fork="base@3", name="branch", until=until, fails=True)
    shutil.rmtree(parent.dir)
    fork = train({"lr": 0.5}, fork="base@3", resume=resume)
    assert len(skelly.Project("proj").trials()) == 1
    assert scores(fork) == curve(fork) == expected
    assert fork.parent == (parent.id, 3)


def test_a_checkpoint_that_the_parent_has_pruned_can_be_forked_again():
    base(until=4, keep_last=1)
    first = train(fork="base@3")
    base(resume="base", keep_last=1)
    assert scores(train(fork="base@3")) == scores(first)


def test_a_scripts_own_file_is_copied_before_it_is_written_over():
    with skelly.trial("proj", name="base") as parent:
        (own := parent.dir / "last.pt").write_text("one")
        skelly.save_checkpoint(own, iteration=0)
        with skelly.trial("proj", fork="base"):
            own.write_text("two")
            read = []
            skelly.restore_checkpoint(lambda path: read.append((path.name, path.read_text())))
    assert read == [("last.pt", "one")]


def test_parent_and_iteration_are_part_of_the_same_work():
    base()
    calls = [{}, {"fork": "base@3"}, {"fork": "base@5"}]
    first = [base(name=None, resume="auto", **each) for each in calls]
    again = [base(name=None, resume="auto", **each) for each in calls]
    assert [each.already_completed for each in first] == [True, False, False]
    assert [each.id for each in again] == [each.id for each in first]


def test_a_command_that_is_run_again_does_not_fork_its_own_fork():
    base()
    assert train(fork="last", resume="auto", until=12).id == train(fork="last", resume="auto").id


def test_only_a_fork_can_be_resumed_with_fork():
    base()
    train(fork="base@3", name="branch")
    assert kind_of(lambda: train(fork="base@3", resume="base")) == "conflict"
    assert kind_of(lambda: train(fork="base@5", resume="branch")) == "conflict"


@pytest.mark.parametrize("until", [1, 4], ids=["never saves", "saves"])
def test_a_fork_that_never_restores_warns_and_has_no_parent(until, capsys):
    base()
    fork = train(fork="base@3", restores=False, until=until)
    assert "restore_checkpoint" in capsys.readouterr().err
    assert fork.parent is skelly.Project("proj").trial(fork.id).parent is None
    assert curve(fork) == scores(fork)
    assert not train(fork="base@3", resume="auto").already_completed


def test_curves_draw_each_ancestor_up_to_its_fork():
    root = base()
    child = train({"lr": 2}, fork="base@3", name="child", until=10)
    grandchild = train({"lr": 3}, fork="child@5")
    parts = [(root, range(4)), (child, range(4, 6)), (grandchild, range(6, 8))]
    assert curve(grandchild) == {at: scores(trial)[at] for trial, steps in parts for at in steps}
    times = list(curve(grandchild, "time"))
    assert times == sorted(times)
    assert list(curve(grandchild, "time").values())[-1] == scores(grandchild)[7]


def test_curves_leave_out_a_parent_that_was_trained_anew():
    base()
    fork = train(fork="base@3")
    base(resume="base", until=10)
    assert len(curve(fork)) == 8
    train({"lr": 9}, resume="base", allow_changes=True, restores=False)
    assert curve(fork) == scores(fork)


def test_forks_pair_by_their_roots_seed_and_are_grouped_by_what_came_before():
    for seed in (1, 2, 3):
        for lr in (1.0, 2.0):
            root = train({"lr": lr}, seed=seed)
            for iteration in (3, 5):
                train({"lr": 1.0}, fork=f"{root.id}@{iteration}")
    summary = skelly.Project("proj").summary("score", mode="max")
    found = {
        (row.lr, row.fork if isinstance(row.fork, str) else None) for row in summary.itertuples()
    }
    forks = {(1.0, f"lr={lr}@{at}") for lr in (1.0, 2.0) for at in (3, 5)}
    assert found == {(1.0, None), (2.0, None), *forks}
    assert set(summary.n) == {3}


def test_forks_of_one_run_are_one_seed_whatever_their_own(cli):
    base()
    for seed in range(10, 16):
        for lr in (1.0, 5.0):
            train({"lr": lr}, fork="base@3", seed=seed)
    verdict = skelly.Project("proj").verdict("score", mode="max")
    assert set(skelly.Project("proj").summary("score", mode="max").n) == {1}
    assert verdict["winner"] is None
    assert "forks" in [caveat["kind"] for caveat in verdict["caveats"]]


def test_the_commands_know_a_fork(cli):
    parent = base()
    fork = train(fork="base@3", name="branch")
    assert f"{parent.id} at iteration 3" in cli("show", "proj", "branch").stdout
    listed = json.loads(cli("ls", "proj", "--format", "json").stdout)
    by_id = {each["trial_id"]: each.get("parent") for each in listed}
    assert by_id == {parent.id: None, fork.id: {"trial_id": parent.id, "iteration": 3}}
    diff = json.loads(cli("diff", "base", "branch", "--format", "json").stdout)
    assert (diff["metrics"], diff["environment"]) == ({}, {"fork": {"b": f"{parent.id}@3"}})
    assert cli("check", "proj").returncode == 0
    assert "fork" in cli("compare", "base", "branch", "--metric", "score", "--mode", "max").stdout


def test_gc_frees_the_parents_checkpoint_only_in_a_fork_that_is_done_with_it(cli):
    base()
    forks = [train(fork="base@3"), train(fork="base@3", until=5)]
    with pytest.raises(KeyError):
        train(fork="base@3", name="failed", fails=True)
    forks.append(skelly.Project("proj").trial("failed"))
    assert cli("gc", "proj", "--yes", "--metric", "score", "--mode", "max").returncode == 0
    assert [(each.dir / "records/parent").exists() for each in forks] == [False, True, True]
    assert cli("check", "proj").returncode == 0


@pytest.mark.parametrize("damage", [{"lineage": []}, {"restored": "yes"}, {"lineage": [{}]}])
def test_a_damaged_record_of_a_fork_is_refused(damage):
    base()
    path = train(fork="base").dir / "trial.json"
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"fork": record["fork"] | damage}))
    assert kind_of(lambda: train(fork=path.parent)) == "damaged"


def test_a_name_that_another_trial_has_taken_never_means_the_removed_one():
    old = base()
    train(fork="base@1")
    shutil.rmtree(old.dir)
    base(keep_last=1)
    assert kind_of(lambda: train(fork="base@1")) == "no_checkpoint"


def test_other_work_forks_the_trial_that_is_last_by_then():
    base()
    first = train({"lr": 2}, fork="last", resume="auto", until=10)
    assert train({"lr": 3}, fork="last", resume="auto", until=12).parent == (first.id, 9)


def test_a_requeued_fork_goes_on_although_its_parent_has_saved_again(capsys):
    base()
    with pytest.raises(KeyError):
        train({"lr": 2}, fork="base", resume="auto", until=10, name="branch", fails=True)
    base(resume="base", until=12)
    fork = train({"lr": 2}, fork="base", resume="auto", until=14)
    assert (fork.id, fork.parent.iteration) == (skelly.Project("proj").trial("branch").id, 7)
    assert "first ran" in capsys.readouterr().err
    assert train({"lr": 2}, fork="base", resume="auto", until=14).parent.iteration == 11


def test_new_weights_at_the_same_iteration_are_other_work():
    base()
    first = train({"lr": 2}, fork="base@3", resume="auto")
    train({"lr": 9}, resume="base", allow_changes=True, restores=False)
    second = train({"lr": 2}, fork="base@3", resume="auto")
    assert scores(second)[4] > scores(first)[4]


def test_another_seed_keeps_a_generator_in_the_dict_too():
    def draw(seed, **options):
        with skelly.trial("proj", seed=seed, **options):
            state = {"order": [torch.Generator().manual_seed(seed)]}
            skelly.save_checkpoint(state, iteration=skelly.restore_checkpoint(state))
            return torch.rand((), generator=state["order"][0]).item()

    assert draw(1, name="base") == draw(1, fork="base") != draw(2, fork="base")


def test_it_tells_of_parameters_that_the_parent_changed_after_the_checkpoint(capsys):
    base()
    train({"lr": 9}, resume="base", allow_changes=True, until=10)
    assert train(fork="base@3").params["lr"] == 9
    assert "after that checkpoint" in capsys.readouterr().err


def test_tables_of_trials_tell_forks_apart(cli):
    parent = base()
    assert "parent.trial_id" not in skelly.Project("proj").trials()
    forks = [train(fork=f"base@{at}") for at in (3, 5)]
    found = skelly.Project("proj").trials(where="parent.iteration == 5")
    assert found[["trial_id", "parent.trial_id"]].values.tolist() == [[forks[1].id, parent.id]]
    assert f"{parent.id[-6:]}@5" in cli("ls", "proj").stdout


@pytest.mark.parametrize(
    ("at", "is_fair"), [("best", False), ("last:6", False), ("last:4", True), ("last", True)]
)
def test_no_side_wins_by_rows_that_a_fork_inherited_and_does_not_count(at, is_fair, cli):
    for seed in range(5):
        root = train({"lr": 1.0}, seed=seed, name=f"root{seed}")
        train(fork=f"{root.id}@3", name=f"fork{seed}")
    verdict = skelly.Project("proj").verdict("score", mode="min", at=at)
    blocking = [each["kind"] for each in verdict["caveats"] if each["blocks"]]
    assert (verdict["winner"], blocking) == (None, [] if is_fair else ["inherited"])
    words = ["--metric", "score", "--mode", "min", "--at", at, "--format", "json"]
    compared = json.loads(cli("compare", "root0", "fork0", *words).stdout)
    assert compared["outcome"] not in ("better", "worse")


def test_a_change_in_the_middle_of_a_parents_run_is_a_caveat_of_its_forks():
    base()
    train({"lr": 9}, resume="base", allow_changes=True, until=10)
    train(fork="base", until=12, tags="fork")
    verdict = skelly.Project("proj").verdict("score", mode="max", where="'fork' in tags")
    assert "changed_params" in [each["kind"] for each in verdict["caveats"]]
