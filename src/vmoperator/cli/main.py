"""The `vmoperator` command."""

import typer

from vmoperator.cli.conformance import conformance
from vmoperator.cli.crds import crds
from vmoperator.cli.demo import demo
from vmoperator.cli.doctor import doctor
from vmoperator.cli.import_ import import_
from vmoperator.cli.mock import mock
from vmoperator.cli.orphans import orphans
from vmoperator.cli.plan import plan
from vmoperator.cli.run import run
from vmoperator.cli.ssh import ssh
from vmoperator.cli.status import status

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def main() -> None:
    """Manage virtual machines outside the cluster as Kubernetes objects."""


app.command()(plan)
app.command("import")(import_)
app.command()(status)
app.command()(ssh)
app.command()(doctor)
app.command()(orphans)
app.command()(run)
app.command()(crds)
app.command()(mock)
app.command()(conformance)
app.command()(demo)
