"""Connects each ProviderConfig, keeps it while it is in use, and reports whether it answers."""

from pydantic import ValidationError

from vmoperator.api import names
from vmoperator.api.base import Json, Key
from vmoperator.api.providerconfig import ProviderConfig
from vmoperator.controllers import credentials
from vmoperator.controllers.connections import Connection, Terms
from vmoperator.controllers.context import Context
from vmoperator.controllers.credentials import is_deleting, is_held
from vmoperator.controllers.orphans import OrphanFinder
from vmoperator.controllers.result import Again, Done, Result
from vmoperator.core import messages
from vmoperator.core.observation import Provider
from vmoperator.core.verdict import Verdict, conditions
from vmoperator.kube.api import PROVIDER_CONFIGS, SECRETS, SNAPSHOTS, VIRTUAL_MACHINES

# No watch reports an unlabelled Secret, or an object that settles on another provider.
RECHECK = 30.0
ORPHANS_SHOWN = 20


class ProviderConfigController:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._cluster = context.cluster
        self._connections = context.connections
        self._references = context.references
        self._orphans = OrphanFinder(context)

    async def reconcile(self, key: Key) -> Result:
        body = self._cluster.cache[PROVIDER_CONFIGS].get(key)
        if body is not None:
            body = await self._hold_while_used(key, body)
        if body is None:
            self._orphans.forget(key)
            await self._connections.put(key, None)
            return Done()
        try:
            config = ProviderConfig.model_validate(body)
        except ValidationError as error:
            verdict = await self._context.publish_invalid(PROVIDER_CONFIGS, body, error)
            await self._connections.put(key, verdict)
            return Done()
        await self._connect(config, body)
        await self._report(config, body)
        return Again(RECHECK)

    async def _hold_while_used(self, key: Key, body: Json) -> Json | None:
        if is_held(body) and not self._references.in_use(key):
            # Bar creates first, then make sure that the cache lacks no object.
            self._connections.set_terms(key, Terms())
            for kind in (VIRTUAL_MACHINES, SNAPSHOTS):
                await self._cluster.relist(kind, key.namespace)
        used = self._references.in_use(key)
        if used != is_held(body) and not (used and is_deleting(body)):
            finalizer = names.IN_USE_FINALIZER
            await self._cluster.set_finalizer(PROVIDER_CONFIGS, body, finalizer, present=used)
        return self._cluster.cache[PROVIDER_CONFIGS].get(key)

    async def _connect(self, config: ProviderConfig, body: Json) -> None:
        revision = f"{config.metadata.uid[:8]}-{config.metadata.generation}"
        if (secret_key := credentials.secret_named(body)) is None:
            await self._connections.connect(config, None)
            self._connections.set_terms(config.key, Terms(revision, is_held(body), config.deleting))
            return

        secret = await credentials.find_secret(self._cluster, secret_key)
        if secret is None or isinstance(secret, Verdict):
            await self._connections.put(config.key, secret)
            return
        await self._connections.connect(config, credentials.decode(secret))
        # A write in flight may be the one that takes the finalizer off.
        kept = is_held(secret) and not self._cluster.cache[SECRETS].is_being_written(secret_key)
        terms = Terms(
            revision=f"{revision}-{secret['metadata']['resourceVersion']}",
            protected=is_held(body) and kept,
            deleting=config.deleting or (is_deleting(secret) and not is_held(secret)),
        )
        self._connections.set_terms(config.key, terms)

    async def _report(self, config: ProviderConfig, body: Json) -> None:
        status, state = config.status, self._connections.get(config.key)
        verdict = state.poller.problem if isinstance(state, Connection) else state
        if isinstance(state, Connection) and isinstance(provider := state.provider, Provider):
            verdict = verdict or messages.reachable(provider.site, deleting=config.deleting)
            orphans = await self._orphans.find(state, provider.site)
            facts = {"orphan_count": len(orphans), "orphans": tuple(orphans[:ORPHANS_SHOWN])}
            status = status.model_copy(update=facts | {"site": provider.site})
        if verdict is None:
            return
        generation = config.metadata.generation
        found = conditions(verdict, status.conditions, generation, self._context.now())
        status = status.model_copy(update={"observed_generation": generation, "conditions": found})
        await self._context.publish(PROVIDER_CONFIGS, body, config.status, status)
