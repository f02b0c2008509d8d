import math

import pytest

from skelly.errors import UsageError
from skelly.sweep.space import Range, Space


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        ("uniform", [1], "two finite numbers"),
        ("uniform", [0, math.inf], "two finite numbers"),
        ("uniform", [math.nan, 1], "two finite numbers"),
        ("uniform", [False, True], "two finite numbers"),
        ("uniform", [2, 1], "low end below"),
        ("loguniform", [0, 1], "above 0"),
        ("randint", [1, 2.5], "two whole numbers"),
        ("randint", [0, 2**63], "two whole numbers"),
        ("choice", [], "at least one"),
    ],
)
def test_a_bad_range_is_refused(kind, values, message):
    with pytest.raises(UsageError, match=message):
        Range(kind, values)


def test_a_real_range_has_an_example_that_is_not_whole():
    low, high, inside = Range("uniform", [0.0, 100.0]).examples()
    assert low < inside < high
    assert not inside.is_integer()


def test_the_limit_counts_cells_seeds_and_samples():
    space = Space({"a": list(range(100))}, {"b": Range("uniform", [0, 1])}, "")
    space.refuse_too_large(seeds=10, samples=10)
    with pytest.raises(UsageError, match="11,000 trials, and the limit is 10,000"):
        space.refuse_too_large(seeds=10, samples=11)


def test_a_vast_grid_is_refused_without_being_expanded():
    space = Space({f"a{n}": list(range(10)) for n in range(5000)}, {}, "")
    with pytest.raises(UsageError, match="about 1e5000 trials"):
        space.refuse_too_large(seeds=None, samples=1)
