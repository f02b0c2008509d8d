"""The manual's links lead somewhere, and its lists are whole. tests/docs runs its examples."""

import re
import typing
from pathlib import Path

import pytest

import skelly
from skelly.errors import ErrorKind

ROOT = Path(__file__).resolve().parents[1]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", *MANUAL]
PAGES += sorted(ROOT.glob("experiments/**/*.md"))
STABILITY = (ROOT / "docs/reference/stability.md").read_text(encoding="utf-8")


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)
    titles = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    listed = re.findall(r"\]\((docs/.*?)\)", readme.partition("## Manual")[2])
    assert sorted(ROOT / page for page in listed) == MANUAL


def test_the_pages_that_the_code_names_exist():
    files = [path for folder in ("skelly", "benchmarks") for path in ROOT.glob(f"{folder}/**/*.py")]
    named = {page for f in files for page in re.findall(r"docs/[\w/-]+\.md", f.read_text("utf-8"))}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_public_surface_is_listed():
    modules = [skelly, skelly.datasets, skelly.models, skelly.optimizers, skelly.training]
    table = re.findall(r"^\| `skelly.*\|(.*)\|$", STABILITY, re.M)
    listed = set(re.findall(r"`(\w+)`", "".join(table)))
    assert listed == {"__version__", *(name for module in modules for name in module.__all__)}
    offered = {name for module in modules for name in dir(module)}
    assert offered == listed | {"datasets", "models", "optimizers", "training"}


def test_every_kind_of_error_is_listed():
    table = STABILITY.partition("## Kinds of error")[2].partition("\n## ")[0]
    first_cells = "".join(re.findall(r"^\|(.*?)\|", table, re.M))
    assert re.findall(r"`(\w+)`", first_cells) == list(typing.get_args(ErrorKind))


def test_every_extra_is_listed():
    section = (ROOT / "pyproject.toml").read_text().partition("optional-dependencies]")[2]
    extras = re.findall(r"^([\w-]+) = \[", section.partition("\n[")[0], re.M)
    page = STABILITY.partition("## Extras")[2].partition("\n## ")[0]
    assert "plot" in extras
    assert [extra for extra in extras if f"`{extra}`" not in page] == []
