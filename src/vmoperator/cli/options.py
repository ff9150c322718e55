"""The options that several commands take, spelt as kubectl spells them."""

import re
from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"


def given(value: str | list[str] | None) -> str | list[str] | None:
    # Such as -n "$UNSET", which must not mean the default, or all.
    if "" in (value if isinstance(value, list) else [value]):
        raise typer.BadParameter("it is empty")
    return value


def namespace_name(value: str | None) -> str | None:
    if given(value) and not re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", str(value)):
        raise typer.BadParameter(f"{value!r} is not the name of a namespace, such as team-a")
    return value


def is_object_name(name: str) -> bool:
    return bool(re.fullmatch("[a-z0-9]([-.a-z0-9]*[a-z0-9])?", name))


Kubeconfig = Annotated[
    str | None,
    typer.Option("--kubeconfig", metavar="FILE", callback=given, help="Default: $KUBECONFIG."),
]
Context = Annotated[
    str | None,
    typer.Option("--context", metavar="NAME", callback=given, help="Default: the current one."),
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", metavar="NAME", callback=namespace_name, help="Default: the context's."
    ),
]
OperatorNamespace = Annotated[
    str,
    typer.Option(
        "--operator-namespace",
        metavar="NAME",
        envvar="VMOPERATOR_OPERATOR_NAMESPACE",
        callback=namespace_name,
        help="Where the operator is installed, with the Secrets of ClusterProviderConfigs.",
    ),
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="In every namespace.")]
Output = Annotated[Format | None, typer.Option("--output", "-o", help="Print this, for programs.")]

_WITH_A_VALUE = ("--kubeconfig", "--context", "--namespace", "-n", "--output", "-o")


def count_leading(words: list[str]) -> int:
    """How many of the first words are these options and their values."""
    count = 0
    while count < len(words) and words[count].startswith(
        (*_WITH_A_VALUE, "--all-namespaces", "-A")
    ):
        count += 2 if words[count] in _WITH_A_VALUE else 1
    return count
