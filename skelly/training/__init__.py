"""The epoch loop, metrics and progress, for a training loop that you own."""

from skelly.base import extras as _extras

with _extras.needing_torch("skelly.training"):
    from skelly.base.profiling import profile
    from skelly.training.batches import collate_pil
    from skelly.training.benchmarking import benchmark
    from skelly.training.epoch import pass_epoch
    from skelly.training.history import History
    from skelly.training.meters import AverageMeter, Mean, RunningAverage
    from skelly.training.metrics import Accuracy, TopKAccuracy, accuracy
    from skelly.training.precision import build_scaler
    from skelly.training.progress import progress_bar
    from skelly.training.timers import BatchTimer, DataWait

__all__ = [
    "Accuracy",
    "AverageMeter",
    "BatchTimer",
    "DataWait",
    "History",
    "Mean",
    "RunningAverage",
    "TopKAccuracy",
    "accuracy",
    "benchmark",
    "build_scaler",
    "collate_pil",
    "pass_epoch",
    "profile",
    "progress_bar",
]


def __dir__() -> list[str]:
    return __all__
