"""The options that several commands take, spelt as kubectl spells them."""

from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"


def _given(value: str | None) -> str | None:
    if value == "":  # such as -n "$UNSET", which must not mean the default
        raise typer.BadParameter("it is empty")
    return value


Kubeconfig = Annotated[
    str | None,
    typer.Option("--kubeconfig", metavar="FILE", callback=_given, help="Default: $KUBECONFIG."),
]
Context = Annotated[
    str | None,
    typer.Option("--context", metavar="NAME", callback=_given, help="Default: the current one."),
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", metavar="NAME", callback=_given, help="Default: the context's."
    ),
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="In every namespace.")]
Output = Annotated[Format | None, typer.Option("--output", "-o", help="Print this, for programs.")]
