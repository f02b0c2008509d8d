"""Runs that their tools write twice, and configs that lie beside a history."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skelly.cli.main import main
from skelly.importers import discovery, evidence, importing
from skelly.interop.event_files import frame, messages

START = 1706702400.0
LOSS, MAP = "train/box_loss", "metrics/mAP50-95(B)"


def curve(seed, count=4):
    numbers = random.Random(seed)
    return [numbers.uniform(0.1, 2) for _ in range(count)]


def events(folder, curves, first=0, every=1, at=START):
    event = messages("compat.proto.event_pb2").Event
    records = [event(wall_time=at, file_version="brain.Event:2")]
    for place, values in enumerate(zip(*curves.values(), strict=True)):
        records.append(event(wall_time=at + place + 1, step=first + place * every))
        for tag, value in zip(curves, values, strict=True):
            records[-1].summary.value.add(tag=tag, simple_value=value)
    Path(folder).mkdir(parents=True, exist_ok=True)
    content = b"".join(frame(record.SerializeToString()) for record in records)
    Path(folder, f"events.out.tfevents.{at:.0f}.host").write_bytes(content)


def table(path, curves, step="epoch", first=0, every=1, digits=17):
    rows = [
        [str(first + place * every), *(f"{x:.{digits}g}" for x in values)]
        for place, values in enumerate(zip(*curves.values(), strict=True))
    ]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(",".join(row) + "\n" for row in [[step, *curves], *rows]))


def yolo(name="train", seed=0, count=4, first=1, lr=0.01):
    folder = Path("runs", name)
    curves = {LOSS: curve(seed, count), MAP: curve(seed + 100, count), "lr/pg0": [lr] * count}
    table(folder / "results.csv", curves | {"time": range(count)}, first=1, digits=5)
    events(folder, curves, first, at=START + seed)
    args = {"lr0": lr, "seed": seed, "name": name, "save_dir": f"runs/{name}", "cfg": "null"}
    (folder / "args.yaml").write_text("".join(f"{key}: {x}\n" for key, x in args.items()))
    return folder


def only(done):
    assert done.code == 0, done.out + done.err
    (trial_id,) = done.project.trials()["trial_id"]
    return done.project.trial(trial_id)


def logged(rows, name):
    return {step: values[name] for step, _, values in rows if name in values}


@pytest.mark.parametrize("first", [0, 1])
def test_a_table_its_events_and_its_config_are_one_trial(imported, rows_of, first):
    done = imported(yolo(first=first))
    trial = only(done)
    assert (trial.params["lr0"], trial.params["seed"], trial.params["cfg"]) == (0.01, 0, None)
    rows = rows_of(trial)
    assert [(step, time) for step, time, _ in rows] == [(x, START + x) for x in (1, 2, 3, 4)]
    assert list(logged(rows, LOSS).values()) == [float(f"{x:.5g}") for x in curve(0)]
    assert trial.name == "train" and "results.csv with" in done.out and "args.yaml" in done.out
    assert "Not recognised" not in done.out and not done.err


def test_names_of_folders_do_not_keep_seeds_apart(imported):
    for number, (lr, seed) in enumerate([(0.1, 1), (0.1, 2), (0.2, 3), (0.2, 4)]):
        yolo(f"train{number}", seed, lr=lr)
    summary = imported("runs").project.summary(MAP)
    assert sorted(zip(summary["lr0"], summary["n"], strict=True)) == [(0.1, 2), (0.2, 2)]


def keras():
    table("logs/history.csv", {"loss": curve(0), "val_loss": curve(1)})
    events("logs/tb/train", {"epoch_loss": curve(0)})
    events("logs/tb/validation", {"epoch_loss": curve(1)})
    return "loss"


def lightning():
    table("logs/csv/net/version_3/metrics.csv", {"loss": curve(0)}, "step", 9, 10)
    events("logs/tb/net/version_0", {"loss": curve(0)}, 9, 10)
    return "loss"


def baselines():
    table("logs/progress.csv", {"rollout/ep_rew_mean": curve(0)}, "time/total_timesteps", 64, 64)
    events("logs", {"rollout/ep_rew_mean": curve(0)}, 64, 64)
    return "rollout/ep_rew_mean"


def records(path, step):
    lines = (json.dumps({step: 19 + 20 * at, "total_loss": x}) for at, x in enumerate(curve(0)))
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("\n".join(lines) + "\n")


def detectron():
    records("logs/metrics.json", "iteration")
    events("logs", {"total_loss": curve(0)}, 19, 20)
    return "total_loss"


def mmengine():
    records("logs/scalars.json", "step")
    records("logs/20240131_120000.json", "step")
    return "total_loss"


def other_steps():
    table("logs/out/history.csv", {"val_loss": curve(0)})
    events("logs/boards/Jan31", {"Loss/val": curve(0)}, 391, 391)
    return "val_loss"


@pytest.mark.parametrize("tool", [keras, lightning, baselines, detectron, mmengine, other_steps])
def test_a_run_that_is_written_twice_has_each_value_once(imported, rows_of, tool):
    name = tool()
    rows = rows_of(only(imported("logs")))
    assert [values[name] for _, _, values in rows] == curve(0)
    assert {other for _, _, values in rows for other in values} <= {name, "val_loss"}


def test_what_only_one_copy_holds_is_kept(imported, rows_of):
    table("logs/results.csv", {"loss": curve(0, 2), "n": [7, 8]}, first=1)
    events("logs", {"loss": curve(0), "norm": [1, 2, 3, 4]})
    rows = rows_of(only(imported("logs")))
    assert logged(rows, "loss") == pytest.approx(dict(enumerate(curve(0), 1)))
    assert logged(rows, "norm") == {1: 1, 2: 2, 3: 3, 4: 4} and logged(rows, "n") == {1: 7, 2: 8}
    assert len(rows) == 4


@pytest.mark.parametrize(
    "other",
    [
        {"loss": curve(1), "lr": curve(9)},
        {"loss": [*curve(0, 3), 0.5], "lr": curve(9)},
        {"loss": curve(1), "teacher_acc": curve(8)},
        {"lr": curve(9)},
    ],
    ids=["another seed", "diverges late", "one score in common", "only a schedule"],
)
def test_other_runs_in_one_folder_stay_apart_and_take_no_config(imported, other):
    table("logs/results.csv", {"loss": curve(0), "lr": curve(9), "teacher_acc": curve(8)})
    events("logs", other)
    Path("logs/args.yaml").write_text("width: 8\n")
    done = imported("logs")
    trials = done.project.trials()
    assert len(trials) == 2 and "width" not in trials
    assert "args.yaml: it lies beside several runs" in done.out


def test_a_run_that_reuses_a_folder_gets_nothing_of_the_earlier_one(imported, rows_of):
    yolo(seed=0, count=6)
    imported("runs")
    yolo(seed=1, count=3)
    done = imported("runs")
    assert list(done.project.trials()["seed"]) == [0, 1]
    old, new = (rows_of(done.project.trial(x)) for x in done.project.trials()["trial_id"])
    assert list(logged(old, LOSS).values()) == pytest.approx(curve(0, 6), rel=1e-4)
    assert list(logged(new, LOSS).values()) == pytest.approx(curve(1, 3), rel=1e-4)
    assert "rows of other runs" in done.out


def test_copies_without_a_score_are_known_by_what_they_measured(imported):
    table("logs/history.csv", {"kl": curve(0)})
    events("logs", {"kl": curve(0)})
    assert len(imported("logs").project.trials()) == 1


def test_a_first_score_in_common_does_not_make_one_run(imported):
    table("logs/history.csv", {"val_loss": [1.234567, *curve(0, 2)]}, every=100)
    events("logs", {"val_loss": [1.234567, *curve(1, 2)]}, every=150)
    assert len(imported("logs").project.trials()) == 2


@pytest.mark.parametrize(("hparams", "trials"), [("lr: 0.1\n", 1), ("", 2)])
def test_round_scores_in_two_folders_need_more_to_tie_them(imported, write, hparams, trials):
    table("logs/csv/version_0/metrics.csv", {"loss": [0.5, 0.4, 0.3]}, "step")
    events("logs/tb/version_0", {"loss": [0.5, 0.4, 0.3]})
    write("logs", {f"{logger}/version_0/hparams.yaml": hparams for logger in ("csv", "tb")})
    assert len(imported("logs").project.trials()) == trials


def test_repeats_of_one_seed_are_two_runs_of_two_copies_each(imported, capsys):
    yolo("a"), yolo("b")
    done = imported("runs", "--format", "json")
    copies = [[Path(x).parts[-2:] for x in t["copies"]] for t in json.loads(done.out)["trials"]]
    assert copies == [[(name, "results.csv"), ("runs", name)] for name in "ab"]


def test_equal_values_under_other_settings_are_two_runs(imported):
    table("logs/a/history.csv", {"loss": curve(0)})
    events("logs/b", {"loss": curve(0)})
    for name, epoch in (("a", 30), ("b", 60)):
        Path("logs", name, "config.json").write_text(json.dumps({"decay_at": epoch}))
    assert sorted(imported("logs").project.trials()["decay_at"]) == [30, 60]


@pytest.mark.parametrize(
    ("history", "config"),
    [
        ("summary.csv", "args.yaml"),
        ("results.csv", "opt.yaml"),
        ("log.csv", "hparams.yaml"),
        ("log.csv", "config.json"),
        ("logs/log.csv", "config.yaml"),
        ("csv/version_0/metrics.csv", ".hydra/config.yaml"),
    ],
)
def test_a_config_beside_a_history_gives_its_parameters(imported, write, history, config):
    for seed in (0, 1):
        table(f"out/{seed}/{history}", {"loss": curve(seed)})
        write(f"out/{seed}", {config: json.dumps({"seed": seed, "steps": [3, 6], "loss": [1, 2]})})
    write("out", {"config.yaml": "template: true\n"})
    project = imported("out").project
    params = [project.trial(x).params for x in project.trials()["trial_id"]]
    assert params == [{"seed": seed, "steps": [3, 6], "loss": [1, 2]} for seed in (0, 1)]


def test_a_config_may_have_been_edited_by_hand(imported, write):
    table("logs/history.csv", {"loss": curve(0)})
    done = imported(write("logs", {"config.json": '\ufeff// Mine\r\n{"lr": 0.1,}'}))
    assert only(done).params == {"lr": 0.1}


def test_a_damaged_config_is_named_and_its_run_comes_in(imported, write):
    table("logs/history.csv", {"loss": curve(0)})
    done = imported(write("logs", {"config.json": '{"lr": '}))
    assert only(done).params == {} and "config.json" in done.err


def test_a_run_keeps_its_parameters_when_the_next_overwrites_the_config(imported, write):
    table("logs/a.csv", {"loss": curve(0)})
    first = only(imported(write("logs", {"args.yaml": "lr: 0.1\n"})))
    table("logs/b.csv", {"loss": curve(1)})
    project = imported(write("logs", {"args.yaml": "lr: 0.25\n"})).project
    assert len(project.trials()) == 2 and project.trial(first.id).params == {"lr": 0.1}


def test_importing_again_follows_the_run(imported, rows_of):
    folder = yolo(count=2)
    first = only(imported("runs"))
    for source in ("runs", folder / "results.csv"):
        done = imported(source)
        assert "1 trial already here" in done.out and only(done).params == first.params
    yolo(count=4)
    assert len(rows_of(only(imported("runs")))) == 4
    shutil.move("runs", "moved")
    assert only(imported("moved")).id == first.id
    shutil.rmtree("moved/train")
    shutil.move(yolo(seed=5), "moved/train")
    assert list(imported("moved").project.trials()["seed"]) == [0, 5]


@pytest.mark.parametrize("late", ["results.csv", "events*"])
def test_a_copy_that_appears_later_joins_the_trial(imported, rows_of, late):
    (path,) = yolo().glob(late)
    path.rename("aside")
    first = only(imported("runs"))
    Path("aside").rename(path)
    trial = only(imported("runs"))
    assert (trial.id, trial.params) == (first.id, first.params)
    assert len(logged(rows_of(trial), "time")) == 4
    assert len(imported("runs").project.metrics()) == 4


def test_a_copy_that_is_imported_by_itself_is_no_second_trial(imported):
    lightning()
    first = only(imported("logs/csv"))
    done = imported("logs/tb")
    assert len(done.project.trials()) == 1 and first.id in done.out


@pytest.fixture
def doubled(imported, monkeypatch):
    """The two trials that skelly made of one run before it joined copies."""
    yolo()
    with monkeypatch.context() as released:
        released.setattr(importing, "once_each", lambda each, _: discovery.discover(each[0]))
        ids = set(imported("runs").project.trials()["trial_id"])
    assert len(ids) == 2
    return ids


def test_doubled_trials_are_known_after_a_move(imported, doubled):
    shutil.move("runs", "moved")
    assert set(imported("moved").project.trials()["trial_id"]) == doubled


def test_doubled_trials_become_one_and_not_three(imported, doubled):
    done = imported("runs")
    assert set(done.project.trials()["trial_id"]) == doubled
    assert main([*done.err.split("skelly ")[-1].split(), "--yes"]) == 0
    done = imported("runs")
    assert only(done).params["lr0"] == 0.01 and not done.err


def test_the_trainers_events_are_its_own_unless_they_began_anew(imported, write, trials_of):
    history = [{"step": step, "loss": round(x, 4)} for step, x in enumerate(curve(0), 1)]
    write("out", {"trainer_state.json": json.dumps({"log_history": history})})
    events("out/runs/earlier", {"train/loss": curve(1)}, 1)
    events("out/runs/start", {"train/loss": [*curve(0, 2), 0.5]}, 1, at=START + 10)
    events("out/runs/resume", {"train/loss": curve(0)[2:]}, 3, at=START + 20)
    assert set(trials_of(imported("out"))) == {"out", "runs/earlier"}


def lines(path, curves):
    rows = enumerate(zip(*curves.values(), strict=True))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    texts = (json.dumps({"epoch": at} | dict(zip(curves, x, strict=True))) for at, x in rows)
    Path(path).write_text("\n".join(texts) + "\n")


def test_a_source_that_fits_two_runs_joins_neither(imported):
    for number, name in enumerate(("beam", "greedy")):
        events(f"logs/boards/{number}", {"loss": curve(0)}, at=START + number)
        table(f"logs/results/{name}.csv", {"loss": curve(0), "bleu": curve(number + 1)})
    done = imported("logs")
    assert len(done.project.trials()) == 4 and "Did not join" in done.err


@pytest.mark.parametrize(
    ("first", "path", "second"),
    [
        ({"loss": curve(0)}, "fork/log.jsonl", {"loss": curve(0, 8)}),
        ({"val_acc": [0.1135] * 4}, "b.jsonl", {"val_acc": [0.1135] * 6}),
        ({"loss": [2.3026]}, "b.jsonl", {"loss": [2.3026, *curve(0)]}),
        ({"loss": curve(0), "ema_acc": curve(1)}, "b.jsonl", {"loss": curve(0), "f1": curve(2)}),
    ],
    ids=["a fork", "stuck at chance", "dead after a row", "another evaluation"],
)
def test_runs_that_share_some_scores_stay_apart(imported, first, path, second):
    table("logs/a.csv", first)
    lines(f"logs/{path}", second)
    assert len(imported("logs").project.trials()) == 2


def test_a_setting_in_words_keeps_runs_apart(imported, write):
    table("logs/a/history.csv", {"loss": curve(0)})
    events("logs/b", {"loss": curve(0)})
    write("logs", {"a/args.yaml": "swa: never", "b/args.yaml": "swa: late"})
    assert sorted(imported("logs").project.trials()["swa"]) == ["late", "never"]


def test_a_run_that_goes_on_from_a_trial_is_not_skipped_as_its_copy(imported):
    table("base/history.csv", {"loss": curve(0)})
    events("fork", {"loss": curve(0, 8)})
    imported("base")
    assert len(imported("fork").project.trials()) == 2


def test_runs_that_start_alike_are_not_all_compared(imported, monkeypatch):
    for seed in range(6):
        (table if seed % 2 else lines)(
            f"logs/{seed}.{'csv' if seed % 2 else 'jsonl'}", {"loss": [2.3026, *curve(seed)]}
        )
    monkeypatch.setattr(evidence, "begin_alike", lambda *_: pytest.fail("compared"))
    assert len(imported("logs").project.trials()) == 6


def test_a_backup_adds_no_trial_and_its_original_is_still_joined(imported, write):
    lightning(), yolo(seed=3)
    table("logs/plain/log.csv", {"loss": curve(7)})
    write("logs", {"plain/args.yaml": "lr: 1", "all.csv": "run,step,acc\na,0,0.5\nb,0,0.7\n"})
    shutil.move("runs", "logs")
    shutil.copytree("logs", "backup", copy_function=shutil.copy)
    for sources in (("logs", "backup"), ("backup", "logs")):
        done = imported(*sources)
        assert len(done.project.trials()) == 5 and "Skipped backup/" in done.out and not done.err


def test_equal_tables_of_runs_that_learnt_nothing_are_no_backups(imported):
    for seed in (0, 1):
        table(f"logs/{seed}/log.csv", {"val_acc": [0.1135] * 4})
    assert len(imported("logs").project.trials()) == 2


def test_a_config_that_is_edited_for_the_next_run_changes_no_trial(imported, write):
    table("code/logs/run1.csv", {"loss": curve(0)})
    imported(write("code", {"config.yaml": "lr: 0.1\n"}))
    done = imported(write("code", {"config.yaml": "lr: 0.25\nwd: 1\n"}))
    assert only(done).params == {"lr": 0.1} and "config.yaml" in done.out


def test_a_config_that_is_much_newer_than_a_history_is_taken_only_on_request(imported, write):
    table("code/log.csv", {"loss": curve(0)})
    os.utime("code/log.csv", (START, START))
    done = imported(write("code", {"config.yaml": "lr: 0.5\n", "train.py": ""}))
    assert only(done).params == {} and "Skipped code/config.yaml" in done.out
    assert "train.py" not in done.out
    Path("code/log.csv").touch()
    assert only(imported("code")).params == {"lr": 0.5}


def test_a_table_that_a_script_wrote_under_the_stand_in_is_no_second_trial(imported):
    script = (
        "import skelly.interop.wandb as wandb\nwandb.init()\n"
        f"for x in {curve(0)}: wandb.log({{'loss': x}})\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    table("out/log.csv", {"loss": curve(0)})
    done = imported("out")
    assert len(done.project.trials()) == 1 and "skelly tracked" in done.out


@pytest.mark.system
def test_the_real_wandbs_runs_take_in_their_tables_and_events(
    imported, trials_of, rows_of, newest_wandb_python, wandb_offline
):
    script = Path(__file__).parent / "writers/write_wandb_twice.py"
    subprocess.run([*wandb_offline, newest_wandb_python, script], check=True)
    for _ in range(2):
        trials = trials_of(imported("out", "wandb"))
        assert {name: trial.params for name, trial in trials.items()} == {
            f"seed{seed}": {"seed": seed} for seed in (0, 1)
        }
        for trial in trials.values():
            rows = rows_of(trial)
            assert len(rows) == 16 and len(logged(rows, "loss")) == 12
            assert logged(rows, "minutes") == dict(
                zip(logged(rows, "val/loss"), (1, 2, 3, 4), strict=True)
            )
