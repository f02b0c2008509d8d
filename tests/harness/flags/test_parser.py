import argparse
import ast
from pathlib import Path

import skelly.harness


def test_only_the_parser_uses_private_names_of_argparse():
    """A new Python may change any of them, and then there is one file to mend."""
    known = {*dir(argparse), *dir(argparse.ArgumentParser().add_argument_group())}
    known |= set(dir(argparse.ArgumentParser()))
    private = {name for name in known if name.startswith("_") and not name.startswith("__")}
    users = {
        path.name
        for path in Path(skelly.harness.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Attribute) and node.attr in private
        # A class that has nothing to do with argparse may use such a name for its own.
        if ast.unparse(node.value) != "self" or b"argparse" in path.read_bytes()
    }
    assert users == {"parser.py"}
