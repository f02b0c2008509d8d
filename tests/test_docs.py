"""The manual's links lead somewhere, and its lists are whole. tests/docs runs its examples."""

import re
from pathlib import Path

import pytest

import skelly

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("experiments/**/*.md")]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_public_surface_is_listed():
    modules = [skelly, skelly.datasets, skelly.models, skelly.optimizers, skelly.training]
    table = re.findall(r"^\| \[?`skelly.*\|(.*)\|$", (ROOT / "docs/api.md").read_text(), re.M)
    listed = set(re.findall(r"`(\w+)`", "".join(table)))
    assert listed == {"__version__", *(name for module in modules for name in module.__all__)}
    offered = {name for module in modules for name in dir(module)}
    assert offered == listed | {"datasets", "models", "optimizers", "training"}


def test_every_extra_is_listed():
    section = (ROOT / "pyproject.toml").read_text().partition("optional-dependencies]")[2]
    extras = re.findall(r"^([\w-]+) = \[", section.partition("\n[")[0], re.M)
    page = (ROOT / "docs/api.md").read_text().partition("## Extras")[2]
    assert "plot" in extras
    assert [extra for extra in extras if f"`{extra}`" not in page] == []
