import io
import itertools
import math
import re
import sys
from pathlib import Path

import pytest
from PIL import Image

import skelly

BRAILLE = re.compile("[\u2801-\u28ff]")


@pytest.fixture
def study(record):
    for lr, peak in [(0.1, 0.7), (0.2, 0.9)]:
        for seed in (1, 2):
            record([0.1, 0.5, peak + seed / 100], {"lr": lr, "arch": "vgg", "seed": seed})


def legend(result):
    return [line[3:] for line in result.lines if re.match(r" \w \w", line)]


def test_the_legend_is_best_first_and_names_only_what_differs(command, study):
    result = command("plot", "--top", 3)
    assert result.lines[0] == "val_acc by iteration"
    assert legend(result) == ["lr=0.2, seed=2", "lr=0.2, seed=1", "lr=0.1, seed=2"]
    assert "Of 4 trials, the 3 best by val_acc" in result.prose
    assert BRAILLE.search(result.out)
    assert max(map(len, result.lines)) <= 80
    assert legend(command("plot", "--mode", "min", "--where", "seed == 1")) == ["lr=0.1", "lr=0.2"]


def test_an_optimizers_own_parameter_is_left_out_of_the_legend(command, record):
    record([0.9], {"optimizer": "lars", "eta": 0.001})
    record([0.8], {"optimizer": "sgd", "eta": None})
    assert legend(command("plot")) == ["optimizer=lars", "optimizer=sgd"]


def test_trials_are_chosen_by_name_and_twins_get_their_ids(command, record):
    first, second = record([0.9]), record([0.8])
    record([0.1], name="baseline")
    assert legend(command("plot")) == [first.id[-6:], second.id[-6:], "baseline"]
    chosen = command("plot", "--trial", "baseline", "--trial", "best", "--metric", "val_acc")
    assert legend(chosen) == [first.id[-6:], "baseline"]


def test_best_goes_by_the_plotted_metric_and_a_directory_names_a_trial(command, record):
    record([0.9], name="short")
    other = record([0.1, 0.2], name="long")
    assert legend(command("plot", "--trial", "best")) == ["short"]
    assert legend(command("plot", "--trial", "best", "--metric", "seen", "--mode", "max")) == [
        "long"
    ]
    assert legend(command("plot", "--trial", other.dir)) == ["long"]


def test_by_draws_means_and_says_what_else_it_averaged(command, study):
    result = command("plot", "--by", "config")
    assert legend(result) == ["lr=0.2 (n=2)", "lr=0.1 (n=2)"]
    assert "Lines are means" in result.prose
    assert "also average" not in result.prose
    assert "They also average over lr" in command("plot", "--by", "arch").prose


def test_x_can_be_a_metric_or_time(command, study):
    by_seen = command("plot", "--x", "seen")
    assert by_seen.lines[0] == "val_acc by seen"
    assert ["0", "50", "100", "150", "200"] in [line.split() for line in by_seen.lines]
    assert command("plot", "--x", "time").lines[0] == "val_acc by time (s)"


def test_a_metric_without_a_direction_is_still_drawn(command, study):
    result = command("plot", "--metric", "seen", "--metric", "val_acc", "--top", 1)
    assert "the 1 newest" in result.prose
    assert {"seen by iteration", "val_acc by iteration"} <= set(result.lines)


@pytest.mark.parametrize("flags", [[], ["--log", "--smooth", 0.5], ["--by", "config"]])
def test_gaps_and_single_points_are_drawn_and_explained(command, record, flags):
    record([0.5])
    record([0.2, math.nan, math.inf, -1.0])
    record([math.nan])
    result = command("plot", *flags)
    assert "val_acc is NaN or infinite somewhere in 2 trials." in result.prose
    assert ("too low for --log" in result.prose) == ("--log" in flags)
    assert command("plot", *flags, "--output", "gaps.svg").err == ""


