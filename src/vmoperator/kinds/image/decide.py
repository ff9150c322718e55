"""The decision for a VirtualMachineImage. It is a moment in time, and so is never made again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from vmoperator.api import names
from vmoperator.api.external import Intent
from vmoperator.api.machine import Capability, Machine
from vmoperator.api.pool import VirtualMachinePool
from vmoperator.api.reasons import Reason
from vmoperator.api.storage import Image, ImageRequest
from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.api.virtualmachineimage import VirtualMachineImage
from vmoperator.api.virtualmachinevolume import VirtualMachineVolume
from vmoperator.external import claims, guards, identity
from vmoperator.external.messages import gone
from vmoperator.external.observation import Provider, ResourceType
from vmoperator.external.steps import Done, SaveIntent, Step
from vmoperator.external.storage import StorageActuator
from vmoperator.framework.conditions import Condition
from vmoperator.framework.objects import Key, digest
from vmoperator.kinds.image import messages
from vmoperator.kinds.snapshot.messages import no_machine, refused, vm_not_managed
from vmoperator.tenancy.quota import Share

IMAGE = ResourceType(
    "image",
    not_visible=Reason.IMAGE_MISSING,
    missing=Reason.IMAGE_MISSING,
    many_missing=Reason.MANY_IMAGES_MISSING,
    gone=Reason.IMAGE_LOST,
    capability=Capability.IMAGES,
    retained=True,
    contents="the image, unless spec.deletionPolicy is Retain",
    to_forget="delete this object with spec.deletionPolicy Retain",
    to_give_up="delete this object with spec.deletionPolicy Retain",
)
Dependent = VirtualMachine | VirtualMachineVolume | VirtualMachinePool


def still_needs(obj: Dependent) -> bool:
    """For an object that names an image. Its disks are copies, which do without it once filled."""
    if obj.deleting or isinstance(obj, VirtualMachinePool):
        return not obj.deleting
    status = obj.status
    if status.id is None or status.phase in ("Provisioning", "Creating", "Updating"):
        return True
    if not isinstance(obj, VirtualMachine):
        return False
    unseen = obj.status.observed_generation != obj.metadata.generation
    rebuilds = any(change.restart for change in obj.status.pending_changes) or unseen
    recreates = obj.spec.missing_policy == "Recreate"
    return recreates or (rebuilds and obj.spec.rebuild_policy == "OnChange")


def is_incomplete(image: Image) -> bool:
    """The operator's own detaches wait for a copy, but one at the provider's console does not."""
    expected = set(image.tags.get(names.EXPECTED_VOLUMES_TAG, "").split())
    return image.phase == "Ready" and bool(expected - {_hashed(d.name) for d in image.disks})


def _hashed(name: str) -> str:
    """The names of all volumes may not fit in a tag."""
    return digest(name, length=6)


@dataclass
class ImageActuator(StorageActuator[VirtualMachineImage, Image]):
    at: Key
    """The ProviderConfig that is asked."""
    now: str
    vm: VirtualMachine | None = None
    machine: Machine | None = None
    """That of `vm`, if it is listed there with its ownership tags."""
    volumes_mib: int = 0
    """The size of the volumes that it has."""
    dependents: Sequence[Dependent] = ()
    named_volumes: Mapping[str, VirtualMachineVolume | None] = field(default_factory=dict)
    """Those in the spec of `vm`, by their disks' names."""

    @property
    def config(self) -> Key:
        return self.obj.config if self.obj.spec.provider_ref else self.at

    @property
    def size(self) -> Share:
        """What a copy of the machine is going to count."""
        machine = self.machine
        own = (
            (machine.disk_mib or 0) + sum(d.size_mib for d in machine.data_disks) if machine else 0
        )
        return Share(storage_mib=max(1, own + self.volumes_mib))

    def instead_of_create(self, provider: Provider) -> Step | None:
        if (intent := self.seen.intent) and self.has_had_one(intent):
            return None
        if refusal := self.seen.refusal("Create"):
            return Done(refused("image", refusal.message))
        obstacle = self._obstacle()
        return Done(obstacle) if obstacle else super().instead_of_create(provider)

    def _obstacle(self) -> Condition | None:
        name, vm, machine = self.obj.spec.virtual_machine_ref, self.vm, self.machine
        if vm is None:
            return messages.vm_not_found(vm=name) if name else messages.nothing_kept()
        if identity.provider_in_use(vm, self.seen.owner._replace(name=vm.key.name)) != self.at:
            return messages.vm_elsewhere(vm=name)
        if vm.spec.management != "Full":
            return vm_not_managed(vm=vm)
        if machine is None or machine.phase not in ("Running", "Stopped"):
            return no_machine(vm=name)
        # A backup without the data would push a good one out.
        named, has = ({each.name for each in of.volumes} for of in (vm.spec, machine))
        swaps = self._swaps(vm, machine)
        # It had them all when this copy was admitted, and since then each detach waits for it.
        goes_first = self.seen.intent and self.seen.intent.is_admitted and (swaps or has - named)
        whole = named <= has and not swaps
        return None if whole or goes_first else messages.lacks_volumes(vm=name)

    def _swaps(self, vm: VirtualMachine, machine: Machine) -> bool:
        """A volume that is about to make way for another may be detached by the time of the copy.

        A swap that must wait stops no backup. One that is due waits for a copy that is admitted.
        """
        live = Capability.LIVE_ATTACH in getattr(self.seen.provider, "capabilities", ())
        pairs = ((each, self.named_volumes.get(each.name)) for each in machine.volumes)
        return (live or machine.phase == "Stopped") and any(
            new.status.id != old.volume_id
            and new.status.phase in ("Creating", "Ready")
            and new.status.attached_to in (None, vm.key.name)
            and new.status.zone in (None, machine.zone)
            for old, new in pairs
            if new and not new.deleting
        )

    def request(self, provider: Provider, intent: Intent) -> ImageRequest:
        assert self.vm, "there is no obstacle"
        assert self.machine, "there is no obstacle"
        tags = intent.owner.ownership_tags(intent.token) | claims.usage_tag(self.seen)
        tags |= {names.MADE_FROM_TAG: self.vm.key.name, names.CREATED_TAG: self.now}
        tags |= {names.EXPECTED_VOLUMES_TAG: intent.made_from} if intent.made_from else {}
        return ImageRequest(intent.token, self.obj.key.name, self.machine.id, tags)

    def save_first_intent(self, provider: Provider, intent: Intent) -> Step:
        return SaveIntent(intent if self.seen.alive else self._with_volumes(intent))

    def before_create(self, provider: Provider, intent: Intent, request: object) -> Step | None:
        if (current := self._with_volumes(intent)) != intent:
            return SaveIntent(current)
        return claims.as_step(claims.admit(self.seen, intent, self.size))

    def _with_volumes(self, intent: Intent) -> Intent:
        """A copy must have the volumes of the last spec that the machine was seen to match."""
        assert self.vm, "there is no obstacle"
        assert self.machine, "there is no obstacle"
        named, has = ({each.name for each in of.volumes} for of in (self.vm.spec, self.machine))
        record = " ".join(sorted(map(_hashed, named))) or None
        return intent.model_copy(update={"made_from": record}) if named <= has else intent

    def instead_of_recreate(self, provider: Provider, intent: Intent) -> Step:
        way_out = "If it comes back, it is used again. For a new copy, create this object anew."
        return Done(gone(IMAGE, self.seen.recorded, way_out), guards.RENEW)

    def converge(self, provider: Provider, resource: Image) -> Step:
        mismatch = self.other_source(resource)
        return Done(mismatch) if mismatch else super().converge(provider, resource)

    def describe(self, resource: Image) -> Condition:
        lacks = is_incomplete(resource)
        return messages.incomplete(image=resource.id) if lacks else super().describe(resource)

    def other_source(self, resource: Image) -> Condition | None:
        named, source = self.obj.spec.virtual_machine_ref, resource.tags.get(names.MADE_FROM_TAG)
        differs = named and source and named != source
        return messages.other_source(image=resource.id, vm=source) if differs else None

    def instead_of_delete(self) -> Step | None:
        usable = any(image.phase != "Failed" for image in self.seen.alive)
        needing = [each for each in self.dependents if usable and still_needs(each)]
        named = [f'{type(each).__name__} "{each.key.name}"' for each in needing]
        waits = Done(messages.in_use(dependents=named)) if named else None
        return super().instead_of_delete() or waits
