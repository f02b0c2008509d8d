import pytest

from skelly.base import stand_in
from skelly.interop import wandb
from skelly.interop.wandb import command_line


def test_what_libraries_import_is_the_stand_ins_own(python):
    code = """
import sys, wandb, wandb.util, wandb.plot, wandb.errors.term
from wandb import Artifact, Image, Table, init
from wandb.apis.public import Api
from wandb.errors import CommError, UsageError
from wandb.sdk.data_types.image import Image as DefinedImage
from wandb.sdk.lib import RunDisabled, runid
from wandb.sdk.lib.config_util import ConfigError
from wandb.wandb_run import Run
import skelly.interop.wandb.errors as errors

assert Run is RunDisabled is wandb.sdk.wandb_run.Run is wandb.wandb_sdk.wandb_run.Run is wandb.Run
assert (DefinedImage, Api, wandb.data_types.Table) == (Image, wandb.Api, Table)
assert (ConfigError, CommError) == (errors.ConfigError, errors.CommError)
assert runid.generate_id is wandb.util.generate_id and wandb.errors.term.termwarn is wandb.termwarn
assert isinstance(init(mode="disabled"), Run) and wandb.plot.line
try:
    import wandb.config
except ImportError:
    assert dict(wandb.config) == {}
else:
    raise AssertionError
assert not {"numpy", "torch", "click"} & set(sys.modules)

from wandb.integration.metaflow import wandb_log
print("imported", file=sys.stderr)
assert wandb_log(lambda: 2)() == wandb_log(lambda: 2)() == 2
assert not hasattr(wandb.sdk, "lacking") and hasattr(wandb.sdk, "Run")
from wandb import Lacking
assert not isinstance(1, Lacking)
"""
    result = python("-c", code, env={"PYTHONPATH": stand_in.FOLDER})
    assert result.returncode == 0, result.stderr
    imported, warning = result.stderr.splitlines()[-2:]
    assert (imported, "wandb.integration.metaflow.wandb_log" in warning) == ("imported", True)


def test_an_id_does_not_follow_the_seed():
    import random

    ids = {random.seed(0) or wandb.util.generate_id() for _ in range(9)}
    assert len(ids) == 9 and all(len(each) == 8 and each.isalnum() for each in ids)


@pytest.mark.parametrize(("words", "status"), [(["login", "key"], 0), (["agent", "a"], 1), ([], 1)])
def test_the_wandb_program_passes_over_a_login_and_refuses_the_rest(words, status, monkeypatch):
    monkeypatch.setattr("sys.argv", ["wandb", *words])
    assert command_line.cli() == status
