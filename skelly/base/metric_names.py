"""What a metric's name says: its direction, its split, and whether it is a score or a timing."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Literal

from skelly.base.messages import warn
from skelly.base.text import words_of
from skelly.errors import SkellyError

Mode = Literal["min", "max"]
Split = Literal["train", "validation", "test"]

# How `watch_gradients` begins the names of its norms. The rest is a layer's, and says nothing.
NORM_PREFIXES = {"weights": "weight_norms/", "gradients": "gradient_norms/"}
_NORM_PREFIXES = tuple(NORM_PREFIXES.values())


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


LOWER_IS_BETTER = _set("loss error err mae mse rmse nll perplexity ppl wer cer fid")
HIGHER_IS_BETTER = _set("""
    acc accuracy f1 auc auroc precision recall map iou miou dice bleu rouge psnr ssim r2 reward
""")
_LOSSES = _set("loss losses nll logloss crossentropy")
_NEGATIONS = _set("neg negative negated")
# A smaller `acc_drop` and a larger `error_reduction` are better.
_COMPARISONS = _set("drop gap diff delta change gain improvement reduction std var")

# These tell a direction only among `_PLAIN` words, unlike `return_code` and `top1_confidence`.
_LOWER_IF_PLAIN = _set("logloss mlogloss crossentropy mape smape crps lpips bpb bpc")
_RETURNS = _set("return returns ret rew reward rewards")
_HIGHER_IF_PLAIN = _RETURNS | _set("""
    topn successrate exactmatch ap auprc jaccard ndcg mrr mcc matthews pearson spearman spearmanr
    rougel rougelsum sacrebleu chrf meteor cider
""")
_EPISODES = _set("ep episode episodes episodic")
_EXTREMES = _set("max min maximum minimum best worst")
_SPREADS = _set("std stddev stdev stderr var variance")
_PLAIN = (_EPISODES | _EXTREMES) | _set("""
    train training val valid validation dev eval evaluation test rollout env epoch step mean avg
    average median total sum cumulative running smoothed ema final last per at score correlation
    binary categorical sparse bbox box segm mask b p s m l
""")
# Words that make a loss one term of a sum, as in `val/box_loss` and `vf_loss`.
_TERMS = _set("""
    box bbox cls dfl obj kobj rpn giou centerness seg mask pose reg aux kl kld recon reconstruction
    policy pg value vf actor critic entropy ent q qf td alpha
""")
# Ultralytics files what it measures on the validation set under `metrics/`.
_VALIDATED = r"(^|/)metrics/(mAP_?\d|accuracy_top\d)"

_SCORES = LOWER_IS_BETTER | HIGHER_IS_BETTER
_SCORES |= _set("score scores return returns losses logloss elbo smape mape crps ndcg mrr")
_SCORES |= _set("top1 top5 ap50 ap75 rougel rougelsum")
# These name a setting as often: `top_k`, an autoregression's `ar`.
_POSSIBLE_SCORES = _SCORES | _set("ap ar top success")
_SETTINGS = _set("""
    lr rate decay weight coef lambda scale alpha beta gamma eps epsilon momentum dropout
    temperature threshold smoothing seed size fn type
""")

_HELD_OUT = ("validation", "test")
_TRAINING = _set("train training")
_VALIDATION = _set("val valid validation dev")
_SPLITS = _TRAINING | _VALIDATION | {"eval", "test"}

_TIMES = _set("time timestamp duration elapsed runtime walltime wallclock latency")
_TIMES |= _set("seconds secs sec ms")
_SPEEDS = _set("throughput fps sps tps wps mfu tflops")
# These name other things as often: a wind's speed, an agent's memory, the small objects of `AP_s`.
_MEASURES = _TIMES | _SPEEDS | _set("times second s minutes hours speed memory mem rss")
# Which part of the work or the machine was measured, in what unit, and by which statistic.
_DETAILS = _SPLITS | _set("""
    evaluation predict prediction infer inference fit learn forward fwd backward bwd optim optimizer
    opt update compute compile init setup start end warmup data dataloader loader load loading read
    write io save checkpoint ckpt sync comm wait idle sample samples sampling rollout collect gen
    generate generation decode encode preprocess postprocess log logging model env run job trial
    fold epoch epochs step steps iter iters iteration iterations it batch batches token tokens tok
    word words img imgs image images example examples item items frame frames cpu gpu cuda mps tpu
    device host node rank worker process system sys ram vram wall clock real user perf performance
    profile profiler stats charts metrics timer timers timing timings alloc allocated reserved
    cached active used usage use free util utilization taken spent remaining left total cumulative
    overall global current last this since restore per in of mean avg average median std min max
    peak sum p us ns mins h hr hrs b bytes k kb m mb mib g gb gib pct percent backprop request
    requests query queries footprint to first
