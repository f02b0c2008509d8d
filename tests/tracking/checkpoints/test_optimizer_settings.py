"""A setting that the script changes takes effect on a fork or a resume, and nothing else moves."""

import pytest
import torch
from torch.optim import SGD, Adam, AdamW, RMSprop
from torch.optim import lr_scheduler as schedules

import skelly
from skelly import SkellyError
from skelly.optimizers import cosine_schedule

SAVED_AT, STEPS = 5, 12


def warm_then_cosine(optimizer, p):
    parts = [
        schedules.LinearLR(optimizer, 0.1, total_iters=3),
        schedules.CosineAnnealingLR(optimizer, p["steps"], eta_min=1e-3),
    ]
    return schedules.SequentialLR(optimizer, parts, [3])


SCHEDULES = {
    "none": lambda o, p: None,
    "step": lambda o, p: schedules.StepLR(o, p["steps"] // 10, 0.5),
    "multistep": lambda o, p: schedules.MultiStepLR(o, [2, p["steps"] // 3]),
    "cosine": lambda o, p: schedules.CosineAnnealingLR(o, p["steps"], eta_min=1e-3),
    "restarts": lambda o, p: schedules.CosineAnnealingWarmRestarts(o, p["steps"] // 5, 2),
    "one_cycle": lambda o, p: schedules.OneCycleLR(o, p["lr"], total_steps=p["steps"]),
    "cyclic": lambda o, p: schedules.CyclicLR(o, 1e-3, p["lr"], p["steps"] // 5),
    "lambda": lambda o, p: schedules.LambdaLR(o, lambda step: 1 - step / p["steps"]),
    "sequential": warm_then_cosine,
    "chained": lambda o, p: schedules.ChainedScheduler(
        [schedules.ConstantLR(o, 0.5, p["steps"] // 2), schedules.ExponentialLR(o, 0.9)]
    ),
    "skelly": lambda o, p: cosine_schedule(o, p["steps"], warmup_steps=2),
}


def sgd(model, p):
    groups = [{"params": [model.weight]}, {"params": [model.bias], "lr": p["lr"] * 2}]
    return SGD(groups, p["lr"], momentum=0.9, weight_decay=p.get("decay", 0))


def train(
    params, schedule=SCHEDULES["none"], build=sgd, *, until=STEPS, restores=True, each=None, **trial
):
    """Return each step's settings, and the final weights."""
    seen = {}
    with skelly.trial("proj", {"lr": 0.1, "steps": 20} | params, seed=1, **trial) as running:
        model = torch.nn.Linear(3, 1)
        optimizer = build(model, running.params)
        scheduler = schedule(optimizer, running.params)
        # The schedule comes first, as the order must not matter.
        state = {"scheduler": scheduler} if scheduler else {}
        state |= {"model": model, "optimizers": [optimizer]}
        for step in range(skelly.restore_checkpoint(state) if restores else 0, until):
            if each:
                each(optimizer, step)
            seen[step] = [
                {key: value for key, value in group.items() if key != "params"}
                for group in optimizer.param_groups
            ]
            optimizer.zero_grad()
            model(torch.randn(4, 3)).square().mean().backward()
            optimizer.step()
            if isinstance(scheduler, schedules.ReduceLROnPlateau):
                scheduler.step(1.0)
            elif scheduler:
                scheduler.step()
            if step == SAVED_AT:
                skelly.save_checkpoint(state, iteration=step)
    return seen, model.weight.tolist()


def after_save(seen):
    return {step: groups for step, groups in seen.items() if step > SAVED_AT}


GOING_ON = {"resume": {"resume": "base", "allow_changes": True}, "fork": {"fork": "base"}}


@pytest.mark.parametrize("restores", [True, False], ids=["restored first", "saved first"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_changed_settings_give_the_rates_of_a_run_that_always_had_them(name, restores):
    schedule = SCHEDULES[name]
    unbroken = train({}, schedule, name="base", restores=restores)
    for changed in ({"lr": 0.03}, {"steps": 30}, {"lr": 0.2, "steps": 40, "decay": 0.5}):
        if name == "none" and not restores and "lr" in changed:
            changed |= {"lr": 0.1}  # A group's own rate is then in doubt: see below.
        expected = after_save(train(changed, schedule)[0])
        assert train(changed, schedule, fork="base")[0] == expected
    assert train({}, schedule, fork="base") == (after_save(unbroken[0]), unbroken[1])
    assert train({"other": 1}, schedule, fork="base")[1] == unbroken[1]


@pytest.mark.parametrize("how", GOING_ON)
def test_a_changed_rate_takes_effect_and_is_told(how, capsys):
    train({}, name="base")
    seen, _ = train({"lr": 3e-4}, **GOING_ON[how])
    assert [group["lr"] for group in seen[SAVED_AT + 1]] == [3e-4, 6e-4]
    assert "lr is 0.0003, not 0.1" in capsys.readouterr().err


def halve_once(optimizer, step):
    if step == 2:
        optimizer.param_groups[0]["lr"] /= 2
        optimizer.param_groups[0]["weight_decay"] = 0.25


@pytest.mark.parametrize("restores", [True, False])
def test_what_training_changed_is_no_change_by_the_script(restores, capsys):
    def build(model, p):
        return Adam(model.parameters(), p["lr"])

    _, weights = train({}, build=build, each=halve_once, name="base", restores=restores)
    assert train({}, build=build, resume="base")[1] == weights
    assert "new settings" not in capsys.readouterr().err
    [group] = train({"lr": 0.02}, build=build, fork="base")[0][SAVED_AT + 1]
    assert (group["lr"], group["weight_decay"]) == (pytest.approx(0.01), 0.25)


def test_a_change_is_made_once_however_often_the_trial_resumes():
    train({}, each=halve_once, name="base", until=3 + SAVED_AT)
    for _ in range(2):
        with skelly.trial("proj", {"lr": 0.02}, resume="base", allow_changes=True):
            optimizer = sgd(torch.nn.Linear(3, 1), {"lr": 0.02})
            for _ in range(2):  # As after a spike in the loss.
                start = skelly.restore_checkpoint({"optimizers": [optimizer]})
                assert optimizer.param_groups[0]["lr"] == pytest.approx(0.01)
            skelly.save_checkpoint({"optimizers": [optimizer]}, iteration=start)


def test_a_plateau_keeps_its_cuts_and_takes_its_new_settings():
    def plateau(optimizer, p):
        return schedules.ReduceLROnPlateau(optimizer, factor=p.get("factor", 0.5), patience=2)

    train({}, plateau, name="base")
    seen, _ = train({"lr": 0.4, "factor": 0.1}, plateau, fork="base", until=9)
    assert [groups[0]["lr"] for groups in seen.values()] == pytest.approx([0.2, 0.02, 0.02])


@pytest.mark.parametrize("new", ["cosine", "lambda", "sequential", "chained"])
def test_another_kind_of_schedule_goes_on_from_the_same_step(new):
    train({}, SCHEDULES["step"], name="base")
    expected = after_save(train({}, SCHEDULES[new])[0])
    assert train({}, SCHEDULES[new], fork="base")[0] == expected


def test_a_schedule_that_ends_before_the_checkpoint_is_refused():
    train({}, SCHEDULES["one_cycle"], name="base")
    with pytest.raises(SkellyError) as raised:
        train({"steps": 4}, SCHEDULES["one_cycle"], fork="base")
    assert raised.value.kind == "changed"


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        (Adam, {"amsgrad": True}),
        (Adam, {"betas": (0.5, 0.9), "eps": 1e-3}),
        (RMSprop, {"centered": True, "momentum": 0.5}),
        (SGD, {"momentum": 0.5, "nesterov": True}),
    ],
)
def test_a_setting_that_needs_new_buffers_gets_them(kind, setting):
    train({}, build=lambda model, p: kind(model.parameters(), 0.01), name="base")
    seen, weights = train(
        {}, build=lambda model, p: kind(model.parameters(), 0.01, **setting), fork="base"
    )
    assert seen[STEPS - 1][0].items() >= setting.items()
    assert torch.tensor(weights).isfinite().all()


def test_a_rate_that_is_a_tensor_changes_too():
    def build(model, p):
        return AdamW(model.parameters(), torch.tensor(p["lr"]))

    train({}, build=build, name="base")
    assert train({"lr": 0.5}, build=build, fork="base")[0][STEPS - 1][0]["lr"] == 0.5


def test_another_optimizer_is_refused_by_name():
    train({}, build=lambda model, p: SGD(model.parameters(), 0.1), name="base")
    with pytest.raises(SkellyError, match="Adam") as raised:
        train({}, build=lambda model, p: Adam(model.parameters()), fork="base")
    assert raised.value.kind == "changed"


def test_another_optimizer_starts_afresh_under_a_key_of_its_own():
    train({}, name="base")
    with skelly.trial("proj", fork="base"):
        model = torch.nn.Linear(3, 1)
        state = {"model": model, "adam": Adam(model.parameters(), 0.5)}
        assert skelly.restore_checkpoint(state) == SAVED_AT + 1
    assert (state["adam"].param_groups[0]["lr"], state["adam"].state) == (0.5, {})


def test_in_doubt_the_checkpoint_wins_with_a_warning(capsys):
    train({}, name="base", restores=False)
    seen, _ = train({"lr": 0.03}, fork="base")
    assert [group["lr"] for group in seen[STEPS - 1]] == [0.03, 0.2]
    assert "cannot tell" in capsys.readouterr().err


def test_a_checkpoint_with_no_record_of_the_build_follows_the_changed_parameter(capsys):
    model = torch.nn.Linear(3, 1)
    with skelly.trial("proj", {"lr": 0.1}, name="base") as trial:
        torch.save({"optimizer": sgd(model, trial.params).state_dict()}, trial.dir / "own.pt")
        skelly.save_checkpoint("own.pt", iteration=0)
    with skelly.trial("proj", {"lr": 0.03}, resume="base", allow_changes=True) as trial:
        optimizer = sgd(model, trial.params)
        skelly.restore_checkpoint({"optimizer": optimizer})
    assert [group["lr"] for group in optimizer.param_groups] == [0.03, 0.2]
    assert "cannot tell" in capsys.readouterr().err


@pytest.mark.parametrize("state", [lambda path: None, {"optimizers": None}])
@pytest.mark.parametrize("changed", [{"lr": 0.03}, {"steps": 30}])
def test_a_script_that_loads_the_optimizer_itself_is_warned(state, changed, capsys):
    train({}, name="base")
    with skelly.trial("proj", changed, fork="base"):
        skelly.restore_checkpoint(state if callable(state) else dict(state))
    assert ("may put the old value back" in capsys.readouterr().err) == ("lr" in changed)


def cut_the_group(optimizer, step):
    if step == 2:
        optimizer.param_groups[0]["lr"] /= 8


@pytest.mark.parametrize("changed", [{"decay": 0.5}, {"lr": 0.2}, {"steps": 40}])
def test_a_cut_that_training_made_on_top_of_a_schedule_stays(changed):
    def slow(optimizer, p):
        return schedules.StepLR(optimizer, p["steps"])

    train({}, slow, each=cut_the_group, name="base")
    groups = train(changed, slow, fork="base")[0][STEPS - 1]
    lr = changed.get("lr", 0.1)
    assert [group["lr"] for group in groups] == pytest.approx([lr / 8, lr * 2])


@pytest.mark.parametrize("changed", [{"steps": 40}, {"lr": 0.2}])
def test_a_cut_that_training_made_in_a_schedule_stays(changed):
    made = []

    def constant(optimizer, p):
        made.append(schedules.LambdaLR(optimizer, lambda step: 1.0))
        return made[-1]

    def cut(optimizer, step):
        if step == 2:
            made[-1].base_lrs = [rate / 8 for rate in made[-1].base_lrs]

    train({}, constant, each=cut, name="base")
    seen, _ = train(changed, constant, fork="base")
    rates = [groups[0]["lr"] for groups in seen.values()]
    assert rates == pytest.approx([changed.get("lr", 0.1) / 8] * len(seen))


class Homemade:
    def __init__(self, optimizer, p):
        self.opt, self.peak, self.total, self.count = optimizer, p["lr"], p["steps"], 0

    @property
    def param_groups(self):
        return self.opt.param_groups

    def step(self):
        self.count += 1
        self.opt.param_groups[0]["lr"] = self.peak * (1 - self.count / self.total)

    def state_dict(self):
        return {key: value for key, value in vars(self).items() if key != "opt"}

    def load_state_dict(self, state):
        vars(self).update(state)


def test_a_schedule_of_ones_own_takes_the_changed_parameters_that_it_holds():
    changed = {"lr": 0.001, "steps": 50}
    train({}, Homemade, name="base")
    expected = train(changed, Homemade)[0][STEPS - 1][0]["lr"]
    assert train(changed, Homemade, fork="base")[0][STEPS - 1][0]["lr"] == expected


@pytest.mark.parametrize("name", ["none", "cosine"])
def test_an_optimizer_that_serves_several_trials_takes_a_new_rate_or_warns(name, capsys):
    optimizer = SGD(torch.nn.Linear(1, 1).parameters(), 0.1)
    state = {"optimizer": optimizer, "scheduler": SCHEDULES[name](optimizer, {"steps": 9})}
    with skelly.trial("proj", {"lr": 0.1}, name="base"):
        skelly.restore_checkpoint(state)
        skelly.save_checkpoint(state, iteration=0)
    for lr in (0.01, 0.001):
        optimizer.param_groups[0]["lr"] = lr
        with skelly.trial("proj", {"lr": lr}, fork="base"):
            skelly.restore_checkpoint(state)
        assert optimizer.param_groups[0]["lr"] == (lr if name == "none" else 0.1)
    assert ("cannot tell" in capsys.readouterr().err) == (name != "none")


@pytest.mark.parametrize("name", ["cosine", "one_cycle"])
@pytest.mark.parametrize("lr", [0.1, 0.02])
def test_without_its_schedule_an_optimizer_goes_on_as_it_is_built(name, lr, capsys):
    train({}, SCHEDULES[name], name="base")
    assert train({"lr": lr}, fork="base")[0] == after_save(train({"lr": lr})[0])
    assert "no schedule" in capsys.readouterr().err


def test_a_schedule_that_the_parent_lacks_starts_at_the_fork_and_resumes():
    def rates(until, **options):
        with skelly.trial("proj", **options):
            optimizer = SGD(torch.nn.Linear(1, 1).parameters(), 0.1)
            state = {"optimizer": optimizer}
            if "fork" in options:
                state["decay"] = schedules.LinearLR(optimizer, 1.0, 0.0, total_iters=4)
            else:
                state["warm_up"] = schedules.LinearLR(optimizer, 0.1, total_iters=9)
            for step in range(skelly.restore_checkpoint(state), until):
                yield optimizer.param_groups[0]["lr"]
                optimizer.step()
                state.get("decay", state.get("warm_up")).step()
                skelly.save_checkpoint(state, iteration=step)

    assert len(list(rates(3, name="base"))) == 3
    both = [*rates(5, fork="base", name="fork"), *rates(7, fork="base", resume="fork")]
    assert both == pytest.approx([0.1, 0.075, 0.05, 0.025])


def test_a_saved_schedule_that_is_not_restored_is_warned_of(capsys):
    for options in ({"name": "base"}, {"resume": "base"}):
        with skelly.trial("proj", **options):
            state = {"optimizer": SGD(torch.nn.Linear(1, 1).parameters(), 0.1)}
            start = skelly.restore_checkpoint(state)
            state["late"] = schedules.StepLR(state["optimizer"], 2)
            skelly.save_checkpoint(state, iteration=start)
    assert "'late'" in capsys.readouterr().err


class Stateless:
    """As timm's schedules are, it is told the step."""

    def __init__(self, optimizer, p):
        self.optimizer = optimizer

    def step(self):
        self.optimizer.param_groups[0]["lr"] *= 0.9

    def state_dict(self):
        return {"decay": 0.9}

    def load_state_dict(self, state):
        assert state == self.state_dict()


def test_a_schedule_that_keeps_no_place_is_not_taken_for_a_new_one():
    _, weights = train({}, Stateless, name="base", restores=False)
    assert train({}, Stateless, resume="base")[1] == weights
