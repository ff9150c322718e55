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


def console() -> Console:
    """Users' text is not markup, and a pipe gets whole lines. rich obeys NO_COLOR."""
    found = Console(markup=False, emoji=False, highlight=False)
    if not found.is_terminal:
        found.width = 10_000
    return found
