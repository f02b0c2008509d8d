import dataclasses
import json
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skelly
from skelly.errors import SkellyError, UsageError
from skelly.folder.project_dir import ProjectDir
from skelly.harness.flags.sweep_flags import seconds
from skelly.harness.invocation import Invocation
from skelly.harness.plan import run_in
from skelly.harness.program import Program
from skelly.harness.sweep.axes import holds_axes
from skelly.harness.sweep.command import take_options
from skelly.harness.sweep.job import take_plan
from skelly.harness.sweep.points import Sweep
from skelly.sweep.options import Options
from skelly.sweep.search import Search
from skelly.sweep.space import Range
from skelly.sweep.work import Job


def flags(parser):
    parser.add_argument("--lr", "--rate", type=float, default=1)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--code", default="a")
    parser.add_argument("--layers", type=int, nargs="+", default=[1])
    parser.add_argument("--augment", action="store_true")
    parser.add_argument("--clip", type=float)
    parser.add_argument("--extra", type=json.loads, default={})
    parser.add_argument("--optim.beta", type=float, default=0.9)
    parser.add_argument("--optim.choice", nargs="*")


def train(args):
    return args


def program_of(argv=(), add_args=flags, check=None):
    return Program(train, argv, Invocation(add_args, check))


def sweep_of(line="", config=None, **script):
    argv = shlex.split(line)
    if config is not None:
        Path("c.yaml").write_text(config, encoding="utf-8")
        argv += ["--config", "c.yaml"]
    program = program_of(argv, **script)
    options, words = take_options(program.command_line, argv)
    return Sweep(program, words, program.command_line.read_config(words), options, ["train.py"])


def work_of(sweep):
    search = Search(sweep.space, sweep.options, sweep.project)
    return [sweep.prepare(point) for point in search.propose(search.total)]


@pytest.fixture
def swept(monkeypatch):
    """Return one parameter of each trial, as the process of its job would plan it."""

    def collect(name, line="", config=None):
        found = []
        for work in work_of(sweep_of(line, config)):
            Path("c.yaml").unlink(missing_ok=True)
            job = Job("id", work.arguments, work.payload)
            monkeypatch.setenv(*job.environment(ProjectDir("proj")).popitem())
            found.append(take_plan(train, Invocation(flags)).recorded_params()[name])
        return found

    return collect


@pytest.mark.parametrize(
    ("name", "line", "config", "expected"),
    [
        ("lr", "--grid 'lr=1e-3, .5,.5'", None, [0.001, 0.5]),
        ("batch_size", "--grid batch-size=1,2", None, [1, 2]),
        ("batch_size", f"--grid batch_size={2**70}", None, [2**70]),
        ("code", "--grid code=012,1.10,no", None, ["012", "1.10", "no"]),
        ("code", "--grid \"code='a,b','',it's\"", None, ["a,b", "", "it's"]),
        ("code", "--grid 'code=a: b,#c,*d,f(1,2),@'", None, ["a: b", "#c", "*d", "f(1,2)", "@"]),
        ("layers", "--grid layers=[1,2],[3],4", None, [[1, 2], [3], [4]]),
        ("augment", "--grid augment=true,no", None, [True, False]),
        ("clip", "--grid clip=null,.inf", None, [None, float("inf")]),
        ("extra", "--grid extra.a=1e-3", "extra: {b: 2e-3}", [{"a": 0.001, "b": 0.002}]),
        ("extra", "", "extra: {a: {grid_search: [1, x]}}", [{"a": 1}, {"a": "x"}]),
        ("code", "", "code: {grid_search: [012, 1.10]}", ["012", "1.10"]),
        ("layers", "", "layers: [{grid_search: [1, 2]}, 9]", [[1, 9], [2, 9]]),
        ("layers", "--grid layers.1=2,3", "layers: [1, 9]", [[1, 2], [1, 3]]),
        ("optim.beta", "", "optim: {beta: {grid_search: [0, 1]}}", [0, 1]),
        ("optim.beta", "", "optim: {grid_search: [{beta: 0}, {beta: 1}]}", [0, 1]),
        ("optim.beta", "--grid optim.beta=3", "optim: {beta: {grid_search: [0, 1]}}", [3]),
        ("lr", "--grid rate=3,4", "lr: {uniform: [0, 1]}", [3, 4]),
        ("lr", "--rate 3", "lr: {grid_search: [1, 2]}", [3]),
        ("seed", "--seeds 3", "seed: {grid_search: [7, 8]}", [1, 2, 3]),
        ("seed", "--grid seed=7,8", None, [7, 8]),
    ],
)
def test_values_reach_the_job(swept, name, line, config, expected):
    assert swept(name, line, config) == expected


