"""A verb's flags, from its function's signature and docstring."""

import argparse
import inspect
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any, NoReturn, get_args, get_origin

import docstring_parser

from ransim_fast.errors import InputError, unknown


class Parser(argparse.ArgumentParser):
    def print_help(self, file: object = None) -> None:
        print(self.format_help(), end="", flush=True)  # argparse would hide a failure to write

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def parse(
    function: Callable[..., Any], words: Sequence[str], command: str
) -> tuple[list[Any], dict[str, Any]]:
    """The positional and named arguments that `words` give; `json` is among the named."""
    described = docstring_parser.google.parse(function.__doc__)
    meanings = {each.arg_name: each.description or "" for each in described.params}
    parameters = inspect.signature(function).parameters.values()
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]
    parser = Parser(
        command,
        " ".join([command, *map(str.upper, positional), "[OPTIONS]"]),
        described.short_description,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    flags = {_flag(p.name): p for p in parameters if p.name not in positional}
    for parameter in parameters:
        meaning = meanings.get(parameter.name, "") + default_note(parameter)
        options = _reading(parameter.annotation)
        if parameter.name in positional:
            name, options["metavar"] = parameter.name, parameter.name.upper()
        else:
            name, options["required"] = _flag(parameter.name), parameter.default is parameter.empty
        parser.add_argument(name, help=meaning.replace("%", "%%"), **options)
    parser.add_argument("--json", action="store_true", help="Print the result as one JSON object.")

    # Messages name an argument as Python does, so a flag may be typed with underscores too.
    spelt = []
    for word in words:
        name, equals, value = word.partition("=")
        if name.startswith("--") and name != "--":
            word = _flag(name[2:]) + equals + value
            if _flag(name[2:]) not in [*flags, "--json", "--help"]:
                raise unknown("flag", name, flags)
        spelt.append(word)
    named = vars(parser.parse_args(spelt))
    return [named.pop(name) for name in positional], named


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _reading(annotation: Any) -> dict[str, Any]:
    """A list may be given in parts: `--set a --set b` means `--set a b`."""
    if annotation is bool:
        return {"action": "store_true"}
    kind, *others = get_args(annotation) or [annotation]

    def read(word: str) -> Any:
        return None if word == "None" and NoneType in others else kind(word)

    read.__name__ = kind.__name__  # for argparse's message
    listed = {"action": "extend", "nargs": "*"} if get_origin(annotation) is Sequence else {}
    return {"type": read, "metavar": kind.__name__.upper(), **listed}


def default_note(parameter: inspect.Parameter) -> str:
    default = parameter.default
    if default is parameter.empty:
        return " (required)"
    if default is None or default is False or default == ():
        return ""
    return f" (default: {' '.join(map(str, default)) if isinstance(default, tuple) else default})"
