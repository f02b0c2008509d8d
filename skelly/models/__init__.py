"""Image classifiers by name."""

from skelly.models.catalog import add_model, build_model

__all__ = ["add_model", "build_model"]
