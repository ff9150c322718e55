"""Parses command lines of the installed `vmoperator`, and runs none.

The recorder runs this file with a release's own Python, so it imports nothing of the tests.
"""

import contextlib
import io
import json
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from vmoperator.cli.main import app

# What a mere mention of a command or a flag lacks: a required argument, or the flag's value.
_INCOMPLETE = ("MissingParameter", "BadOptionUsage")


def program() -> Any:
    group = typer.main.get_command(app)
    for flag in group.params:
        flag.callback = None  # These act while they are parsed, and one edits the user's shell.
    return group


def problem(group: Any, words: list[str], *, whole: bool) -> str | None:
    """Why the words after the program's name are refused, if they are."""
    try:
        with _beside_files(words), contextlib.redirect_stdout(io.StringIO()):
            context = group.make_context("vmoperator", list(words))
            if not words[0].startswith("-"):
                name, command, rest = group.resolve_command(context, list(words))
                command.make_context(name, rest, parent=context)
    except typer.Exit:  # It printed its help.
        return None
    except Exception as error:  # typer does not export the base of its usage errors.
        if whole or type(error).__name__ not in _INCOMPLETE:
            return error.format_message()
    return None


@contextlib.contextmanager
def _beside_files(words: list[str]) -> Iterator[None]:
    """Some options open their file as they are parsed."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name in (word for word in words if re.fullmatch(r"\w+\.yaml", word)):
            Path(name).touch()
        yield


def variables(group: Any, command: str) -> set[str]:
    given = (parameter.envvar or [] for parameter in group.commands[command].params)
    return {name for each in given for name in ([each] if isinstance(each, str) else each)}


def _accepted(asked: dict[str, Any]) -> dict[str, Any]:
    """Those of the manual's candidates that this version takes."""
    group = program()
    mentions = [*asked["lines"], *([name] for name in group.commands)]
    mentions += [[*name, *flag] for flag in asked["flags"] for name in [[], *zip(group.commands)]]
    return {
        "lines": [w for w in asked["lines"] if not problem(group, w, whole=True)],
        "mentions": [w for w in mentions if not problem(group, w, whole=False)],
        "variables": {
            name: sorted(found)
            for name in group.commands
            if (found := variables(group, name) & set(asked["variables"]))
        },
    }


if __name__ == "__main__":
    json.dump(_accepted(json.load(sys.stdin)), sys.stdout)
