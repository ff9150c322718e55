"""What our controllers share for one term, beyond the framework's context: above all providers."""

from collections.abc import Callable, Collection, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from ipaddress import IPv4Address, IPv6Address
from typing import Any, TypeVar

from pydantic import ValidationError

from vmoperator.api.clusterproviderconfig import config_kind
from vmoperator.api.providerconfig import PROVIDER_CONFIGS, ProviderConfig
from vmoperator.api.reasons import PROGRESS, READY
from vmoperator.driver.allowlist import AllowList
from vmoperator.driver.interface import Info
from vmoperator.external import messages, scope
from vmoperator.external.connections import Connections, DriverFactory
from vmoperator.external.dialer import Dial
from vmoperator.external.inventory import Inventory
from vmoperator.external.observation import ResourceType
from vmoperator.external.references import Intents
from vmoperator.framework import manager as framework
from vmoperator.framework.addresses import ClusterAddresses
from vmoperator.framework.api import ignoring
from vmoperator.framework.conditions import Condition, conditions
from vmoperator.framework.controller import Controller
from vmoperator.framework.manager import Manager
from vmoperator.framework.objects import CustomResource, Json, Key, Kind, Status, first_problem
from vmoperator.framework.queue import Priority
from vmoperator.framework.shards import ShardElector
from vmoperator.tenancy.tenants import Tenants

M = TypeVar("M", bound=CustomResource)
# Gathers a burst of changes into one search for orphans, which costs a pass over the inventory.
# It grows with the fleet, or deleting all of it would cost the square of its size.
ORPHAN_DELAY = 1.0
OBJECTS_PER_ORPHAN_DELAY = 500


@dataclass(frozen=True, slots=True)
class Policy:
    """The administrator's choices."""

    cluster_id: str
    default_cluster_id: bool
    denied_addresses: Sequence[Container[IPv4Address | IPv6Address]] = ()
    """Never published. In a Context, the cluster's own addresses are among them."""
    operator_namespace: str = "vmoperator-system"
    namespaced: bool = False
    """It was given its namespaces."""
    allowed_endpoints: AllowList = field(default_factory=AllowList)
    probe_loopback: bool = False
    """Readiness probes dial loopback addresses, and no others."""
    shard_namespaces: frozenset[str] = frozenset()
    """Those namespaces, if it is a shard that serves ClusterProviderConfigs in them."""

    @property
    def serves_cluster_configs(self) -> bool:
        return not self.namespaced or bool(self.shard_namespaces)


@dataclass(frozen=True, kw_only=True)
class ExternalController(Controller["Context"]):
    """The controller of a kind that has a resource at a provider."""

    resource: ResourceType


