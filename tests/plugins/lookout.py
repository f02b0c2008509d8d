"""Notes, in every process of a test run, when our code meets a deprecation or lacks torch.

Child processes load a copy of this file as `sitecustomize`, so it imports next to nothing. It
writes to a file and raises nothing: skelly's threads and trial boundaries catch every exception.
"""

import os
import sys
import warnings

NOTES = "LOOKOUT_NOTES"
# Python shows these only to a test runner, or when they point at `__main__`.
HIDDEN = (DeprecationWarning, PendingDeprecationWarning)
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_PYTHONS_OWN = tuple(os.path.dirname(file) + os.sep for file in (os.__file__, sys.executable))


def watch():
    """Start noting. Filters still decide what is shown, so libraries can silence their own."""
    # Unlike `showwarning`, this one is still called inside `catch_warnings(record=True)`.
    show = warnings._showwarnmsg

    def note_and_show(warning):
        is_ours = _is_deprecation(warning) and _note_if_ours(warning, sys._getframe(1))
        if is_ours or not issubclass(warning.category, HIDDEN):
            show(warning)

    warnings._showwarnmsg = note_and_show
    for category in HIDDEN:
        warnings.simplefilter("always", category)
    sys.meta_path.append(_MissingTorch)


class _MissingTorch:
    """The last finder, which is asked only for what no other has found."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in ("torch", "torchvision"):
            callers = _stack(sys._getframe(1))
            if _is_ours(next(frame for frame in callers if not _is_importing(frame))):
                _note("torch", name)


def _is_deprecation(warning):
    """Many libraries use a class of their own or a plain UserWarning, and only say the word."""
    words = [str(warning.message), *(base.__name__ for base in warning.category.__mro__)]
    return issubclass(warning.category, FutureWarning) or "deprecat" in " ".join(words).lower()


def _note_if_ours(warning, issuer):
    frames = list(_stack(issuer))
    blamed = [frame for frame in frames if frame.f_code.co_filename == warning.filename]
    if blamed and _is_ours(blamed[0]):
        place = f"{warning.filename}:{warning.lineno}"
    elif (caller := _caller_of_deprecated(frames)) and _is_ours(caller):
        place = f"{caller.f_code.co_filename}:{caller.f_lineno}"
    elif not blamed and _is_our_file(warning.filename):  # From the compiler, about a source file.
        place = f"{warning.filename}:{warning.lineno}"
    else:
        return False
    _note("deprecation", f"{place}: {warning.category.__name__}: {warning.message}")
    return True


def _caller_of_deprecated(frames):
    """Find the caller of the function that warned, whatever `stacklevel` it gave."""
    if _is_ours(frames[0]) or "warn" not in frames[0].f_code.co_names:
        return frames[0]  # Compiled code warned, and it has no frame.
    past_helpers = (frame for frame in frames if "warn" not in frame.f_code.co_name)
    deprecated = next(past_helpers, None)
    return deprecated and deprecated.f_back


def _stack(frame):
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_importing(frame):
    return "importlib" in frame.f_code.co_filename or frame.f_code.co_name == "find_spec"


def _is_ours(frame):
    """Besides the repository, that is every script and snippet that a test makes."""
    if not frame.f_code.co_filename.startswith("<"):
        return _is_our_file(frame.f_code.co_filename)
    if frame.f_code.co_filename.startswith("<frozen"):
        return False
    if frame.f_code.co_name == "<module>" and frame.f_back:  # Run by `exec`.
        return _is_ours(frame.f_back)
    return frame.f_globals.get("__name__") == "__main__"


def _is_our_file(file):
    is_foreign = file.startswith(_PYTHONS_OWN) or any(folder in file for folder in _INSTALLED)
    return file.endswith(".py") and not is_foreign


def _note(kind, text):
    if os.path.exists(path := os.environ.get(NOTES, "")):
        with open(path, "a", encoding="utf-8", errors="replace") as notes:
            notes.write(f"{kind} {' '.join(text.split())}\n")


if __name__ == "sitecustomize":
    watch()
