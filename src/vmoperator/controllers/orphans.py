"""Finds machines that carry our stamp but that no object looks after. It only ever reports."""

from vmoperator.api.base import Key
from vmoperator.api.providerconfig import Orphan
from vmoperator.controllers.connections import Connection
from vmoperator.controllers.context import Context
from vmoperator.controllers.references import intent_of
from vmoperator.kube.api import VIRTUAL_MACHINES, config_kind
from vmoperator.providers import scope


class OrphanFinder:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._confirmed: dict[Key, set[Orphan]] = {}

    async def find(self, connection: Connection, site: str) -> list[Orphan]:
        config = connection.config.key
        suspects = self._suspects(connection, site)
        if suspects - self._confirmed.get(config, set()):
            # The cache may lack a new object. If this fails, nothing is taken for an orphan.
            await self._context.cluster.relist(VIRTUAL_MACHINES, config.namespace)
            suspects &= self._suspects(connection, site)
        self._confirmed[config] = suspects
        return sorted(suspects, key=lambda orphan: (orphan.name, orphan.id))

    def forget(self, config: Key) -> None:
        self._confirmed.pop(config, None)

    def _suspects(self, connection: Connection, site: str) -> set[Orphan]:
        config = connection.config.key
        return {
            Orphan(id=machine.id, name=scope.name_of(config.namespace, Key(*owner[1:])))
            for machine in connection.gateway.inventory.listed()
            if (owner := machine.owner)
            and owner.cluster == self._context.policy.cluster_id
            and machine.phase != "Deleting"
            and not self._looked_after(Key(owner.namespace, owner.name), config, site)
        }

    def _looked_after(self, key: Key, config: Key, site: str) -> bool:
        used = self._context.references.vm_config.target(key)
        if used is None or used == config:
            return used == config
        # Another ProviderConfig may reach the same site.
        cache = self._context.cluster.cache
        if (vm := cache[VIRTUAL_MACHINES].get(key)) and (intent := intent_of(vm)):
            return intent.site == site
        other = cache[config_kind(used)].get(used)
        return other is not None and other.get("status", {}).get("site") == site
