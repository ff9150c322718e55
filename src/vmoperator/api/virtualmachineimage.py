"""The VirtualMachineImage kind."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from vmoperator.api.base import AGE, ID, MESSAGE, PHASE, PROGRESS, READY_COLUMNS, column
from vmoperator.api.external import ExternalObject, ProviderKind, StorageStatus, config_key
from vmoperator.api.fields import Size, Timestamp, across_fields
from vmoperator.api.mutability import Live, Never, describe_fields, rules_of
from vmoperator.api.reasons import Reason
from vmoperator.api.storage import Consistency
from vmoperator.api.virtualmachine import ActualDisk
from vmoperator.framework.objects import Key, Model
from vmoperator.framework.schema import OptionalName


def _fixed(in_status: str = "") -> Never:
    advice = "create another VirtualMachineImage"
    return Never(advice=advice, in_status=in_status, removable=True, noun="image")


class ImageSpec(Model):
    model_config = ConfigDict(json_schema_extra=lambda spec, model: describe_fields(model, spec))

    virtual_machine_ref: Annotated[OptionalName, _fixed()] = None
    """The VirtualMachine to copy, in this namespace. Without it, the object only takes back an
    image that was kept under its name."""
    provider_ref: Annotated[OptionalName, _fixed("intent.providerRef")] = None
    """Where to look for an image that was kept. The default is the VirtualMachine's provider or,
    without that object, the config named default."""
    provider_kind: Annotated[ProviderKind, _fixed("intent.providerKind")] = "ProviderConfig"
    """Which of the two kinds providerRef names."""
    deletion_policy: Annotated[Literal["Delete", "Retain"], Live()] = "Delete"
    """What deleting this object does. Retain keeps the image and its ownership tags, so that an
    object of the same name gets it back. It is always kept when its namespace or CRD goes."""
    deletion_protection: Annotated[bool, Live()] = False
    """Refuses or blocks the deletion of this object, also by a schedule."""


class ImageStatus(StorageStatus):
    creation_time: Timestamp | None = None
    """When the copy was asked of the provider."""
    consistency: Consistency | None = None
    """CrashConsistent is as after a power cut. Quiesced had the guest's file systems frozen, and
    Stopped is of a machine that did not run."""
    size: Size | None = None
    """The size of all its disks together, which counts towards a storage quota."""
    disk: Size | None = None
    """The size of the root disk."""
    disks: tuple[ActualDisk, ...] = Field((), json_schema_extra={"maxItems": 64})
    """The data disks and volumes, by the names that they had in the machine."""


class VirtualMachineImage(ExternalObject):
    """A copy of all of a machine's disks that outlives it: a backup, or the source of clones."""

    short_names = ["xvmimg"]
    columns = [
        column("VirtualMachine", ".spec.virtualMachineRef"),
        PHASE,
        *READY_COLUMNS,
        column("Size", ".status.size"),
        column("Consistency", ".status.consistency"),
        PROGRESS,
        AGE,
        ID,
        MESSAGE,
    ]

    model_config = across_fields(*rules_of(ImageSpec))

    spec: ImageSpec
    """What to make a copy of."""
    status: ImageStatus = ImageStatus()
    """The image as the provider last reported it."""

    @property
    def is_unfinished(self) -> bool:
        """It is being made, or is yet to be."""
        return self.status.phase in (None, "Pending", "Creating") and not self.deleting

    @property
    def is_under_way(self) -> bool:
        """It is unfinished, and does not wait for the machine itself."""
        ready = self.status.ready
        return self.is_unfinished and not (ready and ready.reason == Reason.WAITING_FOR_MACHINE)

    @property
    def config(self) -> Key:
        spec = self.spec
        return config_key(self.key.namespace, spec.provider_kind, spec.provider_ref or "default")


IMAGES = VirtualMachineImage.kind()
