"""How the script around a `skelly.trial` block was started, so that a rerun can find the block."""

from __future__ import annotations

import os
import sys
from typing import Any

from skelly.base import secrets
from skelly.folder.launch import Launch
from skelly.tracking.runtime import blocks_by_job

# The flags with which Hydra finds its config. Its other flags choose what to do with it.
_HYDRA_CONFIG_FLAGS = ("--config-path", "-cp", "--config-name", "-cn", "--config-dir", "-cd")
_HYDRA_JOB_KEYS = ("hydra.mode", "hydra.job.num", "hydra.job.id")


def next_block() -> Launch:
    """Return the launch of the script's next block."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    if not script:
        return Launch({"script": script, "argv": []})
    hydra = _running_hydra()
    job = hydra.job.num if hydra and "num" in hydra.job else None
    blocks_by_job[job] += 1
    launch = {"script": os.path.abspath(script), "argv": sys.argv[1:], "block": blocks_by_job[job]}
    if job is not None:
        launch["job_argv"] = secrets.masked_argv(_single_job_argv(hydra))
    return Launch(launch | start_folder())


def start_folder() -> dict[str, str]:
    """Return a launch's `start_dir`, if Hydra has moved the process to a job's own folder."""
    hydra = _running_hydra()
    return {"start_dir": hydra.runtime.cwd} if hydra and hydra.runtime.cwd != os.getcwd() else {}


def _running_hydra() -> Any:
    module = sys.modules.get("hydra.core.hydra_config")
    return module.HydraConfig.get() if module and module.HydraConfig.initialized() else None


def _single_job_argv(hydra: Any) -> list[str]:
    """Return the command line that runs this job of a multirun and no other."""
    words = sys.argv[1:]
    flags = [
        word
        for before, word in zip(["", *words], words, strict=False)
        if before in _HYDRA_CONFIG_FLAGS or word.partition("=")[0] in _HYDRA_CONFIG_FLAGS
    ]
    # Unresolved, since an override such as `head_lr=${lr}` means nothing in Hydra's own config.
    overrides = sys.modules["omegaconf"].OmegaConf.to_container(hydra.overrides, resolve=False)
    # A config may ask for a multirun itself, or take its seed from the job's number.
    alone = ["hydra.mode=RUN"] if "mode" in hydra else []
    alone += [f"hydra.job.num={hydra.job.num}", f"hydra.job.id='{hydra.job.id}'"]
    own = [word for word in overrides["hydra"] if word.partition("=")[0] not in _HYDRA_JOB_KEYS]
    return [*flags, *own, *alone, *overrides["task"]]
