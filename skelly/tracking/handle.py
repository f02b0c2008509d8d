from pathlib import Path
from typing import Any

from skelly.folder.journal import Journal
from skelly.folder.trial_dir import TrialDir
from skelly.tracking.recorder import Recorder


def record_params(trial_dir: Path, masked: dict[str, Any]) -> None:
    Recorder(TrialDir(trial_dir), Journal(1)).add_params(masked)
