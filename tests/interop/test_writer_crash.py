import skelly


def test_a_writers_own_trial_fails_when_a_launcher_catches_the_crash(python):
    code = """
import sys
from skelly.interop.tensorboard import SummaryWriter
def main():
    SummaryWriter().add_scalar("loss", 1.0, 0)
    1 / 0
try:
    main()
except ZeroDivisionError:
    sys.exit(1)
"""
    assert python("-c", code).returncode == 1
    trial = skelly.Project("proj").trial("last")
    assert (trial.status, "ZeroDivisionError" in trial.error) == ("failed", True)
