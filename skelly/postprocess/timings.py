"""Telling a metric that measures the machine, and may differ between equal runs, from a score."""

from __future__ import annotations

import re

from skelly.base import metric_names
from skelly.base.text import words_of


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TIMES = _set("time timestamp duration elapsed runtime walltime wallclock latency")
_TIMES |= _set("seconds secs sec ms")
_SPEEDS = _set("throughput fps sps tps wps mfu tflops")
# These name other things as often: a wind's speed, an agent's memory, the small objects of `AP_s`.
_AMBIGUOUS = _set("times second s minutes hours speed memory mem rss")
_MEASURES = _TIMES | _SPEEDS | _AMBIGUOUS
# Which part of the work or the machine was measured, in what unit, and by which statistic.
_DETAILS = _set("""
    train training val valid validation dev test eval evaluation predict prediction infer inference
    fit learn forward fwd backward bwd optim optimizer opt update compute compile init setup start
    end warmup data dataloader loader load loading read write io save checkpoint ckpt sync comm wait
    idle sample samples sampling rollout collect gen generate generation decode encode preprocess
    postprocess log logging model env run job trial fold epoch epochs step steps iter iters
    iteration iterations it batch batches token tokens tok word words img imgs image images example
    examples item items frame frames cpu gpu cuda mps tpu device host node rank worker process
    system sys ram vram wall clock real user perf performance profile profiler stats charts metrics
    timer timers timing timings alloc allocated reserved cached active used usage use free util
    utilization taken spent remaining left total cumulative overall global current last this since
    restore per in of mean avg average median std min max peak sum p us ns mins h hr hrs b bytes k
    kb m mb mib g gb gib pct percent backprop request requests query queries footprint to first
""")
_SCORES = _set("score scores return returns ap ar top smape mape crps ndcg mrr success")
_SCORES |= metric_names.LOWER_IS_BETTER | metric_names.HIGHER_IS_BETTER


def is_timing(name: str) -> bool:
    """Say whether a metric is named like a time, a speed or a use of memory, and like no score."""
    return is_surely_timing(name) or (may_be_timing(name) and _is_about_time(name))


def is_surely_timing(name: str) -> bool:
    """Say whether every word of a timing's name is accounted for, unlike `survival_time`'s."""
    unknown = set(words_of(name)) - _MEASURES - _DETAILS
    return may_be_timing(name) and (not unknown or (unknown == {"score"} and _is_scoring(name)))


def may_be_timing(name: str) -> bool:
    """Say whether a name has a word for a time, a speed or memory, and none for a score."""
    words = words_of(name)
    is_score = bool(metric_names.words(name) & _SCORES) and not _is_scoring(name)
    return not is_score and words != ["s"] and not _MEASURES.isdisjoint(words)


def _is_scoring(name: str) -> bool:
    """`score_time` and `bleu_time` are how long scoring took, unlike `auc_over_time`."""
    *_, scored, last = ["", "", *words_of(name)]
    return last == "time" and scored in _SCORES


def _is_about_time(name: str) -> bool:
    """Go by the last word, which says what the thing is: `time_series_skill` is no time."""
    is_rate = re.search(r"(?i)(/|per[\W_]?)(s|second)(?![a-z])", name)
    is_each = re.search(r"(?i)(time|latency|seconds|ms)[\W_]?per(?![a-z])", name)
    is_in_section = re.search(r"(?i)(^|/)(time|timer|timing|throughput|latency)s?/", name)
    last = [word for word in words_of(name) if word not in _DETAILS][-1]
    return bool(is_rate or is_each or is_in_section) or last in _TIMES | _SPEEDS
