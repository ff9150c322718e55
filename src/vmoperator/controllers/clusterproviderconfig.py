"""What a ClusterProviderConfig's controller does beyond a ProviderConfig's: it keeps the books."""

from typing import Any

from vmoperator.api import names
from vmoperator.api.base import Json, Key
from vmoperator.api.clusterproviderconfig import ClusterProviderConfig, Usage
from vmoperator.controllers.connections import Connection
from vmoperator.controllers.context import Context
from vmoperator.controllers.credentials import is_deleting
from vmoperator.controllers.ledger import LANDS_WITHIN
from vmoperator.controllers.providerconfig import ProviderConfigController
from vmoperator.controllers.result import Result
from vmoperator.core.quota import NOTHING
from vmoperator.core.tenancy_messages import amount
from vmoperator.kube.api import CLUSTER_PROVIDER_CONFIGS, VIRTUAL_MACHINES


class ClusterProviderConfigController(ProviderConfigController):
    kind = CLUSTER_PROVIDER_CONFIGS
    model = ClusterProviderConfig

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._caught_up = False

    async def reconcile(self, key: Key) -> Result:
        if not self._caught_up:
            # A standby's cache may lack the last claims of the leader before it.
            await self._cluster.relist(VIRTUAL_MACHINES, "")
            self._caught_up = True
        return await super().reconcile(key)

    def _in_use(self, key: Key, body: Json) -> bool:
        """A namespace that was never let in cannot hold up its deletion just by naming it."""
        if not is_deleting(body):
            return super()._in_use(key, body)
        return self._references.snapshot_config.is_named(key) or any(
            self._context.tenants.selects(key.name, vm.namespace) or self._is_finalized(vm)
            for vm in self._references.vm_config.sources(key)
        )

    def _is_finalized(self, key: Key) -> bool:
        vm = self._cluster.cache[VIRTUAL_MACHINES].get(key)
        finalizers = vm["metadata"].get("finalizers", ()) if vm else ()
        return names.CLEANUP_FINALIZER in finalizers or bool(vm and "id" in vm["status"])

    def _more_facts(self, connection: Connection) -> dict[str, Any]:
        ledger = self._context.tenants.ledger(connection.config.metadata.name)
        ledger.end_holds(connection.gateway.shows_all_before - LANDS_WITHIN)
        usage = (
            Usage(
                namespace=namespace,
                machines=used.machines,
                cpu=used.cpu,
                memory=amount("memory_mib", used.memory_mib),
            )
            for namespace, used in ledger.usage().items()
            if used != NOTHING
        )
        return {"usage": tuple(usage)}
