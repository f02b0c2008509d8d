"""A virtual environment for each tracker, filled by pip, so that its bytecode is compiled."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from trackers import Tracker

REPOSITORY = Path(__file__).resolve().parents[2]
FOLDER = REPOSITORY / ".bench"
# What the measured paths of skelly import. The floors use these too.
SKELLY_NEEDS = ("numpy", "orjson", "pandas", "psutil", "pyarrow", "rich")


def packages_in(environment: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(environment)}))


def environment_of(tracker: Tracker, scratch: Path) -> Path:
    return FOLDER / tracker.name if tracker.is_peer else scratch / "environment"


def _pip_install(environment: Path, *arguments: str) -> None:
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    subprocess.run([*pip, "install", *arguments], check=True, capture_output=True, text=True)


def _keep_installed(environment: Path, requirements: tuple[str, ...]) -> None:
    stamp, wanted = environment / "installed", "\n".join([sys.version, *requirements])
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {' '.join(requirements)}", file=sys.stderr)
        venv.create(environment, symlinks=True, clear=stamp.exists())
        _pip_install(environment, *requirements)
        stamp.write_text(wanted)


def install_peer(tracker: Tracker) -> None:
    _keep_installed(FOLDER / tracker.name, tracker.requirements)


def install_skelly(scratch: Path) -> None:
    """Build the checkout's wheel and install it for this run alone, beside what it needs."""
    needs, environment = FOLDER / "skelly", scratch / "environment"
    _keep_installed(needs, SKELLY_NEEDS)
    venv.create(environment, symlinks=True)
    _pip_install(environment, "--no-deps", str(REPOSITORY))
    (packages_in(environment) / "needs.pth").write_text(str(packages_in(needs)))
