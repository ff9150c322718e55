"""Keeps one store of the cache current, with a watch of our own.

This is for the busy kinds. kopf gives each event a task, a deep copy and a diff, which for them
would be over a third of the operator's CPU time, and all that we need of an event is its object.
"""

import asyncio

import structlog

from vmoperator.kube.api import ApiError
from vmoperator.kube.cache import Store
from vmoperator.kube.client import Client
from vmoperator.kube.packing import version

log = structlog.get_logger()

REOPEN_AFTER = 0.1
RETRY = 1.0
RETRY_FORBIDDEN = 10.0
LONGEST_RETRY = 30.0


class Stream:
    def __init__(self, client: Client, store: Store, namespace: str | None) -> None:
        self._client = client
        self._store = store
        self._namespace = namespace
        self.failure: ApiError | None = None
        """Why the store is falling behind, if it is."""

    async def run(self) -> None:
        """Begins where the store's listing ended, and never returns."""
        loop, pause = asyncio.get_running_loop(), 0.0
        while True:
            watching_since = None
            try:
                # After any failure, as etcd may have been restored to before our version.
                if self.failure or not self._store.listed_at(self._namespace):
                    await self._store.relist(self._client, self._namespace)
                    self.failure = None
                watching_since = loop.time()
                await self._follow(self._store.listed_at(self._namespace))
            except ApiError as error:
                repeated = self.failure is not None and self.failure.status == error.status
                say = log.debug if repeated or error.status == 410 else log.warning
                say("a watch broke", kind=self._store.kind.kind, error=str(error))
                self.failure = error
                # A listing that fails is cheap. One after another for a watch that fails is not.
                brief = watching_since is not None and loop.time() - watching_since < LONGEST_RETRY
                pause = min(max(2 * pause, RETRY), LONGEST_RETRY) if brief else RETRY
                await asyncio.sleep(max(pause, RETRY_FORBIDDEN if error.status == 403 else 0))

    async def _follow(self, position: int) -> None:
        store = self._store
        while True:
            async for event in self._client.watch(store.kind, self._namespace, position):
                position = version(event["object"])
                if event["type"] != "BOOKMARK":
                    store.observe(event["object"], deleted=event["type"] == "DELETED")
            store.passed(self._namespace, position)
            await asyncio.sleep(REOPEN_AFTER)
