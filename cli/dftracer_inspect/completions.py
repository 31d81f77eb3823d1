"""Tells bash completion the commands and flags, in the form that dftracer-ctl uses."""

from __future__ import annotations

from argparse import Action, ArgumentParser
from collections.abc import Iterator
from pathlib import Path


def _offer(action: Action) -> str:
    if action.nargs == 0:
        return "switch"
    if action.choices:
        return f"choice {' '.join(action.choices)}"
    return "path" if action.type is Path else "user" if action.dest == "user" else "word"


def completions(parser: ArgumentParser, command: str | None = None) -> Iterator[str]:
    """With no command, a line for each. With one, "FLAG OFFER" for each of its flags."""
    # argparse has no public way to list a parser's arguments.
    (commands,) = (action.choices for action in parser._actions if isinstance(action.choices, dict))
    if command is None:
        yield from commands
    elif command in commands:
        for action in commands[command]._actions:
            yield from (f"{flag} {_offer(action)}" for flag in action.option_strings)
