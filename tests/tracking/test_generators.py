"""A seeded trial borrows the global random generators, and gives them back."""

import contextlib
import random
import threading

import numpy
import pytest

import skelly


@pytest.fixture(params=["random", "numpy", "torch"])
def generator(request):
    """A library's functions to seed and to draw."""
    if request.param == "torch":
        torch = pytest.importorskip("torch")
        return torch.manual_seed, lambda: torch.randn(1).item()
    if request.param == "numpy":
        return numpy.random.seed, numpy.random.standard_normal
    return random.seed, lambda: random.gauss(0, 1)


def stream(generator, seed, length):
    generator[0](seed)
    return [generator[1]() for _ in range(length)]


def by_call(work):
    skelly.experiment(lambda: work())()


def by_execute(work):
    skelly.execute(lambda args: work(), [])


def by_block(work):
    with skelly.trial("proj", seed=1):
        work()


@pytest.mark.parametrize("run", [by_call, by_execute, by_block])
@pytest.mark.parametrize("fails", [False, True])
def test_the_callers_stream_goes_on_across_trials(generator, run, fails):
    seed, draw = generator
    first_of_trial, expected = stream(generator, 1, 1), stream(generator, 7, 3)
    inside, outside = [], []

    def work():
        inside.append(draw())
        if fails:
            raise ValueError

    seed(7)
    for _ in range(3):
        outside.append(draw())
        with contextlib.suppress(ValueError):
            run(work)
    assert (outside, inside) == (expected, first_of_trial * 3)


def test_finish_gives_the_generators_back_once():
    expected = stream((random.seed, random.random), 7, 2)
    random.seed(7)
    trial = skelly.trial("proj", seed=1).start()
    trial.finish()
    first = random.random()
    trial.finish()
    assert [first, random.random()] == expected


def test_an_inner_trial_leaves_the_outer_ones_stream_alone(generator):
    expected, draw = stream(generator, 3, 2), generator[1]
    with skelly.trial("proj", seed=3):
        first = draw()
        by_call(draw)
        assert [first, draw()] == expected


def test_trials_that_overlap_in_threads_warn_and_give_back_the_callers_stream(capsys):
    second_began, first_ended = threading.Event(), threading.Event()

    def second():
        with skelly.trial("proj", seed=2):
            second_began.set()
            first_ended.wait(60)

    before = random.getstate()
    thread = threading.Thread(target=second)
    with skelly.trial("proj", seed=1):
        thread.start()
        assert second_began.wait(60)
    first_ended.set()
    thread.join()
    assert random.getstate() == before
    assert "share the global random generators" in capsys.readouterr().err


def test_a_replaced_bit_generator_is_put_back():
    expected = stream((numpy.random.seed, numpy.random.rand), 7, 1)
    numpy.random.seed(7)
    by_block(lambda: numpy.random.set_bit_generator(numpy.random.PCG64(0)))
    assert [numpy.random.rand()] == expected


def test_a_library_first_imported_in_or_after_a_trial_is_not_left_seeded(python):
    code = """
import skelly
with skelly.trial("proj", seed=1):
    with skelly.trial("proj", seed=2):
        import numpy.random
        inner = numpy.random.rand()
    outer = numpy.random.rand()
after = numpy.random.rand(4)
fresh = [numpy.random.RandomState(seed).rand(9) for seed in (1, 2)]
assert (outer, inner) == (fresh[0][0], fresh[1][0])
assert not numpy.isin(after, fresh).any()
"""
    late = """
import skelly
with skelly.trial("proj", seed=1):
    pass
import numpy.random
assert numpy.random.rand() != numpy.random.RandomState(1).rand()
"""
    for program in (code, late):
        done = python("-c", program)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("how", ["resume", "reopen"])
def test_a_restored_checkpoint_sets_the_generators_only_inside(generator, how):
    pytest.importorskip("torch")
    seed, draw = generator
    with skelly.trial("proj", seed=1) as saved:
        skelly.save_checkpoint({}, iteration=0)
        next_in_trial = draw()
    expected = stream(generator, 7, 1)
    seed(7)
    block = skelly.trial("proj", seed=1, resume=saved.id)
    with block if how == "resume" else skelly.reopen(saved.dir):
        skelly.restore_checkpoint({})
        assert draw() == next_in_trial
    assert [draw()] == expected


def test_postprocess_goes_on_with_the_trials_stream():
    expected = stream((random.seed, random.random), 1, 2)
    drawn = []
    skelly.supply_postprocess(lambda project: drawn.append(random.random()))
    random.seed(7)
    before = random.getstate()
    by_execute(lambda: drawn.append(random.random()))
    assert (drawn, random.getstate()) == (expected, before)


class Device:
    """Stands in for CUDA's generator, which cannot be read before CUDA starts."""

    def __init__(self):
        self.has_started, self.state = False, None

    def is_initialized(self):
        return self.has_started

    def manual_seed_all(self, seed):
        self.state = (seed, 0)

    def get_rng_state_all(self):
        assert self.has_started
        return self.state

    def set_rng_state_all(self, state):
        self.state = state

    def draw(self):
        self.has_started, self.state = True, (self.state[0], self.state[1] + 1)
        return self.state


def test_cudas_generator_is_given_back_and_cuda_is_not_started(monkeypatch):
    torch = pytest.importorskip("torch")
    device = Device()
    for name in ("is_initialized", "manual_seed_all", "get_rng_state_all", "set_rng_state_all"):
        monkeypatch.setattr(torch.cuda, name, getattr(device, name))
    torch.manual_seed(7)
    by_block(lambda: None)
    assert (device.has_started, device.state) == (False, (7, 0))
    for count in (1, 2):
        by_block(device.draw)
        assert device.draw() == (7, count)


@pytest.mark.parametrize(
    ("seed", "finishes", "warnings"), [(1, False, 1), (1, True, 0), (None, False, 0)]
)
def test_parameters_drawn_while_the_last_trial_is_still_open_are_warned_of(
    seed, finishes, warnings, capsys
):
    for _ in range(3):
        trial = skelly.trial("proj", {"lr": random.random()}, seed=seed).start()
        if finishes:
            trial.finish()
    trial.finish()
    assert capsys.readouterr().err.count("drawn at random") == warnings
