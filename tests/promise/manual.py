"""A copy of a manual's examples in one file, so that later edits to the docs do not reach it."""

import re

_HEADING = re.compile(r"^=== (\S+) (\w+) ===\n", re.M)


def copy_examples(checkout):
    """Return each page's fenced blocks, and the calls in the tables of `switching`."""
    parts = []
    for path in [checkout / "README.md", *sorted(checkout.glob("docs/**/*.md"))]:
        page = path.read_text("utf-8")
        found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page, re.S | re.M)
        if path.stem == "switching":
            found += [("calls", _right_hand_column(each)) for each in page.split("\n## ")[1:]]
        for language, text in found:
            if language not in ("text", "json"):
                parts.append(f"=== {path.stem} {language} ===\n{text}")
    return "".join(parts)


def _right_hand_column(section):
    cells = [line.split(" | ")[1] for line in section.splitlines() if line.startswith("| ")]
    return "".join(f"{code}\n" for cell in cells for code in re.findall(r"`(.*?)`", cell))


def read_examples(path):
    """Return the texts of the blocks by page and language."""
    _, *parts = _HEADING.split(path.read_text("utf-8"))
    blocks = {}
    for page, language, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        blocks.setdefault((page, language), []).append(text)
    return blocks
