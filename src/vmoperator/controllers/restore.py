"""Reports on a VirtualMachineRestore. The VirtualMachine's reconcile is what runs it."""

from vmoperator.api.base import Key
from vmoperator.api.machine import Machine
from vmoperator.api.snapshots import RestoreStatus, VirtualMachineRestore, VirtualMachineSnapshot
from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.api.vmspec import config_key
from vmoperator.controllers.connections import Connection
from vmoperator.controllers.context import Context
from vmoperator.controllers.result import Again, Done, Result
from vmoperator.core import restore
from vmoperator.core.observation import Provider
from vmoperator.core.verdict import Reason, judged
from vmoperator.kube.api import RESTORES, SNAPSHOTS, VIRTUAL_MACHINES

_PHASES = {Reason.RESTORING: "Restoring", **restore.FINAL}


async def reconcile(context: Context, key: Key) -> Result:
    found = await context.load(RESTORES, VirtualMachineRestore, key)
    if found is None:
        return Done()
    body, wish = found
    status = wish.status if wish.status.finished else _next_status(context, wish)
    body = await context.publish(RESTORES, body, wish.status, status)
    if not status.finished:
        annotations = restore.uid_annotation(wish)
    elif status.ready and not restore.outcome(wish):
        annotations = restore.outcome_annotation(wish, status.ready.reason)
    else:
        return Done()
    if annotations:
        await context.cluster.patch(RESTORES, body, {"metadata": {"annotations": annotations}})
    left = (restore.created(wish) + restore.FAILS_AFTER - context.now()).total_seconds()
    return Again(left) if left > 0 and not status.finished else Done()


def _next_status(context: Context, wish: VirtualMachineRestore) -> RestoreStatus:
    key = wish.key
    snapshot_key = Key(key.namespace, wish.spec.snapshot_ref)
    vm = machine = None
    if snapshot := context.peek(SNAPSHOTS, VirtualMachineSnapshot, snapshot_key):
        vm_key = Key(key.namespace, snapshot.spec.virtual_machine_ref)
        vm = context.peek(VIRTUAL_MACHINES, VirtualMachine, vm_key)
        machine = _machine(context, snapshot)
    verdict = restore.verdict(wish, snapshot, vm, machine, context.now())
    status = wish.status.model_copy(update={"phase": _PHASES.get(verdict.reason, "Pending")})
    return judged(status, verdict, wish, context.now())


def _machine(context: Context, snapshot: VirtualMachineSnapshot) -> Machine | None:
    if (intent := snapshot.status.intent) is None or intent.machine is None:
        return None
    connection = context.connections.get(
        config_key(snapshot.key.namespace, intent.provider_kind, intent.provider_ref)
    )
    if not isinstance(connection, Connection) or not isinstance(connection.provider, Provider):
        return None
    same_site = connection.provider.site == intent.site
    return connection.gateway.inventory.last_seen(intent.machine) if same_site else None
