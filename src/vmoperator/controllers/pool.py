"""Reconciles a VirtualMachinePool. It writes objects only, and calls no provider."""

from collections.abc import Mapping
from typing import assert_never

from vmoperator.api.base import Json, Key
from vmoperator.api.pool import VirtualMachinePool
from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.controllers.context import Context
from vmoperator.controllers.owned import OwnedObjects
from vmoperator.controllers.result import Again, Done, Result, Retry
from vmoperator.controllers.virtualmachine import CONFLICT_RECHECK
from vmoperator.core import messages, owned, pool_service
from vmoperator.core.member import name_of
from vmoperator.core.pool import Add, Edit, Plan, Remove, Write, plan, with_verdict
from vmoperator.core.verdict import READY, Reason, Verdict
from vmoperator.kube.api import POOLS, VIRTUAL_MACHINES, ApiError

Found = Mapping[str, Json]


async def reconcile(context: Context, key: Key) -> Result:
    if (loaded := await context.load(POOLS, VirtualMachinePool, key)) is None:
        return Done()
    body, pool = loaded
    found = _look(context, pool)
    decided = plan(pool, found, context.now())
    if pool.deleting:  # the garbage collector deletes the members, or releases them
        await _publish(context, body, pool, decided, decided.verdict)
        return Done()
    await _confirm_former_claims(context, pool, decided, found)
    if set(decided.status.updating) - set(pool.status.updating):
        body = await _publish(context, body, pool, decided, decided.verdict)
        pool = VirtualMachinePool.model_validate(body)

    # The Service first, so that a member leaves it before it goes down.
    unserved = await _serve(context, pool, decided)
    refused = await _write_members(context, pool, decided, found)
    verdict = unserved if unserved and decided.verdict.reason in READY else decided.verdict
    await _publish(context, body, pool, decided, refused or verdict)
    problem = refused or unserved
    if wait := decided.recheck_after:
        # minReadySeconds may be an hour, and no watch reports the end of a problem.
        return Again(min(wait, CONFLICT_RECHECK) if problem else wait)
    if problem:
        return Again(CONFLICT_RECHECK) if problem.reason is Reason.NAME_CONFLICT else Retry()
    return Done()


def _look(context: Context, pool: VirtualMachinePool) -> Found:
    names = [name_of(pool, index) for index in range(pool.spec.replicas)]
    names += [key.name for key in context.references.vm_pool.sources(pool.key)]
    names += [claim.name for claim in pool.status.updating]
    cache, namespace = context.cluster.cache[VIRTUAL_MACHINES], pool.metadata.namespace
    return {n: body for n in dict.fromkeys(names) if (body := cache.get(Key(namespace, n)))}


async def _confirm_former_claims(
    context: Context, pool: VirtualMachinePool, decided: Plan, found: Found
) -> None:
    """A cache that is older than a claim shows a member that is Ready, and of another version."""
    for claim in pool.status.updating:
        if claim not in decided.status.updating:
            key = Key(pool.metadata.namespace, claim.name)
            live = await context.cluster.read_live(VIRTUAL_MACHINES, key)
            if _version(live) != _version(found.get(claim.name)):
                raise ApiError(409, "The member has changed since it was cached.")


def _version(body: Json | None) -> str | None:
    return body["metadata"]["resourceVersion"] if body else None


async def _publish(
    context: Context, body: Json, pool: VirtualMachinePool, decided: Plan, verdict: Verdict
) -> Json:
    status = with_verdict(pool, decided.status, verdict, context.now())
    return await context.publish(POOLS, body, pool.status, status)


async def _serve(context: Context, pool: VirtualMachinePool, decided: Plan) -> Verdict | None:
    denied = context.policy.denied_addresses
    slices = {
        family: pool_service.endpoint_slice(pool, decided.serving, family, denied)
        for family in owned.FAMILIES
    }
    return await OwnedObjects(context, pool).serve(pool_service.service(pool), slices)


async def _write_members(
    context: Context, pool: VirtualMachinePool, decided: Plan, found: Found
) -> Verdict | None:
    """A refusal ends the writes of its sort, which keeps their order, and lets the others go on."""
    refusals: dict[type[Write], Verdict] = {}
    for write in decided.writes:
        if type(write) in refusals:
            continue
        # The cache may show a pool that has since been scaled, taken back or deleted.
        await context.cluster.confirm(POOLS, pool)
        try:
            await _send(context, write, found)
        except ApiError as error:
            if not error.refused:
                raise
            why = str(error)
            refusals[type(write)] = messages.write_refused(VIRTUAL_MACHINES.kind, write.name, why)
    return next(iter(refusals.values()), None)


async def _send(context: Context, write: Write, found: Found) -> None:
    cluster = context.cluster
    match write:
        case Add(_, body):
            await cluster.create(VIRTUAL_MACHINES, body)
        case Edit(name, patch):
            await cluster.patch(VIRTUAL_MACHINES, found[name], patch)
        case Remove(name):
            member = VirtualMachine.model_validate(found[name])
            await cluster.request_deletion(VIRTUAL_MACHINES, member)
        case _:
            assert_never(write)