def test_a_console_without_unicode_gets_ascii(command, study, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", console)
    assert command("plot", "--by", "lr").code == 0
    drawn = console.buffer.getvalue().decode()
    assert "+---" in drawn
    assert "\\u" not in drawn


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--metric", "val_ac"], "Did you mean 'val_acc'"),
        (["--x", "tme"], "Did you mean 'time'"),
        (["--by", "lr,arc"], "Did you mean 'arch'"),
        (["--metric", "test_*"], "No numeric metric matches 'test_*'"),
        (["--ignore", "arc"], "Did you mean 'arch'"),
        (["--per", "arc"], "Did you mean 'arch'"),
        (["--xlim", "5"], "LOW,HIGH"),
        (["--xlim", "nan,1"], "low to high"),
        (["--ylim", "1,0"], "low to high"),
        (["--ylim", "50,100"], "No curve passes within --ylim"),
        (["--ylim", "0,1", "--log"], "above 0"),
        (["--ylabel", "a", "--ylabel", "b"], "one for each"),
        (["--by", "lr", "--label", "lr=0.3=Big"], "'lr=0.2', 'lr=0.1'"),
        (["--label", "lr=0.1=Small"], "fits several curves"),
        (["--smooth", "nan"], "from 0 to below 1"),
        (["--where", "lr > 5"], "No trial matches 'lr > 5'"),
        (["--output", "curves.jpg"], ".png, .svg or .pdf"),
        (["--output", "proj/skelly.db/curves.svg"], "Cannot write"),
    ],
)
def test_bad_flags_are_explained(command, study, flags, message):
    result = command("plot", *flags)
    assert result.code != 0
    assert message in result.err


