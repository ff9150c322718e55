"""The ProviderConfig kind."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from vmoperator.api import units
from vmoperator.api.base import Model, ObjectName, Resource, Status, rule, schema


class SecretRef(Model):
    name: ObjectName
    """The Secret's name."""


class RateLimit(Model):
    qps: Annotated[
        float | None,
        schema(rule("self >= 0.1 && self <= 1000000.0", "must be 0.1 to 1000000, for example 50")),
    ] = None
    """Calls per second, on average. The default for http is 50."""
    burst: Annotated[
        int | None,
        schema(rule("self >= 1 && self <= 1000000", "must be 1 to 1000000, for example 100")),
    ] = None
    """Calls that may go at once after a quiet time. The default is twice qps."""


class ProviderConfigSpec(Model):
    type: Literal["http"] = "http"
    """The driver that talks to the provider."""
    endpoint: Annotated[
        str,
        schema(
            rule(
                "self.matches('^https?://[^:/@?# ][^/@?# ]*(/[^?# ]*)?$') && isURL(self)",
                "must be an http or https URL with no password or query,"
                " for example https://vms.example.com:8443",
            ),
            maxLength=2048,
        ),
    ]
    """The provider's base URL."""
    credentials_secret_ref: SecretRef | None = None
    """A Secret in this namespace, labelled compute.example.com/secret=credentials. Its key token
    is sent as a bearer token, and its key ca.crt holds the certificate authorities to trust."""
    images: Annotated[
        dict[str, Annotated[str, schema(minLength=1, maxLength=1024)]], schema(maxProperties=256)
    ] = {}
    """Aliases for the provider's images. A name with no alias is passed on as it is."""
    rate_limit: RateLimit = Field(default_factory=RateLimit)
    """The limit on calls to the provider, shared by all objects that use this ProviderConfig."""
    poll_interval: Annotated[
        str,
        schema(
            rule(
                f"self.matches('^({units.DURATION_PART})+$')"
                " && duration(self) >= duration('100ms') && duration(self) <= duration('1h')",
                "must be a duration from 100ms to 1h, for example 10s",
            ),
            maxLength=16,
        ),
    ] = "10s"
    """How often all machines are listed, to notice changes made at the provider."""

    @field_validator("poll_interval")
    @classmethod
    def _is_a_duration(cls, interval: str) -> str:
        units.seconds(interval)
        return interval

    @property
    def poll_seconds(self) -> float:
        return units.seconds(self.poll_interval)


class Orphan(Model):
    id: str
    """The provider's id for the machine."""
    name: str
    """The object that its stamp names."""


class ProviderConfigStatus(Status):
    site: str | None = None
    """The identity of the back end that the endpoint last reached."""
    orphan_count: int | None = None
    """How many machines carry the stamp of this cluster and namespace but have no object. The
    operator never deletes them."""
    orphans: tuple[Orphan, ...] = ()
    """The first 20 of those machines."""


class ProviderConfig(Resource):
    """How to reach a provider of machines."""

    spec: ProviderConfigSpec
    """The provider and how to call it."""
    status: ProviderConfigStatus = ProviderConfigStatus()
    """Whether the provider answers."""
