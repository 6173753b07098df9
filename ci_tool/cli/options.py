"""Helpers for declaring the options that several commands share, and for reading their values."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def combine(*options: Decorator) -> Decorator:
    """Return one decorator that adds all these options to a command, in this order."""

    def add_all(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return add_all


def take_fields(dataclass: Any, values: dict[str, Any]) -> dict[str, Any]:
    """Remove from a command's keyword arguments those that are fields of a dataclass, and return them."""
    return {field.name: values.pop(field.name) for field in dataclasses.fields(dataclass) if field.name in values}


def was_typed(name: str) -> bool:
    """Whether the command line of the running command gives this parameter."""
    return click.get_current_context().get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE
