import json
import math
import random

import pytest

import skelly

NOISE = [random.Random(seed).gauss(0, 0.05) for seed in range(40)]


@pytest.fixture
def side(logged):
    """Run seeds of one configuration, whose scores share their noise with every other's."""

    def run(name, gain, seeds=range(6), *, jitter=0.002, metric="val_acc", **params):
        rng = random.Random(name)
        scores = [0.8 + NOISE[seed] + gain + rng.gauss(0, jitter) for seed in seeds]
        return [
            logged(metric, [0.1, score], params={"arch": name, **params}, seed=seed, name=name)
            for seed, score in zip(seeds, scores, strict=True)
        ]

    return run


def compared(a="base", b="last", **options):
    return skelly.Project("proj").compare(a, b, **options)


def kinds(found):
    return [caveat.kind for caveat in found.caveats]


def edit_launch(trials, **keys):
    for trial in trials:
        record = json.loads((trial.dir / "trial.json").read_text())
        record["launch"] |= keys
        (trial.dir / "trial.json").write_text(json.dumps(record))


@pytest.mark.parametrize(
    ("gain", "options", "outcome"),
    [
        (0.02, {}, "better"),
        (-0.02, {}, "worse"),
        (0.02, {"mode": "min"}, "worse"),
        (0, {}, "undecided"),
        (0, {"margin": 0.01}, "same"),
        (0.02, {"margin": 0.05}, "same"),
        (0.02, {"margin": 0.01}, "better"),
    ],
)
def test_the_outcome_and_the_difference(side, command, gain, options, outcome):
    side("base", 0)
    side("wide", gain)
    found = compared(**options)
    scores = skelly.Project().trials().pivot(index="seed", columns="arch", values="val_acc.last")
    assert (found.outcome, found.n, found.caveats) == (outcome, 6, [])
    assert found.difference == pytest.approx((scores["wide"] - scores["base"]).mean())
    assert found.ci_low < gain < found.ci_high
    assert found.differs == {"parameters": {"arch": ["base", "wide"]}, "files": [], "packages": {}}
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    assert command("compare", "base", "last", *flags, "--format", "json").json() == vars(found)
    assert f"B is {found}" in command("compare", "proj", "base", "wide", *flags).prose


def test_it_reads_as_an_answer_for_edited_code(script, python):
    source = """
        import random, skelly, model
        for seed in range(6):
            with skelly.trial("proj", seed=seed, name=model.NAME):
                skelly.metric(val_loss=random.random() - model.GAIN * (1 + (seed - 2.5) / 9))
        """
    for name, gain in (("base", 0), (None, 0.012)):
        script(f"NAME, GAIN = {name!r}, {gain}", "model.py")
        assert python("-B", script(source)).returncode == 0
    found = compared()
    assert str(found) == "better by 0.012 (0.007 to 0.017) over 6 paired seeds; model.py differs."
    assert (found.difference, found.mode) == (pytest.approx(-0.012), "min")

    script("NAME, GAIN, UNUSED = None, 0, 1", "model.py")
    assert python("-B", "train.py").returncode == 0
    assert (compared().outcome, compared().differs["files"]) == ("same", ["model.py"])
    with pytest.raises(skelly.SkellyError, match="code is ignored") as raised:
        compared(ignore="code")
    assert raised.value.kind == "conflict"


def test_too_few_seeds_give_an_estimate_of_how_many_would_do(side):
    side("base", 0, range(20))
    side("wide", 0.005, range(3))
    early = compared()
    assert (early.outcome, early.n) == ("undecided", 3)
    assert 3 < early.seeds_needed < 20
    side("wide", 0.005, range(3, 20))
    assert (compared().outcome, compared().seeds_needed) == ("better", None)


def test_one_pair_or_none_is_undecided(side, logged):
    side("base", 0, [1])
    side("wide", 0.5, [1])
    found = compared()
    assert (found.outcome, found.n, found.ci_low, found.seeds_needed) == (
        "undecided",
        1,
        None,
        None,
    )
    logged("other", [1], params={"arch": "bare"})
    found = compared()
    assert (found.outcome, found.difference, kinds(found)) == ("undecided", None, ["no_score"])


def test_seeds_that_are_not_shared_count_with_a_caveat(side):
    side("base", 0, range(6))
    side("wide", 0.5, range(4, 12))
    assert (compared().outcome, compared().n, kinds(compared())) == ("better", 6, ["unpaired"])


@pytest.mark.parametrize(("lost", "outcome"), [(1, "better"), (3, "undecided")])
def test_a_diverged_pair_is_never_dropped_in_silence(side, lost, outcome):
    side("base", 0, range(10))
    side("wide", math.nan, range(lost))
    side("wide", 0.1, range(lost, 10))
    found = compared()
    assert (found.outcome, found.n, kinds(found)) == (outcome, 10 - lost, ["diverged"])
    assert f"B diverged or raised in {lost} of 10 seeds" in str(found)
    assert compared("wide", "base").outcome == outcome.replace("better", "worse")


@pytest.mark.parametrize(
    ("gain", "flags", "status"),
    [
        (0.02, "better", 0),
        (0, "better", 3),
        (0, "not_worse --margin 0.01", 0),
        (0, "not-worse --margin 0.0001", 3),
        (-0.02, "not_worse --margin 0.01", 3),
        (0, "not_worse", 2),
        (0, "better --margin -1", 1),
        (0, "better --margin nan", 1),
    ],
)
def test_expect_sets_the_exit_status(side, command, gain, flags, status):
    side("base", 0)
    side("wide", gain)
    assert command("compare", "base", "last", "--expect", *flags.split()).code == status


def test_best_and_one_of_a_large_sweep_are_selected(side):
    base, wide = side("base", 0), side("wide", 0.02)
    assert kinds(compared("base", "best")) == ["selected"]
    edit_launch(base + wide, sweep={"space": "one"})
    assert kinds(compared()) == []
    edit_launch(side("deep", 0), sweep={"space": "one"})
    assert kinds(compared("base", "wide")) == ["selected", "selected"]


def test_added_seeds_move_neither_last_nor_the_reports_bar(side):
    pairs = [
        side("base", 0, [seed], jitter=0) + side("wide", (1 + seed) / 100, [seed], jitter=0)
        for seed in range(5)
    ]
    last, added = pairs[2][1], pairs[3] + pairs[4]
    assert skelly.Project().verdict()["kind"] == "winner"
    edit_launch(added, compare={})
    assert (compared().b, compared().outcome) == (last.id, "undecided")
    found = skelly.Project().verdict()
    assert (found["kind"], found["test"]) == ("no_clear_winner", "sequential")


def test_a_selected_side_is_judged_on_its_fresh_seeds_by_the_report_too(side):
    side("base", 0, range(12))
    side("wide", 0.05, range(12))
    edit_launch(
        side("base", 0, [20, 21, 22]) + side("wide", 0, [20, 21, 22]), compare={"fresh": True}
    )
    assert (compared("base", "best").outcome, compared("base", "best").n) == ("undecided", 3)
    assert skelly.Project().verdict()["kind"] == "no_clear_winner"


def test_per_judges_each_task_and_all(side, command):
    for task, level in (("easy", 5), ("hard", 0)):
        side("base", level, task=task)
        if task == "hard":
            assert compared(b="wide", per="task").outcome == "undecided"
            assert "unbalanced" in kinds(compared(b="wide", per="task"))
        side("wide", level + 0.03, task=task)
    found = compared(per="task")
    assert (found.outcome, kinds(found)) == ("better", ["scaled"])
    assert [(task, each.outcome) for task, each in found.tasks] == [
        ("easy", "better"),
        ("hard", "better"),
    ]
    assert found.tasks[0][1].difference == pytest.approx(0.03, abs=0.003)
    assert compared(per="task", margin=0.1).outcome == "same"
    assert "task='hard': B is better" in command("compare", "base", "last", "--per", "task").prose


@pytest.mark.parametrize(
    ("a", "b", "options", "kind"),
    [
        ("base", "base", {}, "conflict"),
        ("base", "wide", {"ignore": "arch"}, "conflict"),
        ("base", "nobody", {}, "no_trial"),
        ("base", "wide", {"metric": "vall_acc"}, "unknown_name"),
        ("base", "wide", {"per": "tsak"}, "unknown_name"),
        ("base", "wide", {"margin": "0.1"}, "invalid"),
    ],
)
def test_a_bad_question_is_refused(side, a, b, options, kind):
    side("base", 0, [1])
    side("wide", 0, [1])
    with pytest.raises(skelly.SkellyError) as raised:
        compared(a, b, **options)
    assert raised.value.kind == kind