class Context(framework.Context):
    expected_reasons = READY | PROGRESS
    shard: ShardElector | None = None
    """Set if other shards may be at work, in other namespaces."""

    def __init__(
        self,
        manager: Manager,
        drivers: DriverFactory,
        policy: Policy,
        addresses: ClusterAddresses,
        dial: Dial,
    ) -> None:
        super().__init__(manager)
        self.policy = replace(policy, denied_addresses=(*policy.denied_addresses, addresses))
        self.addresses = addresses
        self.dial = dial
        self.connections = Connections(drivers, manager.fence, manager.tasks.spawn, self)
        self.tenants = Tenants(manager.cache, policy.cluster_id, manager.notify)
        controllers = manager.runtime.controllers
        self.external = {c.kind: c for c in controllers if isinstance(c, ExternalController)}
        self.intents = {kind: Intents() for kind in self.external}
        self.configs = {kind: manager.index(kind, PROVIDER_CONFIGS) for kind in self.external}
        """For each kind with a resource, which of its objects use which ProviderConfig."""
        self._optional = {c.resource.noun for c in self.external.values() if c.resource.capability}
        self.nouns_used: set[tuple[str, str]] = set()
        """Each namespace and noun for which there has been an object in this term."""

    async def close(self) -> None:
        await self.connections.close()

    async def load(self, model: type[M], key: Key) -> tuple[Json, M] | None:
        """The object to reconcile: None if it is gone, or cannot be read and now says so."""
        if (body := self.cluster.cache[model.kind()].get(key)) is None:
            return None
        try:
            return body, model.model_validate(body)
        except ValidationError as error:
            await self.publish_invalid(model.kind(), body, error)
            return None

    async def publish_invalid(self, kind: Kind, body: Json, error: ValidationError) -> Condition:
        """Report an object that the CRD let through but this version cannot read."""
        condition = messages.invalid_spec(kind.kind, Key.of(body).name, first_problem(error))
        old = Status.model_validate(body.get("status", {}))
        generation = body["metadata"]["generation"]
        found = conditions(condition, old.conditions, generation, self.now())
        new = Status(observed_generation=generation, conditions=found)
        await self.publish(kind, body, old, new)
        return condition

    def users(self, config: Key) -> list[tuple[Kind, Key]]:
        return [(kind, key) for kind, each in self.configs.items() for key in each.sources(config)]

    def is_in_use(self, config: Key) -> bool:
        return any(index.is_named(config) for index in self.configs.values())

    async def relist(
        self, kinds: Collection[Kind], config: Key, only: Iterable[str] | None = None
    ) -> set[str]:
        """Make sure that the cache lacks no object that uses the config.

        A shard lists each of its namespaces for a ClusterProviderConfig, or `only` some, and
        returns those that it may not read. One tenant who deletes our role must not stop the rest.
        """
        served = self.policy.shard_namespaces
        if config.namespace or not served:
            for kind in kinds:
                await self.cluster.relist(kind, config.namespace)
            return set()
        unread = set(served if only is None else served.intersection(only))
        for namespace in sorted(unread):
            with ignoring(403):
                for kind in kinds:
                    await self.cluster.relist(kind, namespace)
                unread.remove(namespace)
        return unread

    def wake_config_later(self, config: Key) -> None:
        """So that it searches for orphans, and adds up its usage."""
        users = sum(index.count(config) for index in self.configs.values())
        delay = ORPHAN_DELAY * max(1, users / OBJECTS_PER_ORPHAN_DELAY)
        self.manager.wake(config_kind(config), config, delay)

    def provider_changed(self, config: Key, namespace: str | None = None) -> None:
        """Wake the objects that use it, or those of them that are in one namespace."""
        for kind, key in self.users(config):
            if namespace in (None, key.namespace):
                self.manager.resync(kind, key)
                self.manager.wake_referrers(kind, key)

    def health_changed(self, config: Key) -> None:
        self.manager.wake(config_kind(config), config)

    def is_needed(self, config: ProviderConfig, noun: str) -> bool:
        """Whether each poll must list those, though the config has not been seen to have any.

        A shared config's quotas count everything. Any config in a namespace may reach the site at
        which another has made one. And a listing may have left out what the status has as kept.
        """
        namespace = config.key.namespace
        if noun not in self._optional or not namespace or config.status.kept:
            return True
        return (namespace, noun) in self.nouns_used

    def inventories(
        self, config: ProviderConfig, is_whole: Callable[[], bool]
    ) -> Callable[[Info], dict[str, Inventory[Any]]]:
        """Gives what makes a new connection's inventories, once it knows what the site can do."""
        listed = [each for each in self.external.values() if each.resource.parent is None]
        shared = not config.key.namespace
        count = self.tenants.tracker(config.key.name).new_inventory() if shared else None
        parents = {each.resource.parent for each in self.external.values()}
        # No listing of the namespace has a released machine, which may still have our snapshots.
        follow = [orphan.snapshot_of for orphan in config.status.orphans if orphan.snapshot_of]

        def changed(kind: Kind, name: str, asker: str | None) -> None:
            if is_whole():  # Else all objects are woken, in the order of their need, once it is.
                self._resource_changed(kind, config.key, name, asker)

        return lambda info: {
            each.resource.noun: Inventory(
                config.key.namespace,
                info,
                partial(changed, each.kind),
                partial(count, each.resource.noun) if count else None,
                grace_period=config.spec.grace_seconds,
                follow=follow if each.resource in parents else (),
            )
            for each in listed
            if each.resource.capability in (None, *info.capabilities)
        }

    def _resource_changed(self, kind: Kind, config: Key, name: str, asker: str | None) -> None:
        key = scope.key_of(config.namespace, name)
        if name != asker:
            # Ahead of a backlog of creates, or status would lag behind for as long as that lasts.
            self.manager.wake(kind, key, priority=Priority.URGENT)
        self.manager.wake_referrers(kind, key)
        if self.configs[kind].target(key) != config:
            self.wake_config_later(config)
