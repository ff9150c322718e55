"""One term as leader: the controllers and their queues.

Nothing here outlives the term. A replica that leads again starts from the cache and the providers
alone, exactly like one that was restarted.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from random import Random

from vmoperator.api.base import Key
from vmoperator.controllers import (
    credentials,
    endpointslice,
    pool,
    restore,
    schedule,
    snapshot,
    virtualmachine,
)
from vmoperator.controllers.clusterproviderconfig import ClusterProviderConfigController
from vmoperator.controllers.connections import Connections, DriverFactory
from vmoperator.controllers.context import Context, Policy
from vmoperator.controllers.deletions import Deletions
from vmoperator.controllers.providerconfig import ProviderConfigController
from vmoperator.controllers.references import References
from vmoperator.controllers.tenants import Tenants
from vmoperator.kube import api as kinds
from vmoperator.kube.addresses import ClusterAddresses
from vmoperator.kube.api import Api, Kind
from vmoperator.kube.cache import Cache, Changed
from vmoperator.kube.cluster import Cluster
from vmoperator.kube.events import Events
from vmoperator.metrics.objects import ReadyTimer
from vmoperator.runtime.queue import WorkQueue
from vmoperator.runtime.routing import Router
from vmoperator.runtime.tasks import Tasks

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
    address_api: Api | None = None
    """In place of `api`, for the kinds of which only the addresses are needed."""


class Term:
    def __init__(
        self,
        parts: Parts,
        cache: Cache,
        addresses: ClusterAddresses,
        fence: Callable[[], None],
        tasks: Tasks,
    ) -> None:
        self._addresses = addresses
        self._cache = cache
        self._tasks = tasks
        self._ready_timer = ReadyTimer(parts.now)
        self._queues: dict[Kind, WorkQueue] = {}
        refs = References()
        tenants = Tenants(cache, refs, parts.policy.cluster_id, self._wake)
        policy = replace(parts.policy, denied_addresses=(*parts.policy.denied_addresses, addresses))
        self._router = Router(cache, refs, self._queues, tenants, policy)
        self._events = Events(parts.api, fence, parts.now)
        self._connections = Connections(parts.drivers, fence, tasks.spawn, self._router)
        cluster = Cluster(parts.api, cache, fence)
        self._deletions = Deletions(cluster)
        context = Context(
            cluster,
            self._connections,
            refs,
            self._events,
            policy,
            parts.now,
            tenants,
            self._deletions,
            addresses,
        )

        queue = partial(WorkQueue, workers=parts.workers, spawn=tasks.spawn, rng=parts.rng)
        self._queues |= {
            kinds.VIRTUAL_MACHINES: queue(
                "virtualmachine",
                partial(virtualmachine.reconcile, context),
                # By namespace too, so that no tenant of a shared config waits for another's burst.
                lane=lambda vm: (vm.namespace, refs.vm_config.target(vm)),
            ),
            kinds.SNAPSHOTS: queue(
                "snapshot", partial(snapshot.reconcile, context), lane=refs.config_of_snapshot
            ),
            kinds.RESTORES: queue("restore", partial(restore.reconcile, context)),
            kinds.SCHEDULES: queue("schedule", partial(schedule.reconcile, context)),
            kinds.POOLS: queue("pool", partial(pool.reconcile, context)),
            kinds.PROVIDER_CONFIGS: queue(
                "providerconfig", ProviderConfigController(context).reconcile
            ),
            kinds.CLUSTER_PROVIDER_CONFIGS: queue(
                "clusterproviderconfig", ClusterProviderConfigController(context).reconcile
            ),
            kinds.SECRETS: queue("credentials", partial(credentials.release_if_unused, context)),
            kinds.ENDPOINT_SLICES: queue(
                "endpointslice", partial(endpointslice.reconcile, context)
            ),
        }

    def start(self) -> None:
        self._cache.listeners.append(self._route)
        self._addresses.listeners.append(self._router.cluster_addresses_changed)
        for kind in self._queues:
            for key, body in self._cache[kind].items():
                if kind is kinds.VIRTUAL_MACHINES:
                    self._ready_timer.see(key, body)
                self._router.take_stock(kind, key, body)
        for _ in range(EVENT_SENDERS):
            self._tasks.spawn(self._events.run())

    async def drain(self) -> None:
        """Let the reconciles that have begun finish, and begin no more."""
        for queue in self._queues.values():
            queue.close()
        for queue in self._queues.values():
            await queue.idle()
        await self._events.flush()

    async def end(self) -> None:
        self._cache.listeners.remove(self._route)
        self._addresses.listeners.remove(self._router.cluster_addresses_changed)
        for queue in self._queues.values():
            queue.close()
        await self._tasks.cancel()
        await self._connections.close()

    def _wake(self, key: Key) -> None:
        self._router.ledger_changed(key)

    def _route(self, change: Changed) -> None:
        if change.kind in kinds.ADDRESS_SOURCES:
            return
        if change.kind is kinds.VIRTUAL_MACHINES:
            self._ready_timer.see(change.key, change.new)
        self._deletions.note(change)
        self._router.route(change)
