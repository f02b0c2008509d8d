"""What a column's name says about it, in any letter case and with any separator."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from skelly.base.metric_names import is_score, is_setting

# What pandas calls the index that it wrote without a name.
INDEX = "Unnamed: 0"
# The finest count comes first.
STEPS = (
    *("globalstep", "trainerglobalstep", "trainglobalstep", "step", "trainstep", "trainingstep"),
    *("iteration", "trainingiteration", "iter", "itr", "timestep", "totaltimesteps"),
    *("timetotaltimesteps", "update", "epoch", "trainepoch", "episode", "round", "generation"),
    *("schritt", "etape", "paso", "epoche", "epoque", "epoca"),
)
# These are as often a setting, as in epochs=10.
PLURAL_STEPS = ("steps", "iterations", "iters", "timesteps", "updates", "epochs", "episodes")
TIMES = ("loggedat", "walltime", "timestamp", "datetime", "time", "date", "createdat")
RUNS = ("trialid", "runid", "runuuid", "run", "runname", "trial", "trialname", "experiment")
# A schedule may change these within one run.
RATES = ("lr", "learningrate", "weightdecay", "momentum", "dropout")
PHASES = ("phase", "split", "mode", "stage", "set", "subset", "dataset")
METRIC_NAMES = ("tag", "key", "metric", "metricname", "variable", "name")

# In the singular: `epochs` is a setting.
_OUTCOME = re.compile(
    r"(best|last|final|current|stopped|global)?(epoch|step|iter|iteration)|(n|num)?correct"
)


def plain(name: str) -> str:
    """Reduce "Global Step", "Époque" and "Time (s)" to bare letters and digits."""
    letters = unicodedata.normalize("NFD", name.casefold())
    return re.sub(r"[\s_./#\u0300-\u036f-]|\(.*\)$|\[.*\]$", "", letters)


def named(columns: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the columns that have one of these plain names, in the order of the names."""
    plain_names = {column: plain(column) for column in columns}
    return [column for name in names for column, own in plain_names.items() if own == name]


def is_result(name: str, values: Iterable[object]) -> bool:
    """Tell a run's result from its setting, where a table has one value of each for a run.

    A result is a number that is named like a score or like how far a run came or, unless it is
    named like a setting, has more digits than anyone types.
    """
    numbers = [
        value for value in values if isinstance(value, int | float) and not isinstance(value, bool)
    ]
    if numbers and _OUTCOME.fullmatch(plain(name.rpartition("/")[2])):
        return True
    if not numbers or is_setting(name):
        return False
    is_measured = any(isinstance(x, float) and float(f"{x:.5g}") != x for x in numbers)
    return is_measured or is_score(name)
