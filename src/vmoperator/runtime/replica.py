"""One replica of the operator: keeps its cache whole, and works while it leads.

Whoever runs it feeds watch events into `cache`. In production that is kopf.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import structlog

from vmoperator.kube.api import WATCHED, ApiError, Kind
from vmoperator.kube.cache import Cache
from vmoperator.kube.lease import Elector, NotLeader
from vmoperator.runtime.term import Parts, Term

log = structlog.get_logger()

RELIST_EVERY = 300.0
RELIST_RETRY = 2.0
DRAIN = 5.0
# With a standby waiting, a quick handover is worth more than a finished request.
DRAIN_BEFORE_HANDOVER = 1.0


class Replica:
    def __init__(self, parts: Parts, namespaces: Sequence[str], elector: Elector | None) -> None:
        self._parts = parts
        self._scopes: Sequence[str | None] = namespaces or [None]
        self._elector = elector
        self._suspect: dict[Kind, None] = {}
        self._suspicion = asyncio.Event()
        self.cache = Cache()
        self.synced = False
        self.leading = False

    def watch_restarted(self, kind: Kind) -> None:
        """A watch that lost its place never reports what was deleted meanwhile."""
        self._suspect[kind] = None
        self._suspicion.set()

    async def run(self, stop: asyncio.Event) -> None:
        """Returns once `stop` is set and the work has drained. Raises if a task of its own dies."""
        async with asyncio.TaskGroup() as tasks:
            working = tasks.create_task(self._work(stop))
            await stop.wait()
            if not self.leading:
                working.cancel()
        if self._elector:
            await self._elector.release()

    async def _work(self, stop: asyncio.Event) -> None:
        await self._relist(WATCHED)
        self.synced = True
        log.info("started")
        async with asyncio.TaskGroup() as tasks:
            relisting = tasks.create_task(self._keep_cache_whole())
            while not stop.is_set():
                try:
                    await self._lead(stop)
                except* NotLeader:
                    log.warning("lost the Lease")
            relisting.cancel()

    async def _lead(self, stop: asyncio.Event) -> None:
        elector = self._elector
        if elector:
            await elector.acquire()
            log.info("leading")
        self.leading = True
        try:
            async with asyncio.TaskGroup() as tasks:
                fence = elector.fence if elector else lambda: None
                term = Term(self._parts, self.cache, fence, tasks)
                try:
                    term.start()
                    if elector:
                        term.spawn(elector.hold())
                    await stop.wait()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(DRAIN_BEFORE_HANDOVER if elector else DRAIN):
                            await term.drain()
                finally:
                    await term.end()
        finally:
            self.leading = False

    async def _keep_cache_whole(self) -> None:
        while True:
            try:
                async with asyncio.timeout(RELIST_EVERY):
                    await self._suspicion.wait()
                await asyncio.sleep(RELIST_RETRY)  # the watch's own listing comes first
                kinds = tuple(self._suspect)
            except TimeoutError:
                kinds = WATCHED
            self._suspect.clear()
            self._suspicion.clear()
            await self._relist(kinds)

    async def _relist(self, kinds: Sequence[Kind]) -> None:
        for kind in kinds:
            for namespace in self._scopes:
                while not await self._try_relist(kind, namespace):  # noqa: ASYNC110
                    await asyncio.sleep(RELIST_RETRY)

    async def _try_relist(self, kind: Kind, namespace: str | None) -> bool:
        try:
            await self.cache[kind].relist(self._parts.api, namespace)
        except ApiError as error:
            log.warning("cannot list", kind=kind.kind, error=str(error))
            return False
        return True
