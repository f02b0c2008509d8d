"""Print, as JSON, the arguments and flags that `skelly WORDS --help` is about to describe.

They are taken from click and argparse as the help is formatted, so neither the help's wording nor
the place where skelly keeps its parsers matters. With no words, every command is described.
"""

import argparse
import contextlib
import io
import json
import runpy
import sys
from unittest import mock

import click


def flag(*, takes_value, repeats, required, choices, default, alone=None):
    """Leave out what is not there. A default of None is worked out later, by the command."""
    is_plain = isinstance(default, str | int | float) and default != argparse.SUPPRESS
    found = {
        "takes_value": takes_value,
        "repeats": repeats or None,
        "required": required or None,
        "choices": sorted(choices) if choices else None,
        "default": default if is_plain and takes_value else (default is True or None),
        "alone": alone,
    }
    return {key: value for key, value in found.items() if value is not None}


def click_flags(command, context):
    for option in command.get_params(context):
        if isinstance(option, click.Option):
            described = flag(
                takes_value=not option.is_flag,
                repeats=option.multiple,
                required=option.required,
                choices=getattr(option.type, "choices", None),
                default=option.default,
            )
            for spelling in option.opts:
                yield spelling, described
            for spelling in option.secondary_opts:
                yield spelling, {"takes_value": False}


def argparse_flags(action):
    for spelling in action.option_strings:
        if not spelling.startswith("--skelly-"):
            described = flag(
                takes_value=action.nargs != 0,
                repeats=isinstance(action, argparse._AppendAction),
                required=action.required,
                choices=action.choices,
                default=action.default,
                alone=action.const if action.nargs == "?" else None,
            )
            yield spelling, described


def describe(words):
    found, commands = {"arguments": "", "flags": {}}, []

    def see_command(command, context, formatter):
        pieces = " ".join(command.collect_usage_pieces(context))
        found["arguments"] = pieces.replace("[OPTIONS]", "").strip()
        found["flags"].update(click_flags(command, context))
        if isinstance(command, click.Group):
            commands.extend(command.list_commands(context))

    def see_action(formatter, action):
        found["flags"].update(argparse_flags(action))

    with (
        mock.patch.object(click.Command, "format_usage", see_command),
        mock.patch.object(argparse.HelpFormatter, "add_argument", see_action),
        mock.patch.object(sys, "argv", ["skelly", *words, "--help"]),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        try:
            runpy.run_module("skelly", run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                raise
    return found, commands


if __name__ == "__main__":
    found, commands = describe(sys.argv[1:])
    everything = {" ".join(["skelly", *sys.argv[1:]]): found}
    # These two leave their flags behind in the process, so each is asked about in its own.
    for name in [name for name in commands if name not in ("run", "sweep")]:
        everything[f"skelly {name}"] = describe([name])[0]
    print(json.dumps(everything))
