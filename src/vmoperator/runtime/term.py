"""One term as leader: the controllers, their queues, and the routing of changes to them.

Nothing here outlives the term. A replica that leads again starts from the cache and the providers
alone, exactly like one that was restarted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from random import Random
from typing import Any

from vmoperator.api.base import Key
from vmoperator.controllers.connections import Connections, DriverFactory
from vmoperator.controllers.context import Context, Policy
from vmoperator.controllers.credentials import CredentialsController, is_held, secret_named
from vmoperator.controllers.providerconfig import ProviderConfigController
from vmoperator.controllers.users import Users
from vmoperator.controllers.virtualmachine import VirtualMachineController
from vmoperator.core.repair import claimants
from vmoperator.kube.api import PROVIDER_CONFIGS, SECRETS, VIRTUAL_MACHINES, Api
from vmoperator.kube.cache import Cache, Changed
from vmoperator.kube.cluster import Cluster
from vmoperator.kube.events import Events
from vmoperator.metrics.objects import ReadyTimer
from vmoperator.runtime.queue import WorkQueue
from vmoperator.runtime.tasks import Tasks

# Gathers a burst of changes into one look for orphans, which costs a pass over the inventory.
ORPHAN_DELAY = 1.0
EVENT_SENDERS = 4


@dataclass(frozen=True, slots=True)
class Parts:
    """What the operator is built from. The simulation supplies fakes for the same fields."""

    api: Api
    drivers: DriverFactory
    policy: Policy
    workers: int
    now: Callable[[], datetime]
    rng: Random


class Term:
    def __init__(self, parts: Parts, cache: Cache, fence: Callable[[], None], tasks: Tasks) -> None:
        self._cache = cache
        self._tasks = tasks
        self._users = users = Users()
        self._ready_timer = ReadyTimer(parts.now)
        self._events = Events(parts.api, fence, parts.now)
        self._connections = connections = Connections(parts.drivers, fence, tasks.spawn, self)
        cluster = Cluster(parts.api, cache, fence)
        context = Context(cluster, self._events, parts.policy, parts.now)

        common: dict[str, Any] = {"workers": parts.workers, "spawn": tasks.spawn, "rng": parts.rng}
        machines = VirtualMachineController(context, connections)
        configs = ProviderConfigController(context, connections, users)
        self._vms = WorkQueue(
            "virtualmachine", machines.reconcile, lane=users.main_config, **common
        )
        self._configs = WorkQueue("providerconfig", configs.reconcile, **common)
        self._secrets = WorkQueue("credentials", CredentialsController(cluster).reconcile, **common)
        self._queues = (self._vms, self._configs, self._secrets)

    def start(self) -> None:
        self._cache.listeners.append(self._route)
        for kind in (PROVIDER_CONFIGS, VIRTUAL_MACHINES):
            for key, body in self._cache[kind].items():
                self._route(Changed(kind, key, None, body, own=False))
        for key, secret in self._cache[SECRETS].items():
            if is_held(secret):
                self._secrets.add(key)
        for _ in range(EVENT_SENDERS):
            self._tasks.spawn(self._events.run())

    async def drain(self) -> None:
        """Let the reconciles that have begun finish, and begin no more."""
        for queue in self._queues:
            queue.close()
        for queue in self._queues:
            await queue.idle()
        await self._events.flush()

    async def end(self) -> None:
        self._cache.listeners.remove(self._route)
        for queue in self._queues:
            queue.close()
        await self._tasks.cancel()
        await self._connections.close()

    def machine_changed(self, config: Key, name: str) -> None:
        vm = Key(config.namespace, name)
        self._wake(vm)
        if self._users.main_config(vm) != config:
            self._configs.add(config, ORPHAN_DELAY)

    def health_changed(self, config: Key) -> None:
        self._configs.add(config)

    def provider_changed(self, config: Key) -> None:
        for vm in self._users.of(config):
            self._vms.add(vm)

    def _route(self, change: Changed) -> None:
        """Our own write never wakes its writer, but it may concern another controller."""
        if change.kind is VIRTUAL_MACHINES:
            self._route_vm(change)
        elif change.kind is PROVIDER_CONFIGS:
            self._route_config(change)
        else:
            self._route_owned(change)
        if change.kind is SECRETS:
            self._route_secret(change)

    def _route_vm(self, change: Changed) -> None:
        self._ready_timer.see(change.key, change.new)
        for key in self._users.update(change.key, change.new):
            config = self._cache[PROVIDER_CONFIGS].get(key)
            if config is not None:
                urgent = is_held(config) != self._users.any(key)
                self._configs.add(key, 0 if urgent else ORPHAN_DELAY)
        if not change.own:
            self._vms.add(change.key)

    def _route_config(self, change: Changed) -> None:
        if not change.own:
            self._configs.add(change.key)
        if change.new is None:
            self.provider_changed(change.key)
        old, new = (secret_named(b) if b and is_held(b) else None for b in (change.old, change.new))
        if old != new:
            for secret in filter(None, (old, new)):
                self._secrets.add(secret)

    def _route_owned(self, change: Changed) -> None:
        if not change.own:
            for body in filter(None, (change.old, change.new)):
                for name in sorted(claimants(body)):
                    self._wake(Key(change.key.namespace, name))

    def _route_secret(self, change: Changed) -> None:
        configs = self._cache[PROVIDER_CONFIGS].items(change.key.namespace)
        naming = [key for key, config in configs if secret_named(config) == change.key]
        for key in naming:
            self._configs.add(key)
        if not change.own and (naming or (change.new and is_held(change.new))):
            self._secrets.add(change.key)

    def _wake(self, vm: Key) -> None:
        if self._cache[VIRTUAL_MACHINES].get(vm) is not None:
            self._vms.add(vm)
