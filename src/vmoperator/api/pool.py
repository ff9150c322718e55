"""The VirtualMachinePool kind."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, WithJsonSchema

from vmoperator.api import names
from vmoperator.api.base import Json, Model, Resource, Status, rule, rules, schema
from vmoperator.api.fields import LABEL_KEY, LABEL_WORD
from vmoperator.api.vmspec import VirtualMachineSpec

# One EndpointSlice holds no more, and the longest member's name is then 63 characters.
MAX_REPLICAS = 1000
MAX_NAME = 59


def _key_rules() -> tuple[Json, Json]:
    return (
        rule(
            f"self.all(k, k.matches('^{LABEL_KEY}$'))",
            "keys must be names with an optional prefix, for example example.com/team",
        ),
        rule(
            f"self.all(k, !k.startsWith('{names.GROUP}/'))",
            f"keys that start with {names.GROUP}/ are reserved; use another,"
            " for example example.com/team",
        ),
    )


_LabelValue = Annotated[
    str,
    schema(
        rule(
            f"self.matches('^({LABEL_WORD})?$')",
            "must be letters and digits, with hyphens, underscores or dots between them,"
            " for example web",
        ),
        maxLength=63,
    ),
]


class TemplateMetadata(Model):
    labels: Annotated[dict[str, _LabelValue], schema(*_key_rules(), maxProperties=64)] = {}
    """Labels for each member. Those that others put on a member are left alone."""
    annotations: Annotated[
        dict[str, Annotated[str, schema(maxLength=2048)]], schema(*_key_rules(), maxProperties=64)
    ] = {}
    """Annotations for each member. Those that others put on a member are left alone."""


class Template(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                "!has(self.spec.adopt)",
                "names one machine, so it cannot hold for a pool; remove it and give an image,"
                " for example debian-12",
                fieldPath=".spec.adopt",
            ),
            rule(
                "!has(self.spec.networks) || self.spec.networks.all(n, !has(n.address))",
                "would give every member the same address; leave that to DHCP,"
                " for example [{name: backend}]",
                fieldPath=".spec.networks",
            ),
        )
    )

    metadata: TemplateMetadata = Field(default_factory=TemplateMetadata)
    """What each member gets in its metadata."""
    spec: VirtualMachineSpec
    """The spec of each member: a VirtualMachine's, without adopt and without static addresses."""


class PoolSpec(Model):
    replicas: Annotated[
        int,
        schema(
            rule(
                f"self >= 0 && self <= {MAX_REPLICAS}",
                f"must be 0 to {MAX_REPLICAS}, for example 3",
            )
        ),
    ] = 1
    """How many members there should be. Lowering it deletes the highest, with their machines."""
    template: Template
    """What each member should be."""
    max_unavailable: Annotated[
        int | str,
        WithJsonSchema({"x-kubernetes-int-or-string": True}),
        schema(
            rule(
                "type(self) == int ? self >= 1 : self.matches('^([1-9][0-9]?|100)%$')",
                "must be at least 1, or 1% to 100%, for example 25%",
            )
        ),
    ] = 1
    """How many members a change of the template may take down at a time. A percentage of replicas
    is rounded down, but is at least one member."""
    min_ready_seconds: Annotated[
        int, schema(rule("self >= 0 && self <= 3600", "must be 0 to 3600, for example 30"))
    ] = 0
    """How long a changed member must have been Ready before its turn ends. A machine is Ready once
    it runs and has an address, which can be before its guest has booted."""
    replace_policy: Literal["Never", "Replace"] = "Never"
    """Whether a member that cannot be changed in place is deleted, with its disks, and made again.
    With Never it is only listed in status.outOfDate."""

    @property
    def budget(self) -> int:
        """maxUnavailable, in members."""
        if isinstance(self.max_unavailable, int):
            return self.max_unavailable
        return max(1, self.replicas * int(self.max_unavailable.removesuffix("%")) // 100)


class Claim(Model):
    name: str
    """The member."""
    resource_version: str
    """The only version of the member that the pool may change or delete."""


class OutOfDate(Model):
    name: str
    """The member."""
    fields: tuple[str, ...]
    """The fields of its spec that cannot follow the template in place."""


class PoolStatus(Status):
    replicas: int | None = None
    """How many members exist, with those that are being deleted."""
    ready_replicas: int | None = None
    """How many of the wanted members are Ready."""
    updated_replicas: int | None = None
    """How many of the wanted members have the current template, Ready or not."""
    updating: tuple[Claim, ...] = ()
    """The members whose turn it is. No other is taken down until all of these are Ready."""
    out_of_date: tuple[OutOfDate, ...] = ()
    """The members that only a replacement can bring up to date."""
    selector: str | None = None
    """The label selector of the members, for the scale subresource."""
    service_name: str | None = None
    """The headless Service over the ready members."""


class VirtualMachinePool(Resource):
    """Several VirtualMachines from one template, named after the pool with -0, -1 and so on."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                f"size(self.metadata.name) <= {MAX_NAME}",
                f"the name must have at most {MAX_NAME} characters, so that a member's name fits"
                " a host name",
            )
        )
    )

    spec: PoolSpec
    """The members as they should be."""
    status: PoolStatus = PoolStatus()
    """How the members stand."""
