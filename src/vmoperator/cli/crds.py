"""`vmoperator crds`."""

import typer


def crds() -> None:
    """Print the CustomResourceDefinitions, for `kubectl apply -f -`."""
    from vmoperator.api import crds

    typer.echo(crds.to_yaml(*crds.crds()), nl=False)
