import hashlib
import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LIBRARIES = sorted((ROOT / "skelly/dashboard/vendor").iterdir())
LOCK = json.loads((ROOT / "package-lock.json").read_bytes())["packages"]


@pytest.mark.parametrize("folder", LIBRARIES, ids=lambda folder: folder.name)
def test_a_vendored_library_is_as_published_and_the_one_whose_types_are_checked(folder):
    readme = (folder / "README.txt").read_text()
    code = [file for file in folder.iterdir() if file.name not in ("README.txt", "LICENSE")]
    actual = [(hashlib.sha256(file.read_bytes()).hexdigest(), file.name) for file in code]
    assert code and sorted(re.findall(r"(\w{64})  (\S+)", readme)) == sorted(actual)
    declared = json.loads((ROOT / "package.json").read_bytes())["devDependencies"][folder.name]
    version = re.search(r"\d+\.\d+\.\d+", readme)[0]
    assert version == declared == LOCK[f"node_modules/{folder.name}"]["version"]


def test_the_lock_file_pins_contents_and_names_no_registry():
    packages = [package for name, package in LOCK.items() if name]
    assert packages and all("integrity" in each and "resolved" not in each for each in packages)
