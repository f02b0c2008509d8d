import csv
import math
import subprocess
import sys
from pathlib import Path

import pytest

import skelly


@pytest.fixture
def study(record):
    for lr, mean in [(0.1, 0.9), (0.3, 0.5)]:
        for seed in range(3):
            record([mean + (seed - 1) / 100], {"lr": lr, "seed": seed})


def test_ranks_by_mean_and_not_by_the_luckiest_seed(command, record):
    for lr, scores in [(0.1, [0.8, 0.81, 0.82]), (0.3, [0.99, 0.5, 0.4, math.nan])]:
        for seed, score in enumerate(scores):
            record([score], {"lr": lr, "seed": seed})
    prose = command("report").prose
    assert "1 0.810 0.010 3 0.785 to 0.835 0 0.1" in prose
    assert "No clear winner: lr=0.1 leads" in prose
    assert "left out of the means: 1 diverged" in prose


def test_a_clear_winner_is_named(command, study):
    assert "beats every other by more than noise" in command("report").prose
    summary = command("report", "--format", "json", "--top", "1", "--by", "config").json()[
        "summary"
    ]
    assert summary["winner"] == {"lr": 0.1}
    assert [each["n"] for each in summary["configurations"]] == [3]
    assert [each["name"] for each in summary["importance"]] == ["lr"]


def test_at_never_lets_the_test_score_pick(command):
    for lr, val, test in [(0.1, 0.9, 0.6), (0.3, 0.8, 0.7)]:
        for seed in range(2):
            with skelly.trial("proj", params={"lr": lr, "seed": seed}):
                skelly.metric(val_acc=val - seed / 100, test_acc=test + seed / 100)
                skelly.metric(val_acc=0.1, test_acc=0.99, test_loss=1.0)
    report = command("report", "--at", "val_acc", "--format", "json").json()
    assert (report["metric"], report["best"]["value"]) == ("test_acc", 0.6)
    assert report["best"]["params"] == {"lr": 0.1, "seed": 0}
    assert [trial["value"] for trial in report["trials"]] == [0.6, 0.61, 0.7, 0.71]
    assert report["summary"]["configurations"][0]["params"] == {"lr": 0.1}
    assert "no better than lr=0.3" in command("report", "--at", "val_acc").prose
    assert "test_acc = 0.99" in command("report", "--at", "val_acc", "--at-mode", "min").prose
    assert "no best" in command("report", "--at", "val_acc", "--metric", "test_loss").prose


def test_tables_for_papers(command, study):
    assert command("report", "--format", "markdown").lines[2:4] == [
        "| 0.1 | **0.900 ± 0.010** | 3 |",
        "| 0.3 | 0.500 ± 0.010 | 3 |",
    ]
    latex = command("report", "--format", "latex", "--top", "1").out
    assert r"0.1 & {\boldmath\textbf{$0.900 \pm 0.010$}} & 3 \\" + "\n\\bottomrule" in latex
    result = command("report", "--format", "csv", "--by", "seed, lr", "--where", "lr > 0.2")
    assert [line.split(",")[:3] for line in result.lines[:2]] == [
        ["seed", "lr", "mean"],
        ["2", "0.3", "0.51"],
    ]
    assert "one seed" in result.err


def test_names_and_values_stay_inert(command, record):
    values = ["=1+1", "a;=2", -1.5, "[x]|<b>\n\x1b", r"\input{a}&50%_^"]
    for score, value in enumerate(values):
        record([-score], {"@a_b": value})
    rows = list(csv.reader(command("report", "--format", "csv").lines))
    assert [row[0] for row in rows[:5]] == ["'@a_b", "'=1+1", "a;'=2", "-1.5", r"[x]|<b>\n\x1b"]
    assert rows[2][1] == "-1.0"
    assert r"| \[x\]\|&lt;b&gt;\\n\\x1b |" in command("report", "--format", "markdown").out
    latex = command("report", "--format", "latex").out
    assert r"\textbackslash{}input\{a\}\&50\%\_\textasciicircum{} &" in latex
    assert r"{[}x]\textbar{}\textless{}b" in latex
    assert r"@a\_b &" in latex


def test_html_writes_a_file_and_refuses_flags_that_it_would_ignore(command, study):
    refused = command("report", "--html", "out.html", "--top", "3")
    assert (refused.code, Path("out.html").exists()) == (2, False)
    assert "--top" in refused.err
    assert "out.html" in command("report", "--html", "out.html").out
    assert "val_acc" in Path("out.html").read_text()


def test_one_seed_loads_nothing_heavy(record):
    for lr in range(4):
        record([lr], {"lr": lr, "seed": 1})
    code = (
        "import sys; from skelly.cli.main import main; main(['report']);"
        "print({'scipy', 'pandas', 'torch'} & set(sys.modules))"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "With one seed" in out
    assert out.endswith("set()\n")


def test_noisy_configurations_do_not_round_a_steady_one_to_another_value(command, logged):
    for lr, losses in enumerate([(0.61, 0.62), (1.41, 1.42), (40, 900), (400, 90), (70, 9)]):
        for seed, loss in enumerate(losses):
            logged("loss", [loss], params={"lr": lr, "seed": seed})
    table = command("report", "--format", "markdown").out
    assert "0.615 ± 0.007" in table
    assert "1.42 ± 0.01" in table or "1.41 ± 0.01" in table


def test_a_verdict_on_several_seeds_loads_nothing_heavy(python, study):
    code = (
        "import sys; from skelly.cli.main import main; main(['report']);"
        "print({'scipy.stats', 'pandas', 'torch'} & set(sys.modules))"
    )
    out = python("-c", code).stdout
    assert "95% interval" in out
    assert out.endswith("set()\n")


def test_a_table_for_a_paper_is_never_silently_empty(command, study):
    result = command("report", "--format", "csv", "--where", "lr > 5")
    assert (result.code, result.out) == (1, "")
    assert "matches 'lr > 5'" in result.err
