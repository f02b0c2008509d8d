"""Assembling the front end's files into one page that asks nothing of anywhere else.

A file on disk cannot import its neighbours, so every module is a `data:` address in an import map.
They name each other as `#folder/name.js`, which package.json resolves for Node and the type check.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
from pathlib import Path

_STATIC = Path(__file__).with_name("static")
_VENDOR = Path(__file__).with_name("vendor")
_LIBRARIES = {
    "preact": _VENDOR / "preact/preact.mjs",
    "preact/hooks": _VENDOR / "preact/hooks.mjs",
    "uplot": _VENDOR / "uplot/uPlot.esm.js",
}


def build_page(data: bytes | None = None) -> str:
    """Return the page: with `data` embedded, or else reading from the server that sent it."""
    own = {f"#{file.relative_to(_STATIC).as_posix()}": file for file in _STATIC.rglob("*.js")}
    modules = {name: _address(name, file) for name, file in sorted((_LIBRARIES | own).items())}
    imports = json.dumps({"imports": modules})
    sheets = sorted(_STATIC.rglob("*.css"), key=lambda file: (file.parent != _STATIC, file))
    style = _joined([_VENDOR / "uplot/uPlot.min.css", *sheets])
    # With no "<", users' text can neither end the element nor open a comment in it.
    embedded = (data or b"").decode().replace("<", "\\u003c")
    # A hash cannot admit an import, but a nonce can. No text can hold a hash of itself.
    nonce = _digest(imports + embedded)
    own_files = "'self' data:" if data is None else "data:"
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'sha256-{_digest(style)}'; "
        f"img-src {own_files}; media-src {own_files}; base-uri 'none'; form-action 'none'"
    ) + ("; connect-src 'self'" if data is None else "")
    licences = _joined(sorted(_VENDOR.glob("*/LICENSE")))
    parts = {
        "STYLES": f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<style>{style}</style>",
        "DATA": embedded and f'<script id="data" type="application/json">{embedded}</script>',
        "SCRIPTS": f"<!-- The licences of Preact and uPlot:\n{licences}-->\n"
        f'<script type="importmap" nonce="{nonce}">{imports}</script>\n'
        f'<script type="module" nonce="{nonce}">import "#main.js";</script>',
    }
    template = _joined([_STATIC / "index.html"])
    return re.sub(r"<!--(STYLES|DATA|SCRIPTS)-->", lambda marker: parts[marker[1]], template)


def _address(name: str, file: Path) -> str:
    named = file.read_bytes() + f"\n//# sourceURL={name.lstrip('#')}".encode()
    return f"data:text/javascript;charset=utf-8;base64,{base64.b64encode(named).decode()}"


def _joined(files: list[Path]) -> str:
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
