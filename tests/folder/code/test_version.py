import hashlib
import tempfile
import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skelly.folder.code.outline import outline_of
from skelly.folder.code.version import code_of

FILES = {
    "train.py": "import os, lib.net\nfrom util import seed\n\ndef main():\n    import late\n",
    "util.py": "seed = 1\n",
    "late.py": "",
    "plot.py": "import util\n",
    "lib/__init__.py": "",
    "lib/net.py": "from . import layers\nfrom .blocks.conv import Conv\n",
    "lib/layers.py": "",
    "lib/blocks/conv.py": "from ..deep import x\n",
    "lib/deep.py": "",
    "lib/unused.py": "",
}


def code(files, script="train.py", tamper=None):
    with tempfile.TemporaryDirectory() as folder:
        hashes = {}
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(text.encode() + b"#" * (name == tamper))
            hashes[name] = hashlib.sha256(text.encode()).hexdigest()
        return code_of(Path(folder), {"script": script, "files": hashes})


def digest(text):
    return outline_of(textwrap.dedent(text).encode()).digest


@pytest.mark.parametrize("name", FILES)
def test_only_what_the_scripts_imports_reach_counts(name):
    before, after = code(FILES), code(FILES | {name: FILES[name] + "width = 2\n"})
    expected = [] if name in ("plot.py", "lib/unused.py") else [name]
    assert (before.differing_files(after), before.id != after.id) == (expected, bool(expected))


@pytest.mark.parametrize(
    ("line", "reached"),
    [
        ("importlib.import_module('lib.deep')", {"lib/__init__.py", "lib/deep.py"}),
        ("import_module(f'lib.u{name}')", {"lib/__init__.py", "lib/unused.py"}),
        ("__import__('pl' + name)", {"plot.py", "util.py"}),
        ("import_module(name)", set(FILES)),
        ("import hydra; hydra.utils.instantiate(config)", set(FILES)),
        ("subprocess.call(['ls']); sys.path.append('..')", set()),
        ("import layers", {"lib/layers.py"}),
        ("from lib import *", {name for name in FILES if name.startswith("lib/")}),
        ("print 'Python 2'", set(FILES)),
    ],
)
def test_an_import_whose_name_is_computed_reaches_all_that_it_may(line, reached):
    assert set(code(FILES | {"train.py": line}).files) == reached | {"train.py"}


def test_another_root_or_another_name_for_the_script_is_the_same_code():
    moved = {f"src/{name}".replace("train", "copy"): text for name, text in FILES.items()}
    assert code(moved, "src/copy.py").id == code(FILES).id


def test_a_missing_or_altered_copy_is_unknown():
    assert code(FILES, tamper="util.py") is None
    assert code(FILES, script="gone.py") is None
    assert code({}) is None
    assert code(FILES, tamper="plot.py") == code(FILES)


def test_comments_docstrings_and_formatting_leave_it_alone():
    plain = "class Net:\n    pass\ndef f(a, b=16):\n    return [a, 'xy', f'{b:>3}', 1000.0]\n"
    dressed = '''\ufeff# -*- coding: utf-8 -*-
"""A model."""
class Net():
  """Empty."""
def f(
  a,  # The input.
  b = 0x10,
):
  "Do it."
  return [(a), u"x" "y", F"""{b:>3}""", 1e3,]
'''
    assert digest(dressed.replace("\n", "\r\n")) == digest(plain)


def test_each_edit_is_another_version():
    edits = ["x = 1", "x = 1.0", "x = True", "x = '1'", "x = b'1'", "x = -1", "y = 1", "x = (1,)"]
    edits += ["x = None", "x = 0", "x = ''", "f(a, b)", "f(b, a)", "f(a)(b)", "f(a, b=b)"]
    edits += ["if a:\n  b()\nc()", "if a:\n  b()\n  c()", "if a:\n  pass\nelse:\n  b()\nc()"]
    edits += ["x[1:]", "x[:1]", "x = f'{a}'", "x = f'{a!r}'", "x = f'{a} '", f"x = 0x{'f' * 5000}"]
    edits += [f"match x:\n  case {value}: y()" for value in (None, False)]
    assert len(set(map(digest, edits))) == len(edits)


def test_the_id_is_the_same_on_every_python():
    """`make test-newest` and `make test-lowest` hold other Pythons to this one's answer."""
    script = """
        import math
        class Net(Base, metaclass=Meta):
            async def f(self, a, /, *b, c: int = 1, **d) -> "Net":
                with open(a) as e, b as (g, h):
                    print(f"{a!r:>{c}} é {b=} {e:.3f}" "tail", f"", ..., 2j, lambda: (yield))
                try:
                    return [x async for x in d if (y := x)], {**d, 1: a[1:2, ::3]}
                except (OSError, KeyError) as error:
                    raise ValueError from error
        """
    assert code({"train.py": textwrap.dedent(script)}).id == "2kqyxkzr"


@given(st.binary() | st.text("ab (')\"\\\n=+1f{}#.\0").map(str.encode))
def test_any_bytes_have_an_outline(content):
    assert len(outline_of(content).digest) == 64
