"""Where the harness finds itself: in a notebook or on a command line, and in which script."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from skelly.folder.launch import Launch


def is_interactive() -> bool:
    """Say whether this is a notebook or a prompt, whose `sys.argv` is not meant for the script."""
    launcher = (sys.argv or [""])[0].replace("\\", "/")
    if launcher.endswith(("kernel_launcher.py", "ipykernel/__main__.py")):
        return True
    # IPython's `%run train.py --lr 0.3` sets both `__file__` and `sys.argv`, like a command line.
    if hasattr(sys.modules.get("__main__"), "__file__"):
        return False
    ipython = sys.modules.get("IPython")
    return hasattr(sys, "ps1") or (ipython is not None and ipython.get_ipython() is not None)


def origin_of(function: Callable[..., Any]) -> Launch:
    """Return what it takes to find this function again: a script or a module, and its name."""
    home = getattr(function, "__module__", None) or ""
    main = sys.modules.get("__main__")
    script = module = None
    if home.startswith("skelly."):
        module = home
    elif not is_interactive():
        path = getattr(main, "__file__", None)
        script = os.path.abspath(path) if path and path != "<stdin>" else None
        module = getattr(getattr(main, "__spec__", None), "name", None)
    name = getattr(function, "__qualname__", type(function).__qualname__)
    return Launch({"script": script, "module": module, "function": name})
