"""What a metric's name means, and the warning when a given direction contradicts it."""

import json
from pathlib import Path

import pytest

import skelly
from skelly.base import metric_names
from skelly.cli.main import main
from skelly.folder.project_dir import ProjectDir
from skelly.sweep.options import Options
from skelly.sweep.search import Search
from skelly.sweep.space import Range, Space

# A name, its direction, its split, and what it is.
MEANINGS = [
    ("loss", "min", None, "score"),
    ("train/loss", "min", "train", "score"),
    ("Loss/Training", "min", "train", "score"),
    ("valAcc1", "max", "validation", "score"),
    ("acc/dev", "max", "validation", "score"),
    ("eval_rougeL", "max", "validation", "score"),
    ("avg_test_acc", "max", "test", "score"),
    ("eval_test_accuracy", "max", "test", "score"),
    ("eval_train_loss", "min", "train", "score"),
    ("train/eval_loss", "min", "validation", "score"),
    ("val_loss_train_mode", "min", "validation", "score"),
    ("mAP@0.5", "max", None, "score"),
    ("acc5", "max", None, "score"),
    ("acc_eps8", "max", None, "score"),
    ("word_error_rate", "min", None, "score"),
    ("success_rate", "max", None, "score"),
    ("ndcg@10", "max", None, "score"),
    ("top5", "max", None, "score"),
    ("top5_err", "min", None, "score"),
    ("return_loss", "min", None, "score"),
    ("neg_log_loss", None, None, "score"),
    ("elbo_over_time", None, None, "score"),
    ("time_loss", "min", None, "score"),
    ("loss_scale", "min", None, "setting"),
    ("learningRate", None, None, "setting"),
    ("test_size", None, "test", "setting"),
    ("epoch_time", None, None, "timing"),
    ("stepTime", None, None, "timing"),
    ("img/s", None, None, "timing"),
    ("train/samples_per_sec", None, "train", "timing"),
    ("score_time", None, None, "timing"),
    *((name, None, None, None) for name in ["top_k", "ar", "timestep", "s", "eta", "rms"]),
    *((name, None, None, None) for name in ["glossary", "accumulated", "latest", "value", "", "5"]),
]


@pytest.mark.parametrize(("name", "mode", "split", "kind"), MEANINGS)
def test_what_a_name_means(name, mode, split, kind):
    kinds = {
        "score": metric_names.is_score(name),
        "setting": metric_names.is_setting(name),
        "timing": metric_names.is_timing(name),
    }
    assert (metric_names.guess_mode(name), metric_names.split_of(name)) == (mode, split)
    assert [each for each, holds in kinds.items() if holds] == ([kind] if kind else [])


