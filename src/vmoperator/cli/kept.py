"""The volumes and images that have outlived their objects, as the operator reports them.

It needs no access to a provider. The report is as old as their last listing, and names only the
first 20 of each config.
"""

from collections.abc import Iterable, Iterator

from vmoperator.api.clusterproviderconfig import config_kind
from vmoperator.external import scope
from vmoperator.framework.api import Api, ignoring
from vmoperator.framework.objects import Json, Key


def reported(config: Json) -> Iterator[Json]:
    at = Key.of(config)
    for each in config.get("status", {}).get("kept", ()):
        yield {
            "kind": each["kind"],
            **scope.key_of(at.namespace, each["name"])._asdict(),
            "id": each["id"],
            "providerKind": config_kind(at).kind,
            "providerRef": at.name,
        }


def unnamed(configs: Iterable[Json]) -> int:
    """How many more there are than the configs name."""
    statuses = (config.get("status", {}) for config in configs)
    return sum(max(0, s.get("keptCount", 0) - len(s.get("kept", ()))) for s in statuses)


async def read_if_allowed(api: Api, config: Key) -> Json | None:
    """A tenant may use a ClusterProviderConfig that it cannot read."""
    with ignoring(403):
        return await api.get(config_kind(config), config)
    return None


def has(config: Json | None, kind: str, key: Key) -> bool:
    found = reported(config) if config else ()
    return any((each["kind"], each["namespace"], each["name"]) == (kind, *key) for each in found)
