"""The manual's pages, taken apart into blocks and commands."""

import itertools
import re
import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("README.md", "docs/**/*.md", "experiments/**/*.md")
    for path in sorted(ROOT.glob(pattern))
]


def fenced(page, section=None):
    """Return each block as `(language, text)`, or only those under one `##` heading."""
    text = (ROOT / page).read_text(encoding="utf-8")
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", text, re.S | re.M)


def sections(page):
    """Return the page's `##` headings."""
    return re.findall(r"^## (.*)", (ROOT / page).read_text(encoding="utf-8"), re.M)


def blocks(page, language, section=None):
    return [text for kind, text in fenced(page, section) if kind == language]


def commands(page, section=None):
    """Return the words of each line of the shell blocks, up to any pipe or redirection."""
    lines = "".join(blocks(page, "sh", section)).replace("\\\n", " ").splitlines()
    split = filter(None, (shlex.split(line, comments=True) for line in lines))
    return [list(itertools.takewhile(lambda w: w not in ("|", ">", ">>"), each)) for each in split]
