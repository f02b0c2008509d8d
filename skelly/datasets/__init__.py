"""Image data sets by name, as loaders whose every batch follows from the seed and the epoch."""

from skelly.base import extras as _extras

with _extras.needing_torch("skelly.datasets"):
    from skelly.datasets.catalog import add_dataset, build_dataset, num_classes

__all__ = ["add_dataset", "build_dataset", "num_classes"]


def __dir__() -> list[str]:
    return __all__
