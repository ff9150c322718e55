"""What every kind shares.

Pydantic checks types only. Rules about values are CEL in the CRD, so that the API server refuses
a bad manifest at apply and an object stored under older rules still opens.
"""

from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from vmoperator.api import names

Json = dict[str, Any]


class Key(NamedTuple):
    """Names an object of a known kind. One that is cluster-scoped has the namespace ""."""

    namespace: str
    name: str

    @classmethod
    def of(cls, body: Json) -> "Key":
        metadata = body["metadata"]
        return cls(metadata.get("namespace", ""), metadata["name"])

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def rule(cel: str, message: str, **more: str) -> Json:
    return {"rule": cel, "message": message, **more}


def rules(*checks: Json) -> Json:
    return {"x-kubernetes-validations": list(checks)}


def timestamp(when: datetime) -> str:
    """A time in UTC as Kubernetes spells it. Such texts sort like the times."""
    return f"{when:%Y-%m-%dT%H:%M:%SZ}"


def schema(*checks: Json, keyed_by: str | None = None, **keywords: Any) -> Any:
    """Add CEL rules and OpenAPI keywords to a field's schema in the CRD."""
    if checks:
        keywords |= rules(*checks)
    if keyed_by:
        keywords |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [keyed_by]}
    return Field(json_schema_extra=keywords)


DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"

ObjectName = Annotated[
    str,
    schema(
        rule(
            f"self.matches('^{DNS_LABEL}([.]{DNS_LABEL})*$')",
            "must be the name of an object in the same namespace, for example lab",
        ),
        maxLength=253,
    ),
]


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        frozen=True,
    )


class Metadata(Model):
    name: str
    namespace: str = ""
    uid: str
    generation: int
    resource_version: str
    creation_timestamp: str = ""
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()


class Condition(Model):
    type: str
    """Ready, Reconciling or Stalled."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str
    """The cause, as one word that programs can match."""
    message: str
    """The cause and, when a person is needed, the way out."""
    observed_generation: int
    """The generation that this was worked out for."""
    last_transition_time: Annotated[str, schema(format="date-time")]
    """When the status last changed."""


class Status(Model):
    observed_generation: int = -1
    """The generation that this status describes; -1 until the operator has seen the object."""
    conditions: Annotated[tuple[Condition, ...], schema(keyed_by="type")] = ()
    """Ready means as declared, Reconciling means on the way there, Stalled needs a person."""

    @property
    def ready(self) -> Condition | None:
        return next((c for c in self.conditions if c.type == "Ready"), None)


class Resource(Model):
    metadata: Metadata

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def finalized(self) -> bool:
        return names.CLEANUP_FINALIZER in self.metadata.finalizers
