import math

import pytest

import skelly
from skelly.folder.trial_dir import TrialDir
from skelly.postprocess.trial_diff import Parting, compare_metrics


@pytest.mark.parametrize(
    ("second", "partings"),
    [
        ([1.0, math.nan], []),
        ([1.0 + 2**-52, math.nan], [Parting("x", 0, 1.0, 1.0 + 2**-52)]),
        ([1.0, math.nan, 3], [Parting("x", 2, None, 3)]),
        ([], [Parting("x", 0, 1.0, None)]),
    ],
)
def test_values_are_compared_exactly(logged, second, partings):
    old, new = logged("x", [1.0, math.nan]), logged("x", second)
    assert compare_metrics(TrialDir(old.dir), TrialDir(new.dir)).partings == partings


def test_superseded_reopened_and_ignored_rows_do_not_count(logged):
    logged("x", [7, 8, 9])
    old = logged("x", [1, 2], resume="last")
    with skelly.reopen(old.dir):
        skelly.metric(test=1)
    assert compare_metrics(TrialDir(old.dir), TrialDir(logged("x", [1, 2]).dir)) == (
        2,
        [],
        [],
        ["test"],
        [],
    )
    assert compare_metrics(TrialDir(old.dir), TrialDir(logged("x", [1, 5]).dir), ignore=["x*"]) == (
        0,
        [],
        ["x"],
        ["test"],
        [],
    )
