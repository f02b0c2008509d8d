import pytest

import skelly
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.stored_trial import StoredTrial
from skelly.postprocess.trial_diff import compare_metrics
from skelly.report.terminal.reproduction import verdict_lines

SCORES = """
    time_series_rmse memory_f1 time_series_score memory_recall@5 runtime_error_rate speed_mae
    time_series_smape val/timeSeriesCRPS memory/hit_rate mem_usage_penalty wind_speed ms_ssim
    AP_s bbox_mAP_s rouge_s yolo_s rmse_seconds auc_over_time score_per_second second_stage_top1
    time_to_goal win_times latency_r2 working_memory top5_ms
""".split()  # noqa: SIM905
TIMINGS = """
    time epoch_time stepTime data_time_ms time_per_epoch time_total_s time_this_iter_s img/s it/s
    train/samples_per_sec eval_steps_per_second tokens/sec/gpu train_runtime time/fps elapsed
    time/time_elapsed gpu_mem peak_memory_mb memory/max_allocated_gib throughput perf/mfu rss
    latency_p95 fit_time score_time timestamp wall_clock_time train_speed timers/learn_time_ms
    time_per_episode time_to_first_token latency_per_request time_backprop gpu_memory_footprint
    elapsed_wallclock throughput_queries
""".split()  # noqa: SIM905


def pair(first, second):
    trials = []
    for values in (first, second):
        with skelly.trial("proj") as trial:
            skelly.metric({"epoch": 0, **values})
        trials.append(TrialDir(trial.dir))
    return trials


def verdict(old, new):
    return verdict_lines(StoredTrial(old), StoredTrial(new), compare_metrics(old, new))


def test_scores_are_compared_whatever_else_their_names_hold():
    names = SCORES + TIMINGS
    comparison = compare_metrics(*pair(dict.fromkeys(names, 1), dict.fromkeys(names, 2)))
    assert [each.name for each in comparison.partings] == SCORES
    assert comparison.ignored == TIMINGS


@pytest.mark.parametrize(
    "name", ["survival_time", "augment_time", "reward_time", "time/waiting_for_bus"]
)
def test_a_name_that_may_not_be_a_timing_is_never_called_a_match(name):
    lines = verdict(*pair({name: 1}, {name: 2}))
    assert lines[0].startswith("The other metrics match")
    assert lines[1] == f"Ignored, and different: {name}"


def test_a_compared_name_that_may_be_a_timing_is_offered_to_ignore():
    assert "--ignore" in "".join(verdict(*pair({"time_augment": 1}, {"time_augment": 2})))
    assert "--ignore" not in "".join(verdict(*pair({"memory_f1": 1}, {"memory_f1": 2})))


def test_metrics_added_afterwards_are_named_as_left_out():
    old, new = pair({}, {})
    with skelly.reopen(old):
        skelly.metric(test_acc=0.5)
    assert "Added by skelly.reopen, and not compared: test_acc" in verdict(old, new)