# What a tool logs, with its default metric first, and that metric's direction.
YOLO = """
    metrics/precision(B) metrics/recall(B) metrics/mAP50(B) train/box_loss train/cls_loss
    val/box_loss val/cls_loss val/dfl_loss lr/pg0 time
"""
RLLIB = """
    episode_reward_max episode_reward_min episode_len_mean policy_reward_mean/p0
    info/learner/vf_loss info/learner/default_policy/learner_stats/total_loss
"""
NEW_RLLIB = """
    env_runners/episode_return_max env_runners/episode_return_min env_runners/episode_len_mean
    env_runners/agent_episode_returns_mean/default_agent learners/default_policy/total_loss
"""
SB3 = "rollout/ep_len_mean rollout/success_rate train/loss train/value_loss time/fps"
DEFAULTS = {
    "Ultralytics, boxes": ("max", f"metrics/mAP50-95(B) {YOLO}"),
    "Ultralytics, masks": ("max", f"metrics/mAP50-95(M) metrics/mAP50-95(B) val/seg_loss {YOLO}"),
    "Ultralytics, classes": ("max", "metrics/accuracy_top1 metrics/accuracy_top5 val/loss"),
    "YOLOv5": ("max", "metrics/mAP_0.5:0.95 metrics/mAP_0.5 metrics/recall val/obj_loss"),
    "RLlib, old stack": ("max", f"episode_reward_mean sampler_results/episode_reward_mean {RLLIB}"),
    "RLlib, evaluated": ("max", f"evaluation/episode_reward_mean episode_reward_mean {RLLIB}"),
    "RLlib, new stack": ("max", f"env_runners/episode_return_mean {NEW_RLLIB}"),
    "RLlib, new, evaluated": ("max", f"evaluation/env_runners/episode_return_mean {NEW_RLLIB}"),
    "RLlib, events": ("max", "ray/tune/episode_reward_mean ray/tune/episode_reward_max"),
    "timm": ("max", "eval_top1 eval_top5 eval_loss train_loss lr"),
    "DeiT": ("max", "test_acc1 test_acc5 test_loss train_loss"),
    "Stable-Baselines3": ("max", f"rollout/ep_rew_mean {SB3}"),
    "Stable-Baselines3, evaluated": ("max", f"eval/mean_reward eval/success_rate {SB3}"),
    "CleanRL": ("max", "charts/episodic_return charts/episodic_length losses/value_loss"),
    "Spinning Up": ("max", "AverageEpRet MaxEpRet StdEpRet LossPi LossV"),
    "an agent": ("max", "episode_return reward loss"),
    "an agent's spread": ("max", "eval/reward_mean eval/reward_std eval/reward_max"),
    "Transformers": ("min", "eval_loss loss train_loss eval_runtime grad_norm"),
    "Transformers, classes": ("max", "eval_f1 eval_accuracy eval_recall eval_loss"),
    "Transformers, CoLA": ("max", "eval_matthews_correlation eval_loss"),
    "Transformers, SQuAD": ("max", "eval_f1 eval_exact_match eval_loss"),
    "Transformers, speech": ("min", "eval_wer eval_loss loss"),
    "TRL, DPO": ("min", "eval_loss eval_rewards/chosen eval_rewards/rejected rewards/margins"),
    "TRL, GRPO": ("max", "reward reward_std kl loss"),
    "Lightning": ("max", "val_acc_epoch val_acc_step val_loss train_loss_step"),
    "Lightning, no validation": ("min", "train_loss_epoch train_loss_step"),
    "Keras": ("max", "val_accuracy val_recall val_precision val_top_k_accuracy val_loss accuracy"),
    "Keras, regression": ("min", "val_loss val_mean_absolute_error val_mape loss"),
    "Keras, no validation": ("min", "loss accuracy"),
    "MMDetection": ("max", "coco/bbox_mAP coco/bbox_mAP_50 coco/bbox_mAP_s loss loss_cls acc"),
    "MMSegmentation": ("max", "mIoU aAcc mAcc loss decode.loss_ce decode.acc_seg"),
    "Detectron2, segments": ("max", "sem_seg/mIoU sem_seg/pACC total_loss loss_sem_seg"),
    "MMPreTrain": ("max", "accuracy/top1 accuracy/top5 loss"),
    "Detectron2": ("max", "bbox/AP bbox/AP50 bbox/AP-person total_loss loss_cls"),
    "nanoGPT": ("min", "val/loss train/loss lr mfu"),
    "a sum and its terms": ("min", "val_total_loss val_kl_loss val_recon_loss"),
    "a score and terms": ("max", "psnr kl_loss recon_loss"),
    "a term that is held out": ("min", "val_cls_loss train_loss train_acc acc test_acc"),
    "a training score": ("min", "val_loss train_mAP reward acc"),
    "a loss and a spread": ("min", "val_loss val_acc_std"),
    "a recommender": ("max", "val_recall@10 val_ndcg@10 val_loss"),
}


@pytest.mark.parametrize("tool", DEFAULTS)
def test_the_default_metric_of_common_tools(tool):
    mode, names = DEFAULTS[tool]
    with skelly.trial("proj"):
        skelly.metric(dict.fromkeys(reversed(names.split()), 0.5))
    best = skelly.Project("proj").best()
    assert (best.metric, best.mode) == (names.split()[0], mode)


@pytest.mark.parametrize(
    "name",
    [
        "return_code",
        "num_return_sequences",
        "episode_return_std",
        "ppo/returns/var",
        "rewards/rejected",
        "rew_scale",
        "top1_confidence",
        "top1_gap",
        "attack_success_rate",
        "neg_return",
        "return_time",
        "losses/return",
        "fitness",
        "score",
    ],
)
def test_a_doubtful_direction_stays_unknown(name):
    assert metric_names.guess_mode(name) is None


