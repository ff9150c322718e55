"""`vmoperator conformance`."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer


def _seconds(value: float) -> float:
    if not 0 < value < math.inf:
        raise typer.BadParameter("give a number of seconds above 0, such as 120")
    return value


def _settings(text: str | None) -> dict[str, Any] | None:
    try:
        settings = None if text is None else json.loads(text)
    except ValueError:
        settings = text
    if not isinstance(settings, dict | None):
        raise typer.BadParameter(
            """give a JSON object, such as '{"spot": true}'""", param_hint="--profile"
        )
    return settings


def conformance(
    endpoint: Annotated[str, typer.Argument(metavar="ENDPOINT", help="The provider's base URL.")],
    image: Annotated[str, typer.Option(help="An image that the provider can boot.")],
    token: Annotated[
        str | None, typer.Option(envvar="VMOPERATOR_CONFORMANCE_TOKEN", help="The bearer token.")
    ] = None,
    ca_file: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="The certificate authorities to trust."),
    ] = None,
    cpu: Annotated[int, typer.Option(min=1, help="Of each machine. A resize doubles it.")] = 1,
    memory_mib: Annotated[int, typer.Option(min=1, help="Likewise.")] = 512,
    disk_mib: Annotated[int, typer.Option(min=1, help="A root disk that fits the image.")] = 10240,
    network: Annotated[str | None, typer.Option(help="A network for the machines.")] = None,
    second_network: Annotated[str | None, typer.Option(help="For a second interface.")] = None,
    static_address: Annotated[
        str | None, typer.Option(help="A free address of --network, such as 192.0.2.10/24.")
    ] = None,
    gateway: Annotated[str | None, typer.Option(help="For --static-address.")] = None,
    zone: Annotated[str | None, typer.Option(help="A zone of the provider.")] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="JSON", help="The settings of a profile.")
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(metavar="SECONDS", callback=_seconds, help="How long an operation may take."),
    ] = 120,
    only: Annotated[
        str, typer.Option(metavar="TEXT", help="Run the checks whose names contain this.")
    ] = "",
) -> None:
    """Check that a service speaks the HTTP provider protocol. This creates machines there.

    Exits 0 if no check fails, 1 if one does, and 2 if the checks cannot begin.
    """
    import asyncio
    from collections import Counter

    from vmoperator.conformance import CHECKS, Failed, Skipped, Subject
    from vmoperator.driver import ProviderError
    from vmoperator.providers.allowlist import AllowList
    from vmoperator.providers.http.driver import HttpDriver

    checks = [check for check in CHECKS if only in check.name]
    if not checks:
        raise typer.BadParameter("no check's name contains it; try snapshot", param_hint="--only")
    secret = {"token": token, "ca.crt": ca_file and ca_file.read_text(errors="replace")}
    credentials = {key: value for key, value in secret.items() if value} or None
    subject = Subject(
        # Short pages, so that three machines are enough to try the provider's cursors.
        open=lambda: HttpDriver(
            endpoint, credentials, AllowList(), stop_timeout=timeout / 2, page_size=2
        ),
        image=image,
        cpu=cpu,
        memory_mib=memory_mib,
        disk_mib=disk_mib,
        network=network,
        second_network=second_network,
        static_address=static_address,
        gateway=gateway,
        zone=zone,
        profile=_settings(profile),
        timeout=timeout,
    )

    async def run() -> int:
        driver = subject.open()
        try:
            site = (await driver.info()).site
        finally:
            await driver.close()
        typer.echo(
            f'Warning: this creates and deletes machines at site "{site}", up to three at a time.',
            err=True,
        )
        counts: Counter[str] = Counter()
        for check in checks:
            try:
                await check.run(subject)
                outcome, why = "passed", ""
            except Skipped as skip:
                outcome, why = "skipped", f": {skip}"
            except Failed as failure:
                outcome, why = "FAILED", f": {failure}"
            counts[outcome.lower()] += 1
            typer.echo(f"{outcome:8}{check}{' '.join(why.split())}")
        typer.echo(", ".join(f"{counts[word]} {word}" for word in ("passed", "failed", "skipped")))
        return 1 if counts["failed"] else 0

    try:
        raise typer.Exit(asyncio.run(run()))
    except ProviderError as error:
        hint = "Here ENDPOINT is spec.endpoint, and --token and --ca-file are the Secret."
        typer.echo(f"{error} ({hint})", err=True)
        raise typer.Exit(2) from None
