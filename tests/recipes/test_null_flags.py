import argparse

import pytest

from skelly.errors import UsageError
from skelly.recipes.classifier_flags import add_args, check


def test_a_flag_that_the_classifier_needs_cannot_be_null():
    parser = argparse.ArgumentParser()
    add_args(parser)
    needed = [a.dest for a in parser._actions if a.default is not None and a.nargs != 0]
    needed.remove("schedule")  # Its choices rule None out.
    assert needed
    for name in needed:
        with pytest.raises(UsageError, match=f"{name} cannot be null"):
            check(argparse.Namespace(**vars(parser.parse_args([])) | {name: None}))
