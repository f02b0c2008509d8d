"""The table of names behind `build_dataset`, `build_model` and `build_optimizer`."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

from skelly.base.signatures import signature_of
from skelly.base.text import brief
from skelly.errors import SkellyError, suggest

Entry = TypeVar("Entry")

# One between digits stays: regnet_x_1_6gf is not regnet_x_16gf.
_SEPARATORS = re.compile(r"(?<!\d)[-_ ]|[-_ ](?!\d)")


def name_key(name: str) -> str:
    """Return what all spellings of a name share."""
    return _SEPARATORS.sub("", name).replace("-", "_").casefold()


class Registry(Generic[Entry]):
    """Entries by name, however it is spelt. Adding a name again replaces it, as notebooks need.

    Args:
        kind: What messages call an entry.
        adopt: Makes an entry of the function that a `module:function` name refers to.
        family: Gives the canonical name and the entry for names that are not listed, or None.
        family_names: More names for a wrong one to be compared with.
    """

    def __init__(
        self,
        kind: str,
        adopt: Callable[[Callable[..., Any]], Entry],
        family: Callable[[str], tuple[str, Entry] | None] = lambda _: None,
        family_names: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self._kind = kind
        self._adopt = adopt
        self._family = family
        self._family_names = family_names
        self._entries: dict[str, tuple[str, Entry]] = {}

    def add(self, name: str, entry: Entry) -> None:
        if not isinstance(name, str) or not name:
            raise SkellyError(f"The name of the {self._kind} must be text, not {brief(name)}.")
        self._entries[name_key(name)] = (name, entry)

    def find(self, name: str) -> Entry:
        return self._resolve(str(name))[1]

    def canonical(self, name: str) -> str:
        """Return the spelling under which `name` should be recorded."""
        return self._resolve(str(name))[0]

    def _resolve(self, name: str) -> tuple[str, Entry]:
        if found := self._entries.get(name_key(name)) or self._family(name):
            return found
        if ":" in name:
            return name, self._adopt(_import_function(name))
        known = [*(known for known, _ in self._entries.values()), *self._family_names()]
        raise SkellyError(
            f"Unknown {self._kind} {brief(name)}. {suggest(name, known)}", kind="unknown_name"
        )


def accepts(function: Callable[..., Any], *args: Any, **kwargs: Any) -> bool:
    """Return whether these arguments fit the function's signature."""
    try:
        signature_of(function).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:  # A built-in with no signature: only the call can tell.
        pass
    return True


def _import_function(name: str) -> Callable[..., Any]:
    source, _, attribute = name.rpartition(":")
    is_file = source.endswith(".py")
    parts = [*attribute.split("."), *([] if is_file else source.split("."))]
    if not all(part.isidentifier() for part in parts):
        raise SkellyError(f"Write {brief(name)} as module:function or path/to/file.py:function.")
    path = Path(source).expanduser().resolve()
    if is_file and not path.is_file():
        raise SkellyError(f"Cannot import {name!r}: there is no file {path}.", kind="io")
    try:
        with _importable(path.parent if is_file else Path.cwd()):
            found: Any = _import_file(path) if is_file else importlib.import_module(source)
    except Exception as error:  # The user's module may raise anything.
        raise SkellyError(
            f"Cannot import {name!r}: {_cause(error, source)}", kind="bad_file"
        ) from error
    for part in attribute.split("."):
        if not hasattr(found, part):
            public = (known for known in dir(found) if not known.startswith("_"))
            raise SkellyError(
                f"{source} has no {attribute!r}. {suggest(part, public)}", kind="unknown_name"
            )
        found = getattr(found, part)
    if not callable(found):
        raise SkellyError(f"{name!r} must be a function or a class, not {brief(found)}.")
    function: Callable[..., Any] = found
    return function


def _cause(error: Exception, source: str) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
        return f"no module {source!r} is in {Path.cwd()} or installed."
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "" if isinstance(error, SyntaxError) else f" ({frame.filename}, line {frame.lineno})"
    return f"{type(error).__name__}: {error}{place}"


@contextlib.contextmanager
def _importable(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def _import_file(path: Path) -> ModuleType:
    """Run the file once, under a name that can hide no other module."""
    name = f"_skelly_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise ImportError(f"{path} is not Python source")
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
