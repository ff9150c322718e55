"""The few API server calls that the operator makes, and the kinds that it makes them for."""

from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from vmoperator.api import names
from vmoperator.api.base import Json, Key


class Kind(NamedTuple):
    api_version: str
    kind: str
    plural: str
    selector: str = ""
    """Lists and watches see only what matches, so other people's objects never reach us."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def type_meta(self) -> Json:
        return {"apiVersion": self.api_version, "kind": self.kind}

    @property
    def crd(self) -> Key:
        return Key("", f"{self.plural}.{self.group}")


_OURS = f"{names.MANAGED_BY_LABEL}={names.MANAGER}"

VIRTUAL_MACHINES = Kind(names.API_VERSION, "VirtualMachine", "virtualmachines")
PROVIDER_CONFIGS = Kind(names.API_VERSION, "ProviderConfig", "providerconfigs")
CLUSTER_PROVIDER_CONFIGS = Kind(
    names.API_VERSION, "ClusterProviderConfig", "clusterproviderconfigs"
)
SNAPSHOTS = Kind(names.API_VERSION, "VirtualMachineSnapshot", "virtualmachinesnapshots")
RESTORES = Kind(names.API_VERSION, "VirtualMachineRestore", "virtualmachinerestores")
SCHEDULES = Kind(
    names.API_VERSION, "VirtualMachineSnapshotSchedule", "virtualmachinesnapshotschedules"
)
POOLS = Kind(names.API_VERSION, "VirtualMachinePool", "virtualmachinepools")
SECRETS = Kind("v1", "Secret", "secrets", names.SECRET_LABEL)
SERVICES = Kind("v1", "Service", "services", _OURS)
ENDPOINT_SLICES = Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", _OURS)
EVENTS = Kind("v1", "Event", "events")
LEASES = Kind("coordination.k8s.io/v1", "Lease", "leases", _OURS)
NAMESPACES = Kind("v1", "Namespace", "namespaces")
NODES = Kind("v1", "Node", "nodes")
PODS = Kind("v1", "Pod", "pods")
ALL_SERVICES = Kind("v1", "Service", "services")
SERVICE_CIDRS = Kind("networking.k8s.io/v1", "ServiceCIDR", "servicecidrs")
CRDS = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")

OURS = (
    PROVIDER_CONFIGS,
    CLUSTER_PROVIDER_CONFIGS,
    VIRTUAL_MACHINES,
    SNAPSHOTS,
    RESTORES,
    SCHEDULES,
    POOLS,
)
ADDRESS_SOURCES = (NODES, SERVICE_CIDRS, PODS, ALL_SERVICES)
"""Of these, the cache has only the addresses."""
WATCHED = (*ADDRESS_SOURCES, *OURS, SECRETS, SERVICES, ENDPOINT_SLICES, NAMESPACES)
CLUSTER_SCOPED = (CLUSTER_PROVIDER_CONFIGS, NAMESPACES, NODES, SERVICE_CIDRS)
"""An operator that is given its namespaces has no permission for these, and leaves them alone."""
INSTALL_CRDS = "vmoperator crds | kubectl apply -f -"
WATCH_SECONDS = 60
"""The server ends each watch after so long, which tells a quiet one from a dead connection."""


def within_reach(kinds: Iterable[Kind], namespaces: Sequence[str]) -> list[Kind]:
    return [kind for kind in kinds if not (namespaces and kind in CLUSTER_SCOPED)]


def config_kind(config: Key) -> Kind:
    return PROVIDER_CONFIGS if config.namespace else CLUSTER_PROVIDER_CONFIGS


class ApiError(Exception):
    """The API server said no. Status 0 means no answer, so the request may have been applied."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def outdated(self) -> bool:
        """The request was based on a view of the object that no longer holds."""
        return self.status in (404, 409)

    @property
    def refused(self) -> bool:
        """It answered, as a quota, a policy or a broken webhook would. The user should hear."""
        return self.status in (400, 403, 422, 500)


@dataclass(frozen=True, slots=True)
class Listing:
    items: Iterable[Json]
    """To be read once."""
    resource_version: str


class Crd(NamedTuple):
    state: Literal["Established", "Terminating", "Absent"]
    created: str = ""
    """Its creationTimestamp, if we may read that."""


class Api(Protocol):
    """Every method raises ApiError. With `metadata_only`, the reply holds nothing else."""

    async def get(self, kind: Kind, key: Key, *, metadata_only: bool = False) -> Json | None: ...

    async def list(self, kind: Kind, namespace: str | None) -> Listing: ...

    async def latest_version(self, kind: Kind, namespace: str | None) -> int:
        """The resourceVersion that a listing would have now."""

    def watch(self, kind: Kind, namespace: str | None, after: int) -> AsyncIterator[Json]:
        """The events after that version, bookmarks included, for WATCH_SECONDS."""

    async def crd(self, kind: Kind) -> Crd:
        """As of the call or later."""

    async def create(self, kind: Kind, body: Json) -> Json: ...

    async def try_create(self, kind: Kind, body: Json) -> Json:
        """A dry run: the object as admission would leave it. Nothing is stored."""

    async def replace(self, kind: Kind, body: Json) -> Json: ...

    async def patch(
        self,
        kind: Kind,
        key: Key,
        patch: Json,
        *,
        status: bool = False,
        metadata_only: bool = False,
    ) -> Json:
        """A JSON merge patch, of the object or of its status subresource."""

    async def delete(self, kind: Kind, found: Json) -> None:
        """Delete the object, provided that it is still exactly the one that was found."""