@given(st.lists(st.text(st.characters(codec="ascii")), min_size=1, max_size=4, unique=True))
def test_any_quoted_text_survives_a_grid_flag(texts):
    options = Options(grid=("code=" + ",".join(map(json.dumps, texts)),))
    assert Sweep(program_of(), [], None, options, []).space.grid == {"code": texts}


def test_ranges_are_read_as_numbers():
    sweep = sweep_of(config="lr: {loguniform: [1e-2, 10]}\nbatch_size: {randint: [1, 1e3]}")
    assert sweep.space.ranges == {
        "lr": Range("loguniform", [0.01, 10.0]),
        "batch_size": Range("randint", [1, 1000]),
    }


@pytest.mark.parametrize(
    ("config", "expected"),
    [("optim: {choice: [a]}", False), ("extra: {choice: a}", False), ("lr: {choice: [1]}", True)],
)
def test_a_flag_named_like_a_range_is_no_sweep(config, expected):
    Path("c.yaml").write_text(config)
    command_line = program_of().command_line
    assert holds_axes(command_line.read_config(["--config", "c.yaml"]), command_line) == expected


@pytest.mark.parametrize(
    ("line", "config", "message"),
    [
        ("--grid lrr=1", None, "Did you mean 'lr'"),
        ("--grid lr", None, "a name, '=' and its value"),
        ("--grid lr=1,", None, "a value is empty"),
        ("--grid lr=1,2,fast", None, "invalid float value: 'fast'"),
        ("--grid layers=[1,2", None, "cannot read '\\[1,2'"),
        ("--grid lr=1 --grid rate=2", None, "Keep one"),
        ("--grid lr=1 --lr 2", None, "Keep one"),
        ("--seeds 2 --seed 2", None, "Keep one"),
        ("--grid project=a,b", None, "not a parameter"),
        ("--resume last", None, "this is a sweep"),
        ("--seeds 10001", None, "the limit is 10,000"),
        ("--job 2", None, "Did you mean '--jobs'"),
        ("--jobs 0", None, "1 or more"),
        ("--gpus_per_trial 1.5", None, "a fraction below 1"),
        ("--time_limit 90", None, "such as 90s"),
        ("--prune halfing", None, "Did you mean 'halving'"),
        ("", "batch-size: {grid_search: [1]}\nbatch_size: 2", "'batch-size' and 'batch_size' set"),
        ("", "lr: {grid_search: []}", "needs a list"),
        ("", "lr: {grid_search: [1], x: 1}", "nothing beside it"),
        ("", "lr: {grid_search: [{uniform: [0, 1]}]}", "must be plain"),
        ("", "lr: {uniform: [1, a]}", "c.yaml: lr: uniform needs two"),
        ("", "lrr: {grid_search: [1]}", "unknown key 'lrr'"),
        ("", "batch_size: {uniform: [1, 64]}", "use randint"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(line, config, message):
    with pytest.raises(UsageError, match=message):
        sweep_of(line, config)
    assert not Path("proj").exists()


def test_check_sees_every_combination():
    def check(args):
        if args.lr * args.batch_size == 8:
            raise SkellyError("too much")

    with pytest.raises(UsageError, match="too much\nThe point was lr=2, batch_size=4"):
        sweep_of("--grid lr=1,2 --grid batch_size=1,4", check=check)


def test_values_that_differ_only_in_a_secret_are_refused():
    with pytest.raises(UsageError, match="differ only in secrets"):
        sweep_of("--grid api_key=aaaa,bbbb", add_args=lambda p: p.add_argument("--api_key"))


def test_a_config_too_large_for_a_job_is_refused():
    with pytest.raises(UsageError, match="over 100 kB"):
        sweep_of("--seeds 2", f"code: {'x' * 100_000}")


def test_every_option_has_a_flag():
    line = """--grid a=1 --grid b=2 --seeds 2 --samples 3 --search TPE --prune --metric m --lr 1
        --mode max --backend ray --jobs 4 --gpus-per-trial .5 --cpus_per_trial 5 --retries 6
        --time_limit 1h30m --ray_address auto --slurm_partition p --slurm_time 61s
        --slurm_memory 16G --slurm_option qos=a --dry_run --format json -- --jobs"""
    options, words = take_options(program_of().command_line, line.split())
    assert words == ["--lr", "1", "--", "--jobs"]
    assert dataclasses.astuple(options) == (
        *(("a=1", "b=2"), 2, 3, "tpe", "median", "m", "max", "ray", 4, 0.5, 5, 6, 5400, "auto"),
        *("p", 2, 16, ("qos=a",), None, True, "json"),
    )


def test_the_scripts_own_names_win():
    def own(parser):
        parser.add_argument("--jobs")
        parser.add_argument("data")

    argv = ["--jobs", "x", "--skelly-jobs", "3", "--prune", "a.csv"]
    options, words = take_options(program_of(add_args=own).command_line, argv)
    assert (options.jobs, options.prune, words) == (3, "median", ["--jobs", "x", "a.csv"])


@pytest.mark.parametrize(
    ("text", "expected"), [("90s", 90), ("1.5H", 5400), ("2d", 172800), ("1:02:03", 3723)]
)
def test_times(text, expected):
    assert seconds(text) == expected


def test_a_trial_made_outside_the_sweep_counts():
    plan = program_of().plan([])
    run_in(trial := plan.trial(), plan)
    with skelly.trial(params=plan.recorded_params() | {"lr": 2.0}):  # Not this function's.
        pass
    assert [work.existing for work in work_of(sweep_of("--grid lr=1.0,2"))] == [(trial.id,), ()]


def test_identity_follows_the_values_and_not_the_options():
    lines = ["", "--jobs 3 --seeds 2 --tag t", "--code b", "--grid clip=1"]
    found = [sweep_of(line, "lr: {uniform: [0, 1]}").space.identity for line in lines]
    assert found[0] == found[1]
    assert len(set(found)) == 3


class Size(NamedTuple):
    wide: int
    high: int


def test_a_sweep_and_a_resume_both_know_work_whose_parameter_has_since_been_marked():
    def own(parser):
        parser.add_argument("--lr", type=float, default=1)
        parser.set_defaults(size=Size(2, 3), customer="a-name-to-hide")

    plan = program_of(add_args=own).plan([])
    run_in(first := plan.trial(), plan)
    skelly.mark_secret("customer")
    again = program_of(add_args=own).plan(["--resume", "auto"])
    run_in(resumed := again.trial(), again)
    assert (resumed.id, resumed.already_completed) == (first.id, True)
    works = work_of(sweep_of("--grid lr=1,2", add_args=own))
    assert [work.existing for work in works] == [(first.id,), ()]


def test_only_a_sweep_that_does_not_vary_the_device_ignores_it():
    def own(parser):
        parser.add_argument("--device", default="cpu")

    plan = program_of(add_args=own).plan(["--device", "cuda:1"])
    run_in(first := plan.trial(), plan)
    (unswept,) = work_of(sweep_of("--seeds 1", add_args=own))
    swept = work_of(sweep_of("--grid device=cpu,cuda:1", add_args=own))
    assert [work.existing for work in (unswept, *swept)] == [(first.id,), (), (first.id,)]
    again = program_of(add_args=own).plan(["--resume", "auto"])
    run_in(resumed := again.trial(), again)
    assert resumed.id != first.id


@pytest.mark.parametrize(
    ("line", "kind"),
    [("--grid lrr=1", "unknown_name"), ("--seeds 2 --seed 2", "conflict"), ("--jobs 0", "invalid")],
)
def test_a_refusal_has_its_kind(line, kind):
    with pytest.raises(UsageError) as caught:
        sweep_of(line)
    assert caught.value.kind == kind
