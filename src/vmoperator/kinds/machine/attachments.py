"""A machine's volumes: where a new machine must be to get them, and what to attach and detach."""

from collections.abc import Iterator
from dataclasses import replace

from vmoperator.api.changes import Attach, Detach
from vmoperator.api.machine import Capability, Machine
from vmoperator.api.reasons import Reason
from vmoperator.api.storage import Volume
from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.api.virtualmachinevolume import VirtualMachineVolume
from vmoperator.api.vmspec import AttachedVolume
from vmoperator.external.messages import unsupported
from vmoperator.external.observation import Provider
from vmoperator.framework.conditions import Condition
from vmoperator.kinds.machine import messages
from vmoperator.kinds.machine.differences import Difference, Row
from vmoperator.kinds.machine.observation import MachineObservation


def zone_for_create(vm: VirtualMachine, seen: MachineObservation) -> str | Condition | None:
    """The spec's zone or else that of its volumes, or why the machine cannot have one of them."""
    zone = vm.spec.zone
    for each in vm.spec.volumes:
        obj = seen.volumes[each.volume_ref].obj
        found = _attachable(seen, each, None, zone)
        if isinstance(found, Volume):
            zone = zone or found.zone
        elif not (found.reason is Reason.WAITING_FOR_VOLUME and _waits_for_a_zone(obj)):
            return found
        elif rival := seen.rivals.get(each.volume_ref):
            return messages.volume_promised(volume=each.volume_ref, vm=rival)
    return zone


def _waits_for_a_zone(volume: VirtualMachineVolume) -> bool:
    ready = volume.status.ready
    return ready is not None and ready.reason == Reason.WAITING_FOR_FIRST_CONSUMER


def differences(
    vm: VirtualMachine, seen: MachineObservation, provider: Provider, machine: Machine
) -> Iterator[Difference]:
    """Detaches come first. A volume makes way for another only once that can be attached."""
    needs_stop = Capability.LIVE_ATTACH not in provider.capabilities
    attached = {each.name: each.volume_id for each in machine.volumes}
    leaving, later = dict(attached), []
    for each in vm.spec.volumes:
        has, named = attached.get(each.name), seen.volumes[each.volume_ref].resource
        if named and named.id == has:
            del leaving[each.name]
            continue
        found = _attachable(seen, each, machine.id, machine.zone)
        if Capability.VOLUMES not in provider.capabilities:
            found = unsupported(Capability.VOLUMES)
        change: Attach | Condition
        ahead: set[str] = set()
        if isinstance(found, Condition):
            leaving.pop(each.name, None)
            change = found
        elif has or found.id in attached.values():
            change = messages.detaching_first(volume=each.volume_ref)
            ahead = {name for name, its in attached.items() if name == each.name or its == found.id}
        else:
            change = Attach(each.name, found.id)
        # With no volume to compare, the one that it has may well be the right one.
        rows = (Row(f"volumes.{each.name}", "", each.volume_ref),) if named or not has else ()
        lacks = has is None or each.name in leaving
        later.append((Difference(change, rows, needs_stop, holds_start=lacks), ahead))
    in_the_way = {name for _, ahead in later for name in ahead}
    for name, volume_id in leaving.items():
        row = Row(f"volumes.{name}", volume_id, "")
        # The detach could overtake the request for a copy, which would then lack the volume.
        backup = seen.requested_backup
        detach = messages.waiting_for_backup(image=backup) if backup else Detach(volume_id)
        yield Difference(detach, (row,), needs_stop, holds_start=name in in_the_way)
    for difference, ahead in later:
        # Those detaches hold the start in its place, or the machine would not be stopped for them.
        follows = ahead and ahead <= leaving.keys()
        yield replace(difference, holds_start=False) if follows else difference


def _attachable(
    seen: MachineObservation, wanted: AttachedVolume, machine_id: str | None, zone: str | None
) -> Volume | Condition:
    name, named = wanted.volume_ref, seen.volumes[wanted.volume_ref]
    if isinstance(volume := named.usable, Condition):
        return volume
    if named.obj.deleting:
        return messages.volume_deleting(volume=name)
    if volume.attached_to not in (None, machine_id):
        return messages.volume_attached(volume=name, machine=volume.attached_to)
    if volume.attached_to is None and name in seen.rivals:
        return messages.volume_promised(volume=name, vm=seen.rivals[name])
    if zone and volume.zone not in (None, zone):
        return messages.volume_elsewhere(volume=name, its=volume.zone, needed=zone)
    return volume