def warnings(capsys):
    return [line for line in capsys.readouterr().err.splitlines() if "its name says" in line]


def train(name, mode):
    with skelly.trial() as trial:
        for epoch, value in enumerate([0.2, 0.4]):
            skelly.metric({name: value}, iteration=epoch)
            (trial.dir / f"{epoch}.pt").write_text(str(value))
            skelly.save_checkpoint(f"{epoch}.pt", iteration=epoch, monitor=name, mode=mode)


@pytest.mark.parametrize(
    ("name", "mode", "fix"),
    [
        ("val_wer", "max", "mode='min'"),
        ("val/acc", "min", "mode='max'"),
        ("val_wer", "min", None),
        ("neg_loss", "max", None),
        ("acc_drop", "min", None),
        ("score", "min", None),
    ],
)
def test_saving_and_ranking_each_warn_once(capsys, name, mode, fix):
    expected = [True] if fix else []
    train(name, mode)
    assert [fix in line for line in warnings(capsys)] == expected
    project = skelly.Project("proj")
    project.best(mode=mode)
    assert warnings(capsys) == []
    assert project.best().value == project.best(name).value == (0.4 if mode == "max" else 0.2)
    assert [fix in line for line in warnings(capsys)] == expected


@pytest.mark.parametrize(
    "command", [["report"], ["report", "--html", "a.html"], ["plot"], ["gc", "--dry_run"]]
)
def test_commands_that_rank_by_a_stored_monitor_warn(capsys, command):
    train("val_wer", "max")
    capsys.readouterr()
    assert main([command[0], "proj", *command[1:]]) == 0
    (line,) = warnings(capsys)
    assert "--mode min" in line


@pytest.mark.parametrize("use", [{"search": "tpe"}, {"prune": "median"}])
def test_a_sweep_warns_before_it_searches_or_prunes(capsys, use):
    space = Space({}, {"x": Range("uniform", [0, 1])}, "a")
    Search(space, Options(metric="loss", mode="min", **use), ProjectDir("proj"))
    assert warnings(capsys) == []
    Search(space, Options(metric="loss", mode="max", **use), ProjectDir("proj"))
    (line,) = warnings(capsys)
    assert "--mode min" in line


@pytest.mark.parametrize(
    ("scores", "best", "fix"),
    [
        ({"eval_wer": [0.2, 0.4]}, 0.4, "greater_is_better=False"),
        ({"eval_f1": [0.2, 0.4]}, 0.2, "greater_is_better=True"),
        ({"eval_wer": [0.2, 0.4]}, 0.2, None),
        ({"eval_wer": [0.4, 0.4]}, 0.4, None),
        ({"eval_wer": [0.5, 0.4], "eval_f1": [0.4, 0.5]}, 0.5, None),
    ],
)
def test_an_import_warns_of_a_trainer_that_kept_its_worst(capsys, scores, best, fix):
    history = [{"step": at} | {name: scores[name][at] for name in scores} for at in (0, 1)]
    Path("out").mkdir()
    state = {"global_step": 1, "log_history": history, "best_metric": best}
    Path("out/trainer_state.json").write_text(json.dumps(state))
    assert main(["import", "out", "--project", "proj"]) == 0
    assert [fix in line for line in warnings(capsys)] == ([True] if fix else [])


@pytest.mark.parametrize("name", ["val_dice_coef", "val_f1_beta", "test_acc_best_threshold"])
def test_a_held_out_score_that_ends_like_a_setting_still_comes_before_a_loss(name):
    with skelly.trial("proj"):
        skelly.metric({name: 0.5, "loss": 3, "loss_scale": 1024})
    assert skelly.Project("proj").best().metric == name


@pytest.mark.parametrize("prefix", metric_names.NORM_PREFIXES.values())
@pytest.mark.parametrize(
    "layer", ["reward_head.bias", "eval_map.w", "loss.w", "test.top1", "time", "norm.weight", "ret"]
)
def test_a_layers_name_says_nothing_of_its_norm(prefix, layer):
    questions = "guess_mode split_of is_score is_loss is_setting is_timing may_be_timing"
    assert not [q for q in questions.split() if getattr(metric_names, q)(prefix + layer)]
    assert not list(metric_names.ranking_candidates([prefix + layer]))
