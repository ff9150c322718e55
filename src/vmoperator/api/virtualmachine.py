"""The VirtualMachine kind."""

from typing import Annotated, Literal

from pydantic import ConfigDict, field_validator

from vmoperator.api import names, units
from vmoperator.api.base import DNS_LABEL, Json, Model, ObjectName, Resource, Status, rule, schema
from vmoperator.api.machine import Address, Owner, PowerState

Phase = Literal[
    "Pending", "Provisioning", "Running", "Stopped", "Updating", "Missing", "Deleting", "Failed"
]


class Port(Model):
    name: Annotated[
        str,
        schema(
            rule(
                f"self.matches('^{DNS_LABEL}$')",
                "must be lower-case letters, digits and hyphens, for example ssh",
            ),
            maxLength=63,
        ),
    ]
    """The port's name in the Service. The one named ssh goes into the connection Secret."""
    port: Annotated[
        int, schema(rule("self >= 1 && self <= 65535", "must be 1 to 65535, for example 22"))
    ]
    """The port that the machine listens on."""
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"
    """The port's protocol."""


class VirtualMachineSpec(Model):
    image: Annotated[
        str,
        schema(
            rule(
                "self != '' && self == self.trim()",
                "must name an image, with no space around it, for example debian-12",
            ),
            maxLength=1024,
        ),
    ]
    """An alias from the ProviderConfig, or the provider's own name for an image. Fixed once the
    machine exists."""
    cpu: Annotated[
        int, schema(rule("self >= 1 && self <= 1024", "must be 1 to 1024, for example 2"))
    ]
    """The number of virtual CPUs. A change restarts the machine, unless the provider can resize
    it while it runs."""
    memory: Annotated[
        str,
        schema(
            rule(
                f"self.matches('^{units.SIZE}$') && quantity(self).isGreaterThan(quantity('0'))"
                " && !quantity(self).isGreaterThan(quantity('64Ti'))",
                "must be above zero and at most 64Ti, with the unit Mi, Gi, Ti, M, G or T,"
                " for example 4Gi or 512Mi",
            ),
            maxLength=24,
        ),
    ]
    """The memory, such as 4Gi, rounded up to whole MiB. A change is applied like one of cpu."""
    provider_ref: ObjectName = "default"
    """The ProviderConfig, in this namespace. Fixed once the machine exists."""
    power_state: PowerState = "Running"
    """Whether the machine should run."""
    ports: Annotated[
        tuple[Port, ...],
        schema(
            rule(
                "self.all(a, self.exists_one(b, a.port == b.port && a.protocol == b.protocol))",
                "must not repeat a port and protocol, for example"
                " [{name: ssh, port: 22}, {name: web, port: 80}]",
            ),
            keyed_by="name",
            maxItems=64,
        ),
    ] = ()
    """The ports of the machine's Service."""
    tags: Annotated[
        dict[str, Annotated[str, schema(maxLength=256)]],
        schema(
            rule(
                f"self.all(k, !k.lowerAscii().startsWith('{names.STAMP_PREFIX}'))",
                f"keys that start with {names.STAMP_PREFIX} are reserved; use another,"
                " for example team: web",
            ),
            rule(
                "self.all(k, size(k) >= 1 && size(k) <= 128)",
                "keys must have 1 to 128 characters, for example team: web",
            ),
            maxProperties=40,
        ),
    ] = {}
    """Tags to set on the machine. Tags that others set at the provider are left alone."""

    @field_validator("memory")
    @classmethod
    def _is_a_size(cls, memory: str) -> str:
        units.mebibytes(memory)
        return memory

    @property
    def memory_mib(self) -> int:
        return units.mebibytes(self.memory)


class Intent(Model):
    """Recorded before the first create, so that a crash cannot hide a machine."""

    cluster: str
    """The id of the cluster that owns the machine."""
    namespace: str
    """The namespace of the object that owns the machine."""
    name: str
    """The name of the object that owns the machine."""
    token: str
    """Makes the create safe to repeat. It is not a secret."""
    provider_ref: str
    """The ProviderConfig that was used."""
    site: str
    """The identity of the back end that the ProviderConfig reached."""

    @property
    def owner(self) -> Owner:
        return Owner(self.cluster, self.namespace, self.name)


class Refusal(Model):
    operation: str
    """What was asked: Create, Start, Stop, Resize or Retag."""
    message: str
    """The provider's answer."""
    generation: int
    """The generation that asked."""
    provider_revision: str
    """The version of the ProviderConfig and its credentials at the time."""


class VirtualMachineStatus(Status):
    phase: Phase | None = None
    """What the machine is doing."""
    id: str | None = None
    """The provider's id for the machine."""
    addresses: tuple[Address, ...] = ()
    """The machine's addresses, as the provider reports them."""
    image: str | None = None
    """The image that the machine was made from."""
    secret_name: str | None = None
    """The connection Secret, with the keys id, host and port."""
    service_name: str | None = None
    """The headless Service. Its EndpointSlices have this name plus -ipv4 or -ipv6."""
    managed_tags: tuple[str, ...] = ()
    """The keys of tags that came from the spec, and are removed when they leave it."""
    refusals: tuple[Refusal, ...] = ()
    """Requests that the provider rejected. They are not sent again until something changes."""
    intent: Intent | None = None
    """Where the machine is and whose: a copy of the intent annotation, which kubectl replace
    drops."""


def _fixed_once_made(field: str, used: str, what: str) -> Json:
    # Editing back to what status records is always allowed: an edit can race with the create.
    return rule(
        "!has(oldSelf.status) || !has(oldSelf.status.id)"
        f" || self.spec.{field} == oldSelf.spec.{field}"
        f" || self.spec.{field} == oldSelf.status.?{used}.orValue('')",
        f"cannot change once the machine exists; for another {what}, delete this object and"
        " create it again",
        fieldPath=f".spec.{field}",
    )


class VirtualMachine(Resource):
    """A machine outside the cluster, with a connection Secret and a Service inside it."""

    model_config = ConfigDict(
        json_schema_extra={
            "x-kubernetes-validations": [
                _fixed_once_made("image", "image", "image"),
                _fixed_once_made("providerRef", "intent.?providerRef", "provider"),
            ]
        }
    )

    spec: VirtualMachineSpec
    """The machine as it should be."""
    status: VirtualMachineStatus = VirtualMachineStatus()
    """The machine as the provider last reported it."""

    @property
    def finalized(self) -> bool:
        return names.CLEANUP_FINALIZER in self.metadata.finalizers
