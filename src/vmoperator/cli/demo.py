"""`vmoperator demo`."""

from importlib.util import find_spec
from typing import Annotated, Literal

import typer

_EXTRA = ("cryptography", "filelock", "platformdirs", "rattler")


def demo(
    provider: Annotated[
        Literal["mock", "libvirt", "ec2", "proxmox"],
        typer.Option(
            help="With libvirt, a real guest boots on a private libvirtd. ec2 and proxmox run on"
            " emulators, and need no account."
        ),
    ] = "mock",
    once: Annotated[
        bool, typer.Option("--once", help="Create a machine, delete it, check, and exit.")
    ] = False,
) -> None:
    """Run a control plane, a provider and the operator, and make a machine."""
    if not all(map(find_spec, _EXTRA)):
        typer.echo("The demo needs its extra: pip install 'vmoperator[demo]'", err=True)
        raise typer.Exit(1)

    from vmoperator.sandbox import demo_providers
    from vmoperator.sandbox.demo import run
    from vmoperator.sandbox.errors import SandboxError
    from vmoperator.sandbox.process import interrupt_on_termination

    interrupt_on_termination()
    try:
        run(demo_providers.find(provider), once)
    except KeyboardInterrupt:
        # Ctrl-C is the way to end the demo, but with --once it cuts the check short.
        raise typer.Exit(130 if once else 0) from None
    except SandboxError as error:
        typer.echo(error, err=True)
        raise typer.Exit(1) from None