""")


def is_layer_norm(name: str) -> bool:
    """Recognise a norm that `watch_gradients` logs. As a key to sort by, it puts those last."""
    return name.startswith(_NORM_PREFIXES)


def words(name: str) -> set[str]:
    """Split a name at punctuation and camel case: `valAcc1/top` has val, acc, acc1 and top."""
    name = _telling(name)
    found = re.findall(r"[^\W_]+", name)
    found += re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])", name) if not name.islower() else []
    lowered = {word.lower() for word in found}
    return lowered | {word.rstrip("0123456789") for word in lowered}


def _telling(name: str) -> str:
    """Drop a layer's name, or `weight_norms/reward_head.bias` would be a reward."""
    return name.partition("/")[0] if is_layer_norm(name) else name


@functools.lru_cache(maxsize=2**15)  # A dashboard asks about every name, each second.
def guess_mode(name: str) -> Mode | None:
    """Return the direction that a name's words imply, or None if they leave any doubt."""
    found = words(name)
    lower, higher = bool(found & LOWER_IS_BETTER), bool(found & HIGHER_IS_BETTER)
    if not (lower or higher):
        lower, higher = _is_plainly(name, _LOWER_IF_PLAIN), _is_plainly(name, _HIGHER_IF_PLAIN)
    if lower == higher or found & _NEGATIONS or name.startswith("-"):
        return None
    return "min" if lower else "max"


def _is_plainly(name: str, scores: frozenset[str]) -> bool:
    """Say whether a name is one of some scores, with no word that could make it another thing.

    The sections before the score's, as in `ray/tune/env_runners/`, only say where it was taken.
    """
    if words(name) & (_COMPARISONS | _SPREADS | _TIMES | {"losses", "timers"}):
        return False
    name = re.sub(r"(?i)top[-_]?\d+", "_topn_", _telling(name)).replace("mAP", "_map_")
    name = re.sub(r"(?i)success[-_ ]?rate|exact[-_ ]?match|miou", _as_one_word, name)
    sections = [set(words_of(section)) for section in re.split(r"[/.]", name)]
    while sections and not sections[0] & scores:
        del sections[0]
    return bool(sections) and all(section <= scores | _PLAIN for section in sections)


def _as_one_word(phrase: re.Match[str]) -> str:
    return f"_{''.join(filter(str.isalpha, phrase[0])).lower()}_"


def contradicts_name(name: str, mode: str) -> bool:
    """Say whether a metric's name clearly calls for the other direction."""
    return guess_mode(name) not in (None, mode) and not words(name) & _COMPARISONS


def warn_if_contrary(name: str, mode: str, chooser: str, remedy: str) -> None:
    """Warn that a direction contradicts a metric's name. It is still obeyed: it may be meant.

    Args:
        chooser: What uses the direction, as the subject of a sentence.
        remedy: What the user would type, with `{mode}` for the direction of the name.
    """
    if contradicts_name(name, mode):
        taken, better = ("highest", "lower") if mode == "max" else ("lowest", "higher")
        warn(
            f"{chooser} takes the {taken} {name!r} for the best, but its name says that {better} "
            f"is better. Unless you mean that, {remedy.format(mode=guess_mode(name))}."
        )


def checked_mode(mode: object) -> Mode:
    """Return `mode` if it is a direction, or raise."""
    if mode not in ("min", "max"):
        raise SkellyError(f"mode must be 'min' or 'max', not {mode!r}.")
    return "min" if mode == "min" else "max"


def is_split(word: str) -> bool:
    """Say whether a word, such as a folder's name, stands for a part of the data."""
    return word.casefold() in _SPLITS


def split_of(name: str) -> Split | None:
    """Return the part of the data that a metric was measured on, if its name says.

    Any part can be evaluated, as in `eval_test_acc` and `eval_train_loss`, and loggers file
    other parts' metrics under `train/`, as in `train/val_loss` and `train/eval_loss`.
    """
    found = [word for word in words_of(_telling(name)) if word in _SPLITS or word == "evaluation"]
    if not found:
        return None
    if "test" in found:
        return "test"
    return "train" if found[-1] in _TRAINING and _VALIDATION.isdisjoint(found) else "validation"


