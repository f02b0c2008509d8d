"""The calls of a `SummaryWriter` for which a trial has no place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from skelly.errors import warn


def _unsupported(method: str) -> Callable[..., None]:
    def ignore(self: object, *args: Any, **kwargs: Any) -> None:
        warn(f"SummaryWriter.{method} records nothing. Keep a file with skelly.artifact().")

    return ignore


class UnsupportedCalls:
    """Each warns once, so that a script written for TensorBoard still runs."""

    add_audio = _unsupported("add_audio")
    add_custom_scalars = _unsupported("add_custom_scalars")
    add_custom_scalars_marginchart = _unsupported("add_custom_scalars_marginchart")
    add_custom_scalars_multilinechart = _unsupported("add_custom_scalars_multilinechart")
    add_embedding = _unsupported("add_embedding")
    add_graph = _unsupported("add_graph")
    add_histogram = _unsupported("add_histogram")
    add_histogram_raw = _unsupported("add_histogram_raw")
    add_image_with_boxes = _unsupported("add_image_with_boxes")
    add_mesh = _unsupported("add_mesh")
    add_onnx_graph = _unsupported("add_onnx_graph")
    add_openvino_graph = _unsupported("add_openvino_graph")
    add_pr_curve = _unsupported("add_pr_curve")
    add_pr_curve_raw = _unsupported("add_pr_curve_raw")
    add_tensor = _unsupported("add_tensor")
    add_video = _unsupported("add_video")
    export_scalars_to_json = _unsupported("export_scalars_to_json")
