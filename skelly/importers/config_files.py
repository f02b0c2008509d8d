"""The config that a script saves beside its history, such as `args.yaml`."""

from __future__ import annotations

import re
from pathlib import Path, PureWindowsPath
from typing import Any

from skelly.base.messages import warn
from skelly.errors import BadFile
from skelly.importers.tables.json_table import read_documents
from skelly.importers.text_file import TextFile
from skelly.importers.tools.history import CONFIG_NAMES
from skelly.importers.tools.lightning.hparams import read_hparams

HYDRA = Path(".hydra", "config.yaml")

# A folder of logs that lies in a run's own, as against one that is named for a run.
_LOGS = re.compile(r"((tb|tf|tensorboard|csv)_?)?(logs?|events|summar(y|ies))|tb|tensorboard|csv")
_HYDRA_LEVELS = 4
_LABELS = ("name", "experiment", "exp_name", "experiment_name")


def configs_for(home: Path, top: Path) -> list[Path]:
    """List the configs that may be those of a history in `home`, looking no higher than `top`."""
    above = [folder for folder in home.parents if folder.is_relative_to(top)]
    plain = [home, *above[:1]] if _LOGS.fullmatch(home.name.lower()) else [home]
    hydras = (folder / HYDRA for folder in [home, *above][:_HYDRA_LEVELS])
    found = [path for path in hydras if path.is_file()][:1]
    return found + [folder / x for folder in plain for x in CONFIG_NAMES if (folder / x).is_file()]


def folder_of(config: Path) -> Path:
    """Return the folder that a config describes."""
    return config.parents[1] if config.match(HYDRA.as_posix()) else config.parent


def read_config(path: Path, left_out: dict[str, int]) -> dict[str, Any]:
    """Return a config's values. One that cannot be read is no reason to lose the history."""
    try:
        params = _read_json(path) if path.suffix == ".json" else read_hparams(path, left_out)
    except (OSError, BadFile) as error:
        warn(f"{error} Its run comes in without those parameters.")
        return {}
    # A label that only repeats the run's folder would make each seed a configuration of its own.
    folders = {folder_of(path).name, PureWindowsPath(str(params.get("save_dir", ""))).name}
    label = next((x for x in _LABELS if x in params and str(params[x]) in folders), None)
    if label and params[label] != "" and "run_name" not in params:
        return {"run_name" if name == label else name: x for name, x in params.items()}
    return params


def _read_json(path: Path) -> dict[str, Any]:
    match read_documents(TextFile(path)):
        case [dict() as params]:
            return params
    raise BadFile.at(path, "it does not give names their values.")