def ranking_candidates(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the names that could rank trials unasked, the likeliest first, each with the reason."""
    directed = sorted(filter(guess_mode, names), key=_preference)
    scores = list(filter(_may_rank, directed))
    tasks = [(name, "the task's own score") for name in scores if _is_tasks_own(name)]
    # An episode's return says more than a step's reward, unless it is the luckiest episode's.
    tasks.sort(key=lambda task: (_is_partial(task[0]), not words(task[0]) & _EPISODES))
    # Selecting on test scores flatters them, so validation comes first.
    for split in _HELD_OUT:
        held = [(name, f"a {split} metric") for name in scores if _measured_on(name) == split]
        yield from (each for each in held if not _is_term(each[0]))
        if terms := [each for each in held if _is_term(each[0])]:
            yield from tasks + terms
    yield from tasks
    told = "a metric whose name tells its direction"
    losses = [name for name in scores if "loss" in words(name)]
    yield from ((name, "a loss") for name in losses if not _is_term(name))
    yield from ((name, told) for name in scores if guess_mode(name) == "max")
    yield from ((name, "a loss") for name in losses if _is_term(name))
    yield from ((name, told) for name in scores + directed)


def _preference(name: str) -> tuple[object, ...]:
    """Put scores before losses, then the plainest name: val_acc, val_acc_top5, val_loss."""
    is_mode_sure = bool(words(name) & (LOWER_IS_BETTER | HIGHER_IS_BETTER))
    # COCO's own score is the mean over overlaps from 50% to 95%.
    is_coco = bool(re.search(r"(?i)ap.{0,4}50?.{1,3}95", name))
    is_min, is_boxes = guess_mode(name) == "min", name.endswith("(B)")
    return is_min, _is_partial(name), not is_mode_sure, not is_coco, is_boxes, len(name), name


def _may_rank(name: str) -> bool:
    if words(name) & _SPREADS:
        return False
    # `val_dice_coef` ends like a setting, but settings belong to no part of the data.
    is_plain = _is_plainly(name, _LOWER_IF_PLAIN | _HIGHER_IF_PLAIN)
    return is_score(name) or is_plain or split_of(name) in _HELD_OUT


def _measured_on(name: str) -> Split | None:
    return split_of(name) or ("validation" if re.search(_VALIDATED, name) else None)


def _is_partial(name: str) -> bool:
    """Recognise an extreme, one batch's value, a lenient score, and half of an F1."""
    found = words(name)
    is_half = found & {"precision", "recall"} and not re.search(r"(?i)@|_at_|average", name)
    is_lenient = re.search(r"(?i)(top|acc)[-_@]?(5|k)(?![a-z\d])", name)
    return bool(found & (_EXTREMES | {"step", "batch"}) or is_half or is_lenient)


def _is_term(name: str) -> bool:
    return "loss" in words(name) and bool(words(name) & _TERMS)


def _is_tasks_own(name: str) -> bool:
    """Recognise an agent's return, and a score that only a whole evaluation gives."""
    split = split_of(name)
    is_evaluation = _is_plainly(name, _set("map ap miou")) or re.search(r"accuracy/top\d", name)
    is_return = _is_plainly(name, _RETURNS | {"successrate"})
    return bool((is_return and split != "test") or (is_evaluation and split is None))


def held_out(name: str, names: Iterable[str]) -> str | None:
    """Return the test metric most like a metric: `test_acc` for `val_acc`."""
    tests = [other for other in names if other != name and split_of(other) == "test"]
    return min(tests, key=lambda other: len(words(other) ^ words(name)), default=None)


def is_score(name: str) -> bool:
    """Recognise a name such as `val_loss` or `mAP@0.5`, but not `loss_weight` or `score_time`."""
    is_named = bool(words(name) & _SCORES) or _follows_score(name, "rate")
    return is_named and not is_setting(name) and not _follows_score(name, "time")


def is_loss(name: str) -> bool:
    """Say whether a metric is a loss. A `best_loss` is not: it starts as infinity on purpose."""
    found = words(name)
    return bool(found & _LOSSES) and not (found & (_EXTREMES | {"lowest"}) or is_setting(name))


def is_setting(name: str) -> bool:
    """Recognise a name that ends like a setting's, such as `learning_rate`, unlike `error_rate`."""
    # A number after the word says at which setting a score was taken: `acc_eps8`, `f1_threshold_5`.
    is_last = not _SETTINGS.isdisjoint(words_of(_telling(name))[-1:])
    is_last = is_last and not re.search(r"\d\W*$", name)
    return is_last and not _follows_score(name, "rate")


def is_timing(name: str) -> bool:
    """Say whether a metric measures the machine, and so may differ between equal runs."""
    return is_surely_timing(name) or (may_be_timing(name) and _is_about_time(name))


def is_surely_timing(name: str) -> bool:
    """Say whether every word of a timing's name is accounted for, unlike `survival_time`'s."""
    unknown = set(words_of(name)) - _MEASURES - _DETAILS
    is_scoring = unknown == {"score"} and _follows_score(name, "time")
    return may_be_timing(name) and (not unknown or is_scoring)


def may_be_timing(name: str) -> bool:
    """Say whether a name has a word for a time, a speed or memory, and none for a score."""
    found = words_of(_telling(name))
    may_be_score = bool(words(name) & _POSSIBLE_SCORES) and not _follows_score(name, "time")
    return not may_be_score and found != ["s"] and not _MEASURES.isdisjoint(found)


def _follows_score(name: str, ending: str) -> bool:
    """Recognise a score's word and then `ending`. `bleu_time` is how long the scoring took."""
    *_, scored, last = ["", "", *words_of(_telling(name))]
    return last == ending and scored in _POSSIBLE_SCORES


def _is_about_time(name: str) -> bool:
    """Go by the last word, which says what the thing is: `time_series_skill` is no time."""
    is_rate = re.search(r"(?i)(/|per[\W_]?)(s|second)(?![a-z])", name)
    is_each = re.search(r"(?i)(time|latency|seconds|ms)[\W_]?per(?![a-z])", name)
    is_in_section = re.search(r"(?i)(^|/)(time|timer|timing|throughput|latency)s?/", name)
    last = [word for word in words_of(name) if word not in _DETAILS][-1]
    return bool(is_rate or is_each or is_in_section) or last in _TIMES | _SPEEDS
