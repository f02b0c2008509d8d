"""The earlier name of `TrialLink.checkpoints`."""

from skelly.interop.loggers.trial_link import TrialLink

Checkpoints = TrialLink.checkpoints
