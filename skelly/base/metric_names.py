"""Whether a metric is better high or low."""

from __future__ import annotations

import re
from typing import Literal

from skelly.errors import SkellyError, warn

Mode = Literal["min", "max"]

LOWER_IS_BETTER = frozenset(
    {"loss", "error", "err", "mae", "mse", "rmse", "nll", "perplexity", "ppl", "wer", "cer", "fid"}
)
HIGHER_IS_BETTER = frozenset(
    {"acc", "accuracy", "f1", "auc", "auroc", "precision", "recall", "map", "iou", "miou"}
    | {"dice", "bleu", "rouge", "psnr", "ssim", "r2", "reward"}
)
_NEGATIONS = frozenset({"neg", "negative", "negated"})
# A smaller `acc_drop` and a larger `error_reduction` are better.
_COMPARISONS = frozenset(
    {"drop", "gap", "diff", "delta", "change", "gain", "improvement", "reduction", "std", "var"}
)


def words(name: str) -> set[str]:
    """Split a name at punctuation and camel case: `valAcc1/top` has val, acc, acc1 and top."""
    found = re.findall(r"[^\W_]+", name)
    found += re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])", name) if not name.islower() else []
    lowered = {word.lower() for word in found}
    return lowered | {word.rstrip("0123456789") for word in lowered}


def guess_mode(name: str) -> Mode | None:
    """Return the direction that a name's words imply, or None if they leave any doubt."""
    found = words(name)
    lower, higher = bool(found & LOWER_IS_BETTER), bool(found & HIGHER_IS_BETTER)
    if lower == higher or found & _NEGATIONS or name.startswith("-"):
        return None
    return "min" if lower else "max"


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
