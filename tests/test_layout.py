"""The rules of docs/internals/architecture.md that import-linter cannot see."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

from skelly.folder import names
from skelly.folder.kinds import Kind, kind_of

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "skelly"
MODULES = {
    path.relative_to(SOURCE).as_posix(): ast.parse(path.read_bytes())
    for path in SOURCE.rglob("*.py")
}
NAMES = {value for name, value in vars(names).items() if name.isupper()}


def is_a_projects_file(text):
    return any(part in NAMES or kind_of(part) is not Kind.OTHER for part in text.split("/"))


def spelt_names(tree):
    """Find the names of a project's files. A bare word, such as `source`, counts in a path."""
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            text = getattr(node.right, "value", None)
            if isinstance(text, str) and is_a_projects_file(text):
                yield text
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            text = node.value
            if re.fullmatch(r"[\w/-]*\.[\w./-]+", text) and is_a_projects_file(text):
                yield text


@pytest.mark.parametrize(
    "code", ['open(os.path.join(trial, "trial.json"))', 'trial / "records"', '"metrics.2.jsonl"']
)
def test_a_spelt_name_is_found(code):
    assert list(spelt_names(ast.parse(code)))


def test_only_folder_spells_the_name_of_a_projects_file():
    spelt = {
        name: sorted(set(spelt_names(tree)))
        for name, tree in MODULES.items()
        # The importers name the files of other tools.
        if not name.startswith(("folder/", "importers/tools/"))
    }
    assert "tracking/lifecycle.py" in spelt
    assert {name: found for name, found in spelt.items() if found} == {}


def test_only_settings_spells_a_skelly_variable():
    spelling = {
        name
        for name, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and re.fullmatch(r"SKELLY_[A-Z_]+", str(node.value))
    }
    assert spelling == {"base/settings.py"}


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for name, tree in MODULES.items():
        if name.startswith("interop/wandb/"):  # Its names are W&B's.
            continue
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(name)
    # Each framework's logger is public under this name.
    assert {name for name, found in homes.items() if len(found) > 1} == {"SkellyLogger"}


def test_the_architecture_page_names_real_files_and_every_package():
    quoted = set(re.findall(r"`([^`\n]+)`", (ROOT / "docs/internals/architecture.md").read_text()))
    packages = {name.split("/")[0] for name in MODULES if "/" in name}
    assert packages <= quoted
    paths = [text for text in quoted if re.fullmatch(r"\w+(/\w+)+\.(py|js)", text)]
    assert "folder/kinds.py" in paths
    gone = [path for path in paths if not ((SOURCE / path).exists() or (ROOT / path).exists())]
    assert gone == []
