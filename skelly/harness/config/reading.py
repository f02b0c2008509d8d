"""Reading a config file as people save it: any common encoding, line ending and format."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from skelly.base.encodings import decoded
from skelly.base.messages import warn
from skelly.base.text import brief, printable
from skelly.harness.config.tree import MAX_BYTES, BadConfig, Scalar, Tree, too_deep, tree_of

_YAML, _JSON, _TOML = (".yaml", ".yml"), (".json", ".jsonc"), (".toml",)
# Both end at the end of the text if they are never closed, which keeps the search linear.
_JSON_STRING = r'("(?:[^"\\]|\\.)*"?)'
_JSON_COMMENT = r"(?://|#)[^\n]*|/\*[\s\S]*?(?:\*/|\Z)"
_LONG_DOTTED_KEY = r"""(?:\.[ \t]*(?:[\w-]+|"[^"\n]*"|'[^'\n]*')[ \t]*){100}"""
# A line's indentation, list marker and key, where a no-break space can only mean a space.
_BEFORE_VALUE = r'(?m)^[ \xa0]*(?:-[ \xa0]+)?(?:[\w".-]+[ \xa0]*[:=][ \xa0]*)?'


class Config(NamedTuple):
    """Values for flags, and what to call their source in a message."""

    source: str
    values: dict[str, Tree]


def read_config(given: str) -> Config:
    """Read a YAML, JSON or TOML file, or raise a `BadConfig` that names it."""
    source = f"config {printable(given)}"
    path = Path(given)
    try:
        data = _read(path)
        values = _parser_for(path)(_tidy(_decode(data, source)))
        if not isinstance(values, dict):
            raise BadConfig("it must give names their values, such as 'lr: 0.1' in YAML.")
    except RecursionError:
        raise BadConfig(f"{source}: {too_deep()}") from None
    except (BadConfig, ValueError) as error:
        kind = getattr(error, "kind", None)
        raise BadConfig(f"{source}: {printable(str(error))}", kind=kind) from None
    if not values:
        warn(f"{source} holds no values, so it changes nothing.")
    return Config(source, values)


def is_config_name(name: str) -> bool:
    """Say whether a file's name has the extension of a config file."""
    return name.lower().endswith((*_YAML, *_JSON, *_TOML))


def _read(path: Path) -> bytes:
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise BadConfig(
            f"there is no such file (looked for {path.absolute()}).", kind="io"
        ) from None
    except (OSError, RuntimeError) as error:  # RuntimeError: `~name` is nobody's home.
        raise BadConfig(
            f"it cannot be read: {getattr(error, 'strerror', error)}.", kind="io"
        ) from None
    if len(data) > MAX_BYTES:
        raise BadConfig(
            f"it is over the limit of {MAX_BYTES >> 20} MiB. "
            "Keep data in a file of its own and give that file's path.",
            kind="too_large",
        )
    return data


def _parser_for(path: Path) -> Callable[[str], Tree]:
    name = path.name.lower().removesuffix(".txt")  # Notepad adds it.
    if name.endswith(_YAML):
        from skelly.harness.config.yaml_nodes import parse_yaml

        return parse_yaml
    if name.endswith(_JSON):
        return _parse_json
    if name.endswith(_TOML):
        return _parse_toml
    raise BadConfig("its format is unknown. End its name with .yaml, .yml, .json or .toml.")


def _decode(data: bytes, source: str) -> str:
    read = decoded(data)
    if read is None:
        raise BadConfig("it is not text in a known encoding. Save it as UTF-8.")
    if read.is_guess:
        warn(f"{source} is not UTF-8, so it is read as Windows-1252. Saving it as UTF-8 is safer.")
    return read.text


def _tidy(text: str) -> str:
    """Undo what editors and pasting from a web page add, keeping each line's number."""
    # Ctrl-Z is the end-of-file mark that `copy` on Windows appends.
    text = re.sub(r"\r\r?\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a\0"))
    if text.lstrip().startswith("```"):
        text = re.sub(r"(?m)^```\w*[ \t]*$", "", text)
    return re.sub(_BEFORE_VALUE, lambda start: start[0].replace("\xa0", " "), text)


def _float(text: str) -> Scalar:
    return Scalar(text, float(text))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise BadConfig(f"{brief(key)} is given twice. Remove one.")
        values[key] = value
    return values


def _blank_outside_strings(pattern: str, text: str) -> str:
    """Overwrite matches with spaces, so that an error still has the right line and column."""
    return re.sub(f"{_JSON_STRING}|{pattern}", lambda hit: hit[1] or re.sub(".", " ", hit[0]), text)


def _parse_json(text: str) -> Tree:
    # The libraries for JSON with comments refuse `#` or `/* */`, or lose an error's line, and
    # JSON5 reads "C:\Users" as "C:Users".
    text = _blank_outside_strings(f"{_JSON_COMMENT}|\xa0", text)
    text = _blank_outside_strings(r",(?=\s*[]}])", text)
    try:
        return tree_of(json.loads(text, parse_float=_float, object_pairs_hook=_unique))
    except json.JSONDecodeError as error:
        if not text.strip():
            return {}
        place = f"line {error.lineno}, column {error.colno}"
        raise BadConfig(f"{place}: it is not JSON: {error.msg.removesuffix(' at')}.") from None


def _parse_toml(text: str) -> Tree:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    if re.search(_LONG_DOTTED_KEY, text):  # The parser's time grows with its length squared.
        raise too_deep()
    try:
        return tree_of(tomllib.loads(text, parse_float=_float))
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        cause = str(error).replace("Cannot overwrite a value", "A key is given twice")
        raise BadConfig(f"it is not TOML: {cause}: {brief(line.strip())}.") from None
