"""Moved to `tables`."""

from typing import Any

import pandas as pd

from skelly.folder.project_dir import ProjectDir
from skelly.postprocess.tables import frames
from skelly.postprocess.view import View


def _view(reader: Any, trials: Any) -> View:
    return View(reader, ProjectDir(), reader.summaries).only({trial.id for trial in trials})


def trials_frame(table: Any, trials: Any) -> pd.DataFrame:
    return frames.trials_frame(_view(table.reader, trials))


def metrics_frame(
    reader: Any, trials: Any, names: Any, *, with_params: bool = False
) -> pd.DataFrame:
    return frames.metrics_frame(_view(reader, trials), names, with_params=with_params)
