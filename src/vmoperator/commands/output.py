"""Results for programs, and the console for people."""

import json

import yaml
from rich.console import Console

from vmoperator.api.base import Json


def dump(result: Json, output: str) -> None:
    if output == "json":
        print(json.dumps(result, indent=2))
    else:
        print(yaml.safe_dump(result, sort_keys=False), end="")


def printable(text: object) -> str:
    """One line that cannot steer a terminal. rich passes escape sequences on as they are."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True
        raise BrokenPipeError  # for cli.main, where rich would exit with 1


def console() -> Console:
    """Users' text is not markup, and a pipe gets whole lines. rich obeys NO_COLOR."""
    found = _Console(markup=False, emoji=False, highlight=False)
    if not found.is_terminal:
        found.width = 10_000
    return found
