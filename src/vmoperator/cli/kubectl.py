"""The two programs that kubectl looks for on PATH: `kubectl-vm` and `kubectl_complete-vm`."""

import os
import shlex
import sys

import typer

from vmoperator.cli.main import app, build

NAME = "kubectl vm"
_plugin = build(add_completion=False)  # kubectl's own script completes its plugins


def main() -> None:
    _plugin(prog_name=NAME)


def complete() -> None:
    """kubectl passes the words after `vm` and reads a choice a line, which is what bash reads."""
    words = sys.argv[1:] or [""]
    os.environ.update(
        _KUBECTL_VM_COMPLETE="complete_bash",
        COMP_WORDS=shlex.join(["vm", *words]),
        COMP_CWORD=str(len(words)),
    )
    typer.main.get_command(app)  # typer learns the shells only from an app that has completion
    _plugin(prog_name=NAME, complete_var="_KUBECTL_VM_COMPLETE")
