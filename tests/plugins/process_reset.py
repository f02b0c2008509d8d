import pytest

from skelly.tracking import ownership, runtime


@pytest.fixture(autouse=True)
def as_a_new_process():
    """Forget that a signal told this process to stop: after each test, and when called."""
    yield ownership._stopped_by.clear
    ownership._stopped_by.clear()
    ownership._signals.uninstall()
    runtime.start_afresh()
