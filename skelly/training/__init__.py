"""The epoch loop, metrics and progress, for a training loop that you own."""

from skelly.training.epoch import pass_epoch
from skelly.training.meters import AverageMeter, Mean
from skelly.training.metrics import Accuracy, accuracy
from skelly.training.progress import progress_bar

__all__ = ["Accuracy", "AverageMeter", "Mean", "accuracy", "pass_epoch", "progress_bar"]
