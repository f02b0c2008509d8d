import pytest

from skelly.tracking import runtime


@pytest.fixture(autouse=True)
def as_a_new_process():
    """Forget what a test left in the process, such as a signal to stop: after it, and if called."""
    yield runtime.start_afresh
    runtime.start_afresh()
