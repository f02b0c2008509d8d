"""Assembling the front end's files into one page that asks nothing of anywhere else.

A file on disk cannot import its neighbours, so every module is a `data:` address in an import map.
They name each other as `#folder/name.js`, which package.json resolves for Node and the type check.
"""

from __future__ import annotations

import base64
import functools
import hashlib
import json
import re
from pathlib import Path
from urllib.parse import quote

from skelly.dashboard.data import to_json
from skelly.report.documents import Document

_STATIC = Path(__file__).with_name("static")
_VENDOR = Path(__file__).with_name("vendor")
_LIBRARIES = {
    "preact": _VENDOR / "preact/preact.mjs",
    "preact/hooks": _VENDOR / "preact/hooks.mjs",
    "uplot": _VENDOR / "uplot/uPlot.esm.js",
}
# Not "<", "#", "%" or "?". Unlike base64, this leaves text that compresses well.
_UNESCAPED = " !$&'()*+,/:;=>@[]^`{|}"


def build_page(about: Document, data: bytes | None = None) -> str:
    """Return the page: with `data` embedded, or else reading from the server that sent it.

    Args:
        about: What the page is of. See static/core/about.js.
    """
    template, imports, style, licences = _front_end()
    embedded = _embed("about", to_json(about)) + ("" if data is None else _embed("data", data))
    # A hash cannot admit an import, but a nonce can. No text can hold a hash of itself.
    nonce = _digest(imports + embedded)
    own_files = "'self' data:" if data is None else "data:"
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'sha256-{_digest(style)}'; "
        f"img-src {own_files}; media-src {own_files}; base-uri 'none'; form-action 'none'"
    ) + ("; connect-src 'self'" if data is None else "")
    parts = {
        "NONCE": nonce,
        "STYLES": f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<style>{style}</style>",
        "DATA": embedded,
        "SCRIPTS": f"<!-- The licences of Preact and uPlot:\n{licences}-->\n"
        f'<script type="importmap" nonce="{nonce}">{imports}</script>\n'
        f'<script type="module" nonce="{nonce}">import "#main.js";</script>',
    }
    return re.sub(f"<!--({'|'.join(parts)})-->", lambda marker: parts[marker[1]], template)


@functools.cache
def front_end_id() -> str:
    """Return text that differs for each version of the front end."""
    return _digest("".join(_front_end()))


@functools.cache
def _front_end() -> tuple[str, str, str, str]:
    """Read once, so that upgrading skelly under a running server does not mix two versions."""
    own = {f"#{file.relative_to(_STATIC).as_posix()}": file for file in _STATIC.rglob("*.js")}
    modules = {name: _address(name, file) for name, file in sorted((_LIBRARIES | own).items())}
    shared = (_STATIC, _STATIC / "shell")  # They come first, so that each part can override them.
    sheets = sorted(_STATIC.rglob("*.css"), key=lambda file: (file.parent not in shared, file))
    return (
        _joined([_STATIC / "index.html"]),
        json.dumps({"imports": modules}),
        _joined([_VENDOR / "uplot/uPlot.min.css", *sheets]),
        _joined(sorted(_VENDOR.glob("*/LICENSE"))),
    )


def _embed(name: str, text: bytes) -> str:
    # With no "<", users' text can neither end the element nor open a comment in it.
    inert = text.decode().replace("<", "\\u003c")
    return f'<script id="{name}" type="application/json">{inert}</script>\n'


def _address(name: str, file: Path) -> str:
    named = file.read_bytes() + f"\n//# sourceURL={name.lstrip('#')}".encode()
    return f"data:text/javascript;charset=utf-8,{quote(named, _UNESCAPED)}"


def _joined(files: list[Path]) -> str:
    return "\n".join(file.read_text(encoding="utf-8") for file in files)


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
