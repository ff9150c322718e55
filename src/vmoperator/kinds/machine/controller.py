"""What wakes a VirtualMachine, and what else follows its changes."""

from collections.abc import Iterable
from datetime import datetime

from prometheus_client import Histogram

from vmoperator.api.base import ENDPOINT_SLICES, SECRETS, SERVICES
from vmoperator.api.snapshots import RESTORES, SNAPSHOTS, machine_of
from vmoperator.api.virtualmachine import VIRTUAL_MACHINES
from vmoperator.api.virtualmachineimage import IMAGES
from vmoperator.api.virtualmachinevolume import VOLUMES
from vmoperator.external.context import Context
from vmoperator.framework.addresses import AddressesChanged
from vmoperator.framework.cache import Changed
from vmoperator.framework.conditions import condition_of
from vmoperator.framework.controller import Reference, Watch
from vmoperator.framework.metrics import declare
from vmoperator.framework.objects import Json, Key
from vmoperator.kinds.machine import endpointslices
from vmoperator.kinds.machine.boots import boots
from vmoperator.kinds.machine.endpointslices import machines_by_address
from vmoperator.kinds.machine.prober import Prober
from vmoperator.kinds.machine.reconciler import MachineReconciler, backoffs
from vmoperator.kinds.machine.sites import Sites

TIME_TO_READY = declare(
    Histogram,
    "vmoperator_time_to_ready_seconds",
    "From the creation of a VirtualMachine until it is first Ready.",
    buckets=(1, 2, 5, 10, 20, 30, 45, 60, 90, 120, 180, 300, 600, 1800, 3600),
)


class ReadyTimer:
    """Times the objects that it met before any operator had.

    Status does not say whether an object has been Ready before, so one that is on its way when the
    leader changes goes uncounted.
    """

    def __init__(self, context: Context) -> None:
        self._now = context.now
        self._created: dict[Key, str] = {}

    def note(self, change: Changed) -> None:
        key, vm = change.key, change.new
        if vm is None:
            self._created.pop(key, None)
        elif "conditions" not in vm.get("status", {}):
            if created := vm["metadata"].get("creationTimestamp"):
                self._created[key] = created
        elif key in self._created and condition_of(vm, "Ready").get("status") == "True":
            took = self._now() - datetime.fromisoformat(self._created.pop(key))
            TIME_TO_READY.observe(max(0, took.total_seconds()))  # the clocks may differ


def _on_machine(context: Context, change: Changed) -> None:
    context.shared(ReadyTimer).note(change)
    addresses = (change.new or {}).get("status", {}).get("addresses", ())
    context.shared(machines_by_address).set(change.key, (a["address"] for a in addresses))
    if change.new is None:
        context.shared(backoffs).pop(change.key, None)
        context.shared(Prober).forget(change.key)
        context.shared(boots).pop(change.key, None)


def _related(context: Context, change: Changed) -> Iterable[Key]:
    """The object that it is renamed from, and those that name one of the same volumes."""
    yield from change.named("renamedFrom")
    named = context.manager.index(VIRTUAL_MACHINES, VOLUMES)
    for ref in dict.fromkeys(ref for body in change.bodies for ref in volumes_named(body)):
        yield from (k for k in named.sources(change.key._replace(name=ref)) if k != change.key)


def volumes_named(vm: Json) -> list[str]:
    return [each["volumeRef"] for each in vm["spec"].get("volumes", ())]


def _on_snapshot(context: Context, change: Changed) -> list[Key]:
    """A restore that waits for this snapshot may now run."""
    waited_for = context.manager.index(RESTORES, SNAPSHOTS).is_named(change.key)
    return [change.key._replace(name=machine_of(b)) for b in change.bodies] if waited_for else []


def _on_image(context: Context, change: Changed) -> Iterable[Key]:
    """The object that it is a backup of, and those that are renamed from that."""
    for key in change.named("virtualMachineRef"):
        yield key
        yield from context.manager.index(VIRTUAL_MACHINES, VIRTUAL_MACHINES).sources(key)


def _on_restore(context: Context, change: Changed) -> Iterable[Key | None]:
    machines = context.manager.index(SNAPSHOTS, VIRTUAL_MACHINES)
    return map(machines.target, change.named("snapshotRef"))


CONTROLLERS = [
    MachineReconciler.controller(
        name="virtualmachine",
        owns=[SECRETS, SERVICES, ENDPOINT_SLICES],
        refers_to=[
            Reference((SECRETS,), lambda vm: [vm["spec"].get("userDataSecretRef", {}).get("name")]),
            Reference((VOLUMES,), volumes_named),
            Reference((IMAGES,), lambda vm: [vm["spec"].get("imageRef")]),
            Reference((VIRTUAL_MACHINES,), lambda vm: [vm["spec"].get("renamedFrom")]),
        ],
        watches=[
            Watch(VIRTUAL_MACHINES, _on_machine),
            Watch(VIRTUAL_MACHINES, _related),
            Watch(VIRTUAL_MACHINES, lambda context, c: context.shared(Sites).note_object(c)),
            Watch(SNAPSHOTS, _on_snapshot),
            Watch(IMAGES, _on_image),
            Watch(RESTORES, _on_restore),
            Watch(
                AddressesChanged,
                lambda context, e: context.shared(machines_by_address).within(e.network),
            ),
        ],
    ),
    endpointslices.CONTROLLER,
]
