"""What every kind with a resource at a provider stores about that resource."""

from typing import Any, Literal

from pydantic import Field

from vmoperator.api.base import BaseObject
from vmoperator.api.resources import Owner
from vmoperator.api.subnets import MAX_CLAIMED, ClaimedAddress
from vmoperator.framework.objects import Key, Model, Status

ProviderKind = Literal["ProviderConfig", "ClusterProviderConfig"]


def config_key(namespace: str, kind: str, name: str) -> Key:
    """What a providerKind and a providerRef name, seen from that namespace."""
    return Key("" if kind == "ClusterProviderConfig" else namespace, name)


class Claim(Model):
    # Bounded, since users can write the annotation and claims are added up into a status.
    cpu: int = Field(ge=0, le=2**40)
    """Virtual CPUs; 0 if nothing is claimed."""
    memory_mib: int = Field(ge=0, le=2**40)
    """Memory, in MiB."""
    storage_mib: int = Field(0, ge=0, le=2**40, exclude_if=lambda mib: not mib)
    """The size of a volume or an image, in MiB."""


class NetworkAlias(Model):
    name: str
    """The name in spec.networks."""
    network: str
    """The provider's name for the network."""


class Intent(Model):
    """Recorded before the first create, so that a crash cannot hide what it made."""

    cluster: str
    """The id of the cluster that owns it."""
    namespace: str
    """The namespace of the object that owns it."""
    name: str
    """The name of the object that owns it."""
    token: str
    """The idempotency key, which makes the create safe to repeat. It is not a secret."""
    provider_ref: str
    """The ProviderConfig that was used."""
    provider_kind: ProviderKind = Field(
        "ProviderConfig", exclude_if=lambda kind: kind == "ProviderConfig"
    )
    """Its kind."""
    site: str
    """The identity of the back end that the ProviderConfig reached."""
    placement: str | None = Field(None, exclude_if=lambda placement: placement is None)
    """Where a token is valid in one zone only, a hash of the zone, networks and profile that it is
    sent with."""
    machine: str | None = Field(None, exclude_if=lambda machine: machine is None)
    """The id of the machine to adopt or to rename, or of a snapshot's machine."""
    claim: Claim | None = Field(None, exclude_if=lambda claim: claim is None)
    """On a ClusterProviderConfig, the size that the resource has or may be about to get."""
    made_from: str | None = Field(None, exclude_if=lambda record: record is None)
    """A hash of each field that only a new machine can take, as it was sent. For an image, a hash
    of the name of each volume that it must have."""
    network_aliases: tuple[NetworkAlias, ...] = Field((), exclude_if=lambda aliases: not aliases)
    """A copy of status.networkAliases, for a backup that keeps no status."""
    addresses: tuple[ClaimedAddress, ...] = Field(
        (), max_length=MAX_CLAIMED, exclude_if=lambda addresses: not addresses
    )
    """The static addresses that the machine has, or may be about to get."""
    replaces: str | None = Field(None, exclude_if=lambda machine: machine is None)
    """The id of the machine that was gone when this token was chosen."""
    rebuild: int | None = Field(None, ge=0, le=2**40, exclude_if=lambda number: not number)
    """The number of the last rebuild that this object has asked for or seen."""
    format: int | None = Field(None, exclude_if=lambda number: number is None)
    """2, or left out by version 0.1.0, whose CRD stored missingPolicy Recreate by default."""

    @property
    def config(self) -> Key:
        return config_key(self.namespace, self.provider_kind, self.provider_ref)

    @property
    def is_admitted(self) -> bool:
        """A create may have been sent with it. On a shared config, that takes a claim first."""
        return self.provider_kind == "ProviderConfig" or self.claim is not None

    @property
    def owner(self) -> Owner:
        return Owner(self.cluster, self.namespace, self.name)


class Refusal(Model):
    operation: str
    """What was asked, such as Create or Resize."""
    message: str
    """The provider's answer."""
    generation: int
    """The generation that asked."""
    provider_revision: str
    """The version of the ProviderConfig and its credentials at the time."""


class ExternalStatus(Status):
    id: str | None = None
    """The provider's id for the resource."""
    intent: Intent | None = None
    """Where the resource is and whose: a copy of the intent annotation."""


class StorageStatus(ExternalStatus):
    """What volumes and images share."""

    phase: (
        Literal["Pending", "Creating", "Ready", "Incomplete", "Failed", "Lost", "Deleting"] | None
    ) = None
    """What it is doing. Only an image can be Incomplete."""
    progress: str | None = None
    """How much of a copy is done, such as 40%, if the provider says."""
    refusals: tuple[Refusal, ...] = ()
    """Requests that the provider rejected. They are not sent again until something changes."""


class ExternalObject(BaseObject):
    spec: Any
    status: ExternalStatus = ExternalStatus()

    @property
    def config(self) -> Key:
        """The provider that the spec names, for a kind that has providerKind and providerRef."""
        return config_key(self.metadata.namespace, self.spec.provider_kind, self.spec.provider_ref)
