"""Assembling the front end's files into one page that asks nothing of anywhere else."""

from __future__ import annotations

import base64
import hashlib
import re
from pathlib import Path

_STATIC = Path(__file__).with_name("static")
_UPLOT = Path(__file__).with_name("vendor") / "uplot"


def build_page(data: bytes | None = None) -> str:
    """Return the page: with `data` embedded, or else reading from the server that sent it."""
    own_scripts = sorted(_STATIC.glob("*.js"), key=lambda file: (file.name == "main.js", file.name))
    licence = f"/* uPlot\n{_joined([_UPLOT / 'LICENSE'])}*/\n"
    script = licence + _joined([_UPLOT / "uPlot.iife.min.js", *own_scripts])
    style = _joined([_UPLOT / "uPlot.min.css", *sorted(_STATIC.glob("*.css"))])
    reach = "connect-src 'self'; img-src 'self' data:" if data is None else "img-src data:"
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; {reach}; "
        "base-uri 'none'; form-action 'none'"
    )
    # With no "<", users' text can neither end the element nor open a comment in it.
    embedded = (data or b"").decode().replace("<", "\\u003c")
    parts = {
        "STYLES": f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<style>{style}</style>",
        "DATA": embedded and f'<script id="data" type="application/json">{embedded}</script>',
        "SCRIPTS": f"<script>{script}</script>",
    }
    template = _joined([_STATIC / "index.html"])
    return re.sub(r"<!--(STYLES|DATA|SCRIPTS)-->", lambda marker: parts[marker[1]], template)


def _joined(files: list[Path]) -> str:
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
