"""Derives the light install from the full one, so that the two cannot drift apart."""

import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

LEFT_OUT = {"scikit-learn", "torch", "torchvision"}

ROOT = Path(__file__).resolve().parents[1]
FULL = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


class Metadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        full = FULL["project"]
        metadata.update({key: full[key] for key in metadata["dynamic"] if key in full})
        metadata["dependencies"] = [
            line for line in full["dependencies"] if Requirement(line).name not in LEFT_OUT
        ]


class Files(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build_data["extra_metadata"][str(ROOT / "LICENSE")] = "LICENSE"
        if version != "editable":
            wheel = FULL["tool"]["hatch"]["build"]["targets"]["wheel"]
            folders = {name: name for name in wheel["packages"]} | wheel["force-include"]
            build_data["force_include"] |= {str(ROOT / old): new for old, new in folders.items()}
