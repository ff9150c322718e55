"""The `vmoperator` command."""

import typer

from vmoperator.cli.demo import demo
from vmoperator.cli.mock import mock

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def main() -> None:
    """Manage virtual machines outside the cluster as Kubernetes objects."""


app.command()(mock)
app.command()(demo)
