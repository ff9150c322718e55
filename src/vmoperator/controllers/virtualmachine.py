"""Reconciles a VirtualMachine: follow the core's steps until it rests, then say how things are."""

import structlog
from pydantic import ValidationError

from vmoperator.api.base import Key
from vmoperator.controllers.attempt import Attempt
from vmoperator.controllers.connections import Connections
from vmoperator.controllers.context import Context
from vmoperator.controllers.owned import OwnedObjects
from vmoperator.controllers.result import Again, Done, Result, Retry
from vmoperator.core import owned
from vmoperator.core.decide import next_step
from vmoperator.core.status import machine_status, with_verdict
from vmoperator.core.steps import Action, Confirm, Release, Rest
from vmoperator.core.verdict import READY, Reason, Verdict
from vmoperator.kube.api import VIRTUAL_MACHINES
from vmoperator.providers.errors import ProviderError

log = structlog.get_logger()

MAX_STEPS = 32
# No watch reports that a stranger's Secret or Service is gone.
CONFLICT_RECHECK = 10.0


class VirtualMachineController:
    def __init__(self, context: Context, connections: Connections) -> None:
        self._context = context
        self._connections = connections

    async def reconcile(self, key: Key) -> Result:
        if (body := self._context.cluster.cache[VIRTUAL_MACHINES].get(key)) is None:
            return Done()
        try:
            attempt = Attempt(self._context, self._connections, body)
        except ValidationError as error:
            await self._context.publish_invalid(VIRTUAL_MACHINES, body, error)
            return Done()

        verdict, result = await self._advance(attempt)
        if verdict is None:
            return result
        return await self._report(attempt, verdict) or result

    async def _advance(self, attempt: Attempt) -> tuple[Verdict | None, Result]:
        taken: list[Action] = []
        try:
            while not isinstance(step := next_step(attempt.vm, attempt.observe()), Rest):
                if len(taken) >= MAX_STEPS or (step in taken and not isinstance(step, Confirm)):
                    raise ProviderError("The provider accepts a request but does not carry it out.")
                log.debug("step", step=type(step).__name__)
                await attempt.perform(step)
                if isinstance(step, Release):
                    return None, Again(0)  # with another providerRef, the object starts afresh
                taken.append(step)
        except ProviderError as error:
            return error.verdict, Retry(error.retry_after)
        return step.verdict, Done() if step.recheck_after is None else Again(step.recheck_after)

    async def _report(self, attempt: Attempt, verdict: Verdict) -> Result | None:
        """Write the owned objects, then the status. Returns a result if the former need another."""
        vm = attempt.vm
        status = machine_status(vm, attempt.observe())
        result: Result | None = None
        if owned.are_due(vm, status, verdict):
            problem = await OwnedObjects(self._context, vm).sync(status)
            status = owned.with_names(vm, status)
            if problem and verdict.reason in READY:
                verdict = problem
                conflict = problem.reason is Reason.NAME_CONFLICT
                result = Again(CONFLICT_RECHECK) if conflict else Retry()
        status = with_verdict(vm, status, verdict, self._context.now())
        await self._context.publish(VIRTUAL_MACHINES, attempt.body, vm.status, status)
        return result
