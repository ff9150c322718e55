"""The ProviderConfig kind."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from vmoperator.api import units
from vmoperator.api.base import Json, Model, ObjectName, Resource, Status, rule, schema
from vmoperator.api.libvirt import LibvirtSettings


def _duration(least: str, most: str, example: str) -> Any:
    return schema(
        rule(
            f"self.matches('^({units.DURATION_PART})+$')"
            f" && duration(self) >= duration('{least}') && duration(self) <= duration('{most}')",
            f"must be a duration from {least} to {most}, for example {example}",
        ),
        maxLength=16,
    )


def _is_shallow(profile: Json) -> Json:
    """CEL cannot look into a field that has no schema."""
    level: list[Any] = [profile]
    for _ in range(16):
        inner = (v for each in level for v in (each.values() if isinstance(each, dict) else each))
        level = [value for value in inner if isinstance(value, dict | list)]
    if level:
        raise ValueError("it is nested more than 16 levels deep")
    return profile


Profile = Annotated[Json, AfterValidator(_is_shallow)]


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
    type: Literal["http", "libvirt"] = "http"
    """The driver that talks to the provider."""
    endpoint: Annotated[str, schema(maxLength=2048)]
    """For http, the provider's base URL. For libvirt, a URI such as qemu+ssh://user@host/system,
    qemu+tls://host/system or qemu:///system."""
    libvirt: LibvirtSettings | None = None
    """Settings for the type libvirt."""
    credentials_secret_ref: SecretRef | None = None
    """A Secret in this namespace, labelled compute.example.com/secret=credentials. For http, its
    key token is sent as a bearer token, and ca.crt holds the certificate authorities to trust.
    qemu+ssh needs ssh-privatekey and known_hosts; qemu+tls needs tls.crt, tls.key and ca.crt."""
    images: Annotated[
        dict[str, Annotated[str, schema(minLength=1, maxLength=1024)]], schema(maxProperties=256)
    ] = {}
    """Aliases for the provider's images. A name with no alias is passed on as it is."""
    networks: Annotated[
        dict[str, Annotated[str, schema(minLength=1, maxLength=256)]], schema(maxProperties=256)
    ] = {}
    """Aliases for the provider's networks. A name with no alias is passed on as it is."""
    profiles: Annotated[dict[str, Profile], schema(maxProperties=64)] = {}
    """Named sets of the driver's own settings, for spec.profile of a VirtualMachine. Each may be
    nested 16 levels deep."""
    stop_timeout: Annotated[str, _duration("1s", "1h", "2m")] = "2m"
    """How long a guest has to shut down before its power is cut."""
    rate_limit: RateLimit = Field(default_factory=RateLimit)
    """The limit on calls to the provider, shared by all objects that use this ProviderConfig."""
    poll_interval: Annotated[str, _duration("100ms", "1h", "10s")] = "10s"
    """How often all machines are listed, to notice changes made at the provider."""

    @field_validator("poll_interval", "stop_timeout")
    @classmethod
    def _is_a_duration(cls, interval: str) -> str:
        units.seconds(interval)
        return interval

    @property
    def poll_seconds(self) -> float:
        return units.seconds(self.poll_interval)

    @property
    def stop_seconds(self) -> float:
        return units.seconds(self.stop_timeout)

    @property
    def for_driver(self) -> "ProviderConfigSpec":
        """The part whose change needs a new connection."""
        return self


_BY_TYPE = schema(
    rule(
        "self.type != 'http' || (self.endpoint.matches('^https?://[^:/@?# ][^/@?# ]*(/[^?# ]*)?$')"
        " && isURL(self.endpoint))",
        "must be an http or https URL with no password or query,"
        " for example https://vms.example.com:8443; a libvirt URI needs type: libvirt",
        fieldPath=".endpoint",
    ),
    rule(
        "self.type != 'libvirt' || self.endpoint.matches("
        "'^qemu(([+]unix)?://|[+]ssh://[^:/@?# ]+@[^/@?# ]+|[+]tls://[^/@?# ]+)"
        "/(system|session)([?]socket=[^&# ]+)?$')",
        "must be a libvirt URI with no password and no parameter but socket,"
        " for example qemu+ssh://user@host/system",
        fieldPath=".endpoint",
    ),
    rule(
        "self.type == 'libvirt' || !has(self.libvirt)",
        "needs another type, for example type: libvirt",
        fieldPath=".libvirt",
    ),
)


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

    spec: Annotated[ProviderConfigSpec, _BY_TYPE]
    """The provider and how to call it."""
    status: ProviderConfigStatus = ProviderConfigStatus()
    """Whether the provider answers."""
