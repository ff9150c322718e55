"""Removes what a check made, however the check ended."""

import asyncio
from contextlib import suppress

from vmoperator.conformance.outcomes import Leaked
from vmoperator.conformance.trial import Trial
from vmoperator.driver import CredentialsRejected, ProviderError, Rejected, Retag


async def clean_up(trial: Trial, earlier: str) -> None:
    """Outlasts one cancellation of the task, and gives up at the second.

    Raises Leaked, with the `earlier` failure in front, if anything may be left.
    """
    task, cancelled = asyncio.current_task(), None
    assert task is not None
    removing = asyncio.create_task(_remove_all(trial))
    while not removing.done() and task.cancelling() < 2:
        try:
            await asyncio.wait([removing])
        except asyncio.CancelledError as error:
            cancelled = error
    removing.cancel()
    await asyncio.wait([removing])
    if left := trial.ledger.left():
        raise Leaked(
            f"{earlier}cleaning up failed: {', '.join(left)} may still be there; delete the"
            f" machines whose tags mention {trial.cluster}"
        )
    if cancelled:
        raise cancelled


async def _remove_all(trial: Trial) -> None:
    """Try every way to each machine, as any of them may be what is broken."""
    ledger = trial.ledger
    if not ledger.tokens:
        return
    if ledger.doubts:
        await asyncio.sleep(trial.info.request_timeout)
    await trial.outwait_window()
    with suppress(Exception):
        for machine in await trial.driver.listing(trial.ours):
            ledger.saw(machine)
    for token in ledger.tokens:
        with suppress(Exception):
            await _cancel(trial, token)
    await asyncio.gather(*(_delete(trial, m) for m in ledger.machines), return_exceptions=True)


async def _cancel(trial: Trial, token: str) -> None:
    """Insists only where no id is known to delete by."""
    ledger = trial.ledger
    async for _ in trial.patience("cancel does not end"):
        try:
            if left := await trial.driver.cancel(token, trial.ours):
                ledger.saw(left)
            else:
                ledger.doubts.discard(token)
        except Rejected:
            return
        except ProviderError:
            pass
        if token not in ledger.doubts:
            return


async def _delete(trial: Trial, machine_id: str) -> None:
    async for _ in trial.patience("delete does not end"):
        with suppress(ProviderError):
            try:
                await trial.driver.delete(machine_id)
            except CredentialsRejected:
                # One check takes the stamp off, and a cloud's policy may allow only stamped ones.
                await trial.driver.update(machine_id, Retag(trial.ours))
            if await trial.driver.get(machine_id) is None:
                trial.ledger.machines.discard(machine_id)
                return