def test_files_are_fit_for_a_paper(command, study):
    import matplotlib

    before = repr(matplotlib.rcParams)
    for name in ("figures/a.PNG", "a.pdf", "b.pdf"):
        assert command("plot", "--by", "lr", "--output", name).lines[-1] == f"Wrote {name}"
    with Image.open("figures/a.PNG") as image:
        assert image.width == 1650
    pdf = Path("a.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert pdf == Path("b.pdf").read_bytes()
    assert repr(matplotlib.rcParams) == before


def test_names_stay_text(command):
    import matplotlib

    metric, name = r"$\cost$", r"_a $\nope$ [red]"
    with skelly.trial("proj", name=name + "\x1b[2J"):
        skelly.metric({metric: 1.0})
    assert name + r"\x1b[2J" in command("plot").out
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert command("plot", "--output", "a.svg").code == 0
    drawn = Path("a.svg").read_text(encoding="utf-8")
    assert f">{metric}</text>" in drawn
    assert f">{name}" in drawn


def test_a_file_without_matplotlib_gives_the_command_that_installs_it(command, study, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "`pip install matplotlib`" in command("plot", "--output", "a.png").err
    assert command("plot").code == 0


@pytest.mark.parametrize(("by", "groups"), [("a,b", 2), ("lr, seed", 4), ("config,seed", 8)])
def test_a_plot_and_a_report_read_by_alike(record, command, by, groups):
    for comma, lr, seed in itertools.product((1, 2), repeat=3):
        record([0.5], {"a,b": comma, "lr": lr, "seed": seed})
    assert command("plot", "--by", by, "--top", 0).out.count("(n=") == groups
    summary = command("report", "--by", by, "--format", "json").json()["summary"]
    assert len(summary["configurations"]) == groups


def test_groups_have_the_reports_order_and_counts(command, record):
    for seed in (1, 1, 2):
        record([0.99, 0.5], {"lr": 0.1, "seed": seed}, name="peaky", tags=["a"])
        record([0.6, 0.7], {"lr": 0.2, "seed": seed}, name="steady")
    report = command("report", "--by", "config", "--format", "json").json()
    rows = report["summary"]["configurations"]
    result = command("plot", "--by", "config")
    assert legend(result) == [f"lr={row['params']['lr']} (n={row['n']})" for row in rows]
    assert "count once" in result.prose
    assert legend(command("plot", "--by", "name")) == ["name=steady (n=2)", "name=peaky (n=2)"]
    assert legend(command("plot", "--by", "tags")) == ["tags=[] (n=2)", 'tags=["a"] (n=2)']
    Path("proj/skelly.toml").write_text('by = "lr"\nat = "best"')
    assert legend(command("plot")) == ["lr=0.1 (n=2)", "lr=0.2 (n=2)"]
    assert legend(command("plot", "--trial", "last")) == ["steady"]


def test_versions_of_the_code_are_apart_unless_ignored(command, script, python):
    for name, score in [("base", 0.8), ("wide", 0.9)]:
        block = f"with skelly.trial(name={name!r}, seed=seed): skelly.metric(val_acc={score})"
        python(script(f"import skelly\nfor seed in (1, 2):\n    {block}\n"))
    base, wide = skelly.Project("proj").trials()["code"].unique()
    split = command("plot", "--by", "config")
    assert legend(split) == [f"code {wide} 'wide' (n=2)", f"code {base} 'base' (n=2)"]
    assert "--ignore code" in split.prose
    assert legend(command("plot"))[0] == f"wide: seed=1, code {wide} 'wide'"
    assert legend(command("plot", "--by", "code", "--label", "wide=Ours"))[0] == "Ours"
    ignored = command("plot", "--ignore", "code")
    assert legend(ignored) == ["mean (n=2)"]
    assert "Differences in code are ignored" in ignored.prose
    assert "also average over code" in command("plot", "--by", "seed").prose


def test_each_task_has_a_panel(command, record):
    for task, algo, seed in itertools.product(["maze", "pong"], ["ppo", "dqn"], (1, 2, 3)):
        if (task, seed) != ("pong", 3):
            record([0.1, (algo == "dqn") + seed / 10], {"task": task, "algo": algo, "seed": seed})
    record([0.1, 0.2], {"task": "maze", "algo": "a2c", "seed": 1})
    result = command("plot", "--per", "task")
    titles = [line for line in result.lines if line.startswith("val_acc by")]
    assert titles == [f"val_acc by iteration, task={task}" for task in ("maze", "pong")]
    assert legend(result)[0] == "algo=dqn (n=2 to 3)"
    assert "has no result for task='pong'" in result.prose
    assert command("plot", "--per", "task", "--output", "a.svg").err == ""


def test_a_mean_says_where_it_ends_and_what_it_leaves_out(command, record):
    for seed, length in enumerate([97, 98, 99, 100]):
        record([seed] * length, {"seed": seed})
    record([0, math.nan], {"seed": 4})
    result = command("plot", "--by", "config")
    assert legend(result) == ["mean (n=4)"]
    assert "at iteration 96 where another reaches 99" in result.prose
    assert "leave out trials: 1 diverged" in result.prose


def test_a_metric_may_be_a_pattern_unless_it_is_a_name(command):
    with skelly.trial("proj"):
        skelly.metric({f"layer{n:02}": n for n in range(14)} | {"a[1]": 1, "a1": 2, "val_acc": 1})

    def drawn(*flags):
        result = command("plot", *flags)
        return [line.split()[0] for line in result.lines if line.endswith(" by iteration")], result

    assert drawn("--metric", "layer1[01]", "--trial", "last")[0] == ["layer10", "layer11"]
    assert drawn("--metric", "a[1]")[0] == ["a[1]"]
    names, result = drawn("--metric", "*")
    assert (names[0], len(names)) == ("val_acc", 12)
    assert "match 5 more metrics" in result.prose


def test_labels_and_limits_hold_in_the_terminal_and_in_a_file(command, study):
    import matplotlib

    texts = {"--title": r"$\no$ [red]", "--xlabel": "Step $", "--ylabel": r"$\acc$"}
    flags = ["--by", "lr", *itertools.chain(*texts.items()), "--xlim", "0.5,4", "--ylim", "0.4,"]
    result = command("plot", *flags, "--label", "0.1=_$mall$")
    assert result.lines[:2] == [texts["--title"], r"$\acc$ by Step $"]
    assert legend(result) == ["lr=0.2 (n=2)", "_$mall$"]
    assert "'_$mall$' is lr=0.1 (n=2)" in result.prose
    bottom = next(at for at, line in enumerate(result.lines) if "└" in line)
    assert result.lines[bottom - 1].split()[0] == "0.4"
    assert result.lines[bottom + 1].split()[-1] == "4"
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        written = command("plot", *flags, "--label", "A", "--label", "$B", "--output", "a.svg")
    assert (written.code, written.err) == (0, "")
    drawn = set(re.findall(">([^<]*)</text>", Path("a.svg").read_text(encoding="utf-8")))
    assert {*texts.values(), "A", "$B", "4.0", "0.4"} <= drawn
    assert "0.3" not in drawn


def test_iterations_that_go_back_are_noted_with_the_way_out(command):
    with skelly.trial("proj"):
        for step in [0, 1, 2] * 2:
            skelly.metric(iteration=step, loss=1.0)
    assert "--x time" in command("plot", "proj").prose
    assert "--x time" not in command("plot", "proj", "--x", "time").prose
