"""The CLI's commands, arguments and flags."""

from enum import Enum
from typing import Literal, get_args, get_origin

from typer.main import get_command

from tests.compat.surface import STEP


def describe(cli):
    return dict(_command("duebell", get_command(cli)))


def _command(path, command):
    yield path, {}
    arguments = [given for given in command.params if given.param_type_name == "argument"]
    for position, given in enumerate(arguments, 1):
        yield f"{path}{STEP}argument {position}", _traits(given)
    for given in command.params:
        if given not in arguments:
            for flag in (*given.opts, *given.secondary_opts):
                yield path + STEP + flag, _traits(given)
    for name, child in getattr(command, "commands", {}).items():
        yield from _command(path + STEP + name, child)


def _traits(given):
    default = given.default.value if isinstance(given.default, Enum) else given.default
    traits = {
        "accepts": sorted(_accepted(given.type_descriptor.annotation)),
        "required": given.required or None,
        "default": None if default is None or callable(default) else str(default),
        "min": getattr(given, "min", None),
        "max": getattr(given, "max", None),
        "repeats": given.multiple or given.nargs == -1 or None,
        "envvar": given.envvar,
    }
    return {trait: value for trait, value in traits.items() if value is not None}


def _accepted(hint):
    if get_origin(hint) is Literal:
        return {f"str={value}" for value in get_args(hint)}
    if get_args(hint):
        return {member for argument in get_args(hint) for member in _accepted(argument)}
    if issubclass(hint, Enum):
        return {f"str={member.value}" for member in hint}
    return {hint.__name__}
