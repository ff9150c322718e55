"""Reconciles a VirtualMachineImage."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

from vmoperator.api import names, units
from vmoperator.api.clusterproviderconfig import config_kind
from vmoperator.api.external import config_key
from vmoperator.api.machine import Machine
from vmoperator.api.pool import POOLS, VirtualMachinePool
from vmoperator.api.resources import Owner
from vmoperator.api.storage import Image
from vmoperator.api.virtualmachine import VIRTUAL_MACHINES, ActualDisk, VirtualMachine
from vmoperator.api.virtualmachineimage import IMAGES, VirtualMachineImage
from vmoperator.api.virtualmachinevolume import VOLUMES, VirtualMachineVolume
from vmoperator.external import delete, identity, storage
from vmoperator.external.context import Context
from vmoperator.external.counted import CountedReconciler
from vmoperator.external.observation import Observation, Provider
from vmoperator.external.references import configs_named
from vmoperator.external.steps import Create, Step, Update
from vmoperator.framework.cache import Changed
from vmoperator.framework.conditions import Condition
from vmoperator.framework.controller import Reference, Watch
from vmoperator.framework.objects import Json, Key, is_deleting, timestamp
from vmoperator.kinds.image import messages
from vmoperator.kinds.image.decide import IMAGE, Dependent, ImageActuator, is_incomplete
from vmoperator.kinds.machine.observation import MACHINE
from vmoperator.kinds.volume.decide import VOLUME
from vmoperator.tenancy.quota import Share

_DEPENDENTS: tuple[type[Dependent], ...] = (
    VirtualMachine,
    VirtualMachineVolume,
    VirtualMachinePool,
)


class ImageReconciler(CountedReconciler[VirtualMachineImage]):
    model = VirtualMachineImage
    resource = IMAGE

    @staticmethod
    def configs(body: Json) -> Iterable[Key]:
        default = config_key(body["metadata"]["namespace"], body["spec"]["providerKind"], "default")
        return [*configs_named(body)] or [default]

    def next_step(self) -> Step:
        return self._actuator().next_step()

    def leaves_its_resource(self) -> bool:
        return delete.leaves_its_resource(self._actuator())

    async def report(self, condition: Condition) -> None:
        obj, seen = self.obj, self.observe()
        facts = _facts(seen.bound) if seen.bound else {}
        if seen.bound and is_incomplete(seen.bound) and not obj.deleting:
            facts["phase"] = "Incomplete"
        if seen.refusals and not obj.deleting:
            facts["phase"] = "Failed"
        status = storage.next_status(obj, obj.status, seen, condition, self._context.now(), facts)
        await self._context.publish(IMAGES, self.body, obj.status, status)

    def _locate(self, obj: VirtualMachineImage, owner: Owner) -> tuple[Owner, Key | Condition]:
        name, self._began = obj.spec.virtual_machine_ref, timestamp(self._context.now())
        self._vm = self._context.peek(VirtualMachine, obj.key._replace(name=name)) if name else None
        self._at = identity.provider_in_use(obj, owner, self._dropped)
        placed = obj.spec.provider_ref or identity.own_intent(obj, owner, self._dropped)
        cache = self._context.cluster.cache
        if self._vm and not placed:
            self._at = identity.provider_in_use(self._vm, owner._replace(name=self._vm.key.name))
        elif name and not placed and self._at not in cache[config_kind(self._at)]:
            return owner, messages.vm_not_found(vm=name)  # Nobody has named that config.
        return owner, self._at

    def _actuator(self) -> ImageActuator:
        machine, volumes_mib = self._machine(), 0
        if machine and (volumes := self._connection.gateway.collections.get(VOLUME.noun)):
            found = (volumes.inventory.last_seen(each.volume_id) for each in machine.volumes)
            volumes_mib = sum(volume.size_mib for volume in found if volume)
        seen, dependents = self.observe(), self._dependents() if self.obj.deleting else []
        return ImageActuator(
            self.obj,
            seen,
            self._at,
            self._began,
            self._vm,
            machine,
            volumes_mib,
            dependents,
            self._named_volumes(),
        )

    def _named_volumes(self) -> dict[str, VirtualMachineVolume | None]:
        peek, named = self._context.peek, self._vm.spec.volumes if self._vm else ()
        return {
            each.name: peek(VirtualMachineVolume, self._key._replace(name=each.volume_ref))
            for each in named
        }

    def _machine(self) -> Machine | None:
        vm = self._vm
        if not (vm and vm.status.id and isinstance(self.provider, Provider)):
            return None
        found = self._connection.gateway.collections[MACHINE.noun].inventory.listed(vm.status.id)
        return found if found and found.owner == self._owner._replace(name=vm.key.name) else None

    def _dependents(self) -> list[Dependent]:
        index, peek = self._context.manager.index, self._context.peek
        found = (
            peek(m, key) for m in _DEPENDENTS for key in index(m.kind(), IMAGES).sources(self._key)
        )
        return [each for each in found if each]

    def _depends_on_others(self) -> bool:
        return True

    async def _confirm(self) -> None:
        await super()._confirm()
        if self._vm and not self.obj.deleting:  # it may have just been paused
            await self._context.cluster.confirm(VIRTUAL_MACHINES, self._vm)
        for model in _DEPENDENTS if self.obj.deleting and self.observe().alive else ():
            await self._context.cluster.catch_up(model.kind(), self.body)

    def _of_object(self) -> dict[str, Any]:
        """No edit lifts a refusal, since the moment to copy has passed."""
        return super()._of_object() | {"refusals": (*self.obj.status.refusals, *self._refusals)}

    def _size_after(self, seen: Observation[Any], step: Create | Update) -> Share:
        return self._actuator().size


def _facts(image: Image) -> dict[str, Any]:
    created = None
    with suppress(ValueError):  # Anyone at the provider can write a tag.
        created = timestamp(datetime.fromisoformat(image.tags.get(names.CREATED_TAG, "")))
    disks = (disk for disk in image.disks[:64] if disk.size_mib)
    return {
        "creation_time": created,
        "consistency": image.consistency if image.phase == "Ready" else None,
        "size": units.size(image.size_mib) if image.size_mib else None,
        "disk": units.size(image.disk_mib) if image.disk_mib else None,
        "disks": tuple(ActualDisk(name=d.name, size=units.size(d.size_mib)) for d in disks),
    }


def _on_dependent(context: Context, change: Changed) -> list[Key]:
    """An image that is being deleted may have waited for this object."""
    specs = (body["spec"].get("template", body)["spec"] for body in change.bodies)
    named = filter(None, (spec.get("source", spec).get("imageRef") for spec in specs))
    keys = (change.key._replace(name=name) for name in named)
    return [
        key
        for key in keys
        if (image := context.cluster.cache[IMAGES].get(key)) and is_deleting(image)
    ]


CONTROLLERS = [
    ImageReconciler.controller(
        name="image",
        refers_to=[Reference((VIRTUAL_MACHINES,), lambda i: [i["spec"].get("virtualMachineRef")])],
        watches=[Watch(kind, _on_dependent) for kind in (VIRTUAL_MACHINES, VOLUMES, POOLS)],
    )
]
