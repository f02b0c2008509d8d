"""Image classifiers by name."""

from skelly.base import extras as _extras

with _extras.needing_torch("skelly.models"):
    from skelly.models.catalog import add_model, build_model
    from skelly.models.small import Reshape

__all__ = ["Reshape", "add_model", "build_model"]


def __dir__() -> list[str]:
    return __all__
