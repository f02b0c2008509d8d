"""Timings are told from scores in `skelly.base.metric_names`."""

from skelly.base.metric_names import is_surely_timing, is_timing, may_be_timing

__all__ = ["is_surely_timing", "is_timing", "may_be_timing"]
