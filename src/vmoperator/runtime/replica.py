"""One replica of the operator: keeps its cache whole, and works while it leads.

Whoever runs it feeds watch events into `cache`. In production that is kopf and, for the busy
kinds, a `Stream`.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

import structlog

from vmoperator.api import names
from vmoperator.kube.api import BUSY, OURS, WATCHED, ApiError, Kind, within_reach
from vmoperator.kube.cache import Cache
from vmoperator.kube.lease import Elector, NotLeader
from vmoperator.metrics import scrape
from vmoperator.runtime.tasks import Tasks
from vmoperator.runtime.term import Parts, Term

log = structlog.get_logger()

RELIST_EVERY = 300.0
"""For the kinds that kopf watches. A `Stream` knows when it has missed something."""
RELIST_RETRY = 2.0
DRAIN = 5.0
# With a standby waiting, a quick handover is worth more than a finished request.
DRAIN_BEFORE_HANDOVER = 1.0


class Replica:
    def __init__(self, parts: Parts, namespaces: Sequence[str], elector: Elector | None) -> None:
        self._parts = parts
        self._scopes: Sequence[str | None] = namespaces or [None]
        self._watched = within_reach(WATCHED, namespaces)
        self._elector = elector
        self._suspect: dict[Kind, None] = {}
        self._suspicion = asyncio.Event()
        self._term: Term | None = None
        self.cache = Cache()
        self.synced = False

    def watch_restarted(self, kind: Kind) -> None:
        """A watch that lost its place never reports what was deleted meanwhile."""
        self._suspect[kind] = None
        self._suspicion.set()

    async def run(
        self, stop: asyncio.Event, on_synced: Callable[[Tasks], None] = lambda tasks: None
    ) -> None:
        """Returns once `stop` is set and the work has drained. Raises if a task of its own dies.

        `on_synced` may add tasks, once the first listings are in the cache.
        """
        tasks = Tasks()
        try:
            tasks.spawn(self._work(tasks, on_synced))
            await tasks.until(stop)
            if self._term:
                with suppress(TimeoutError):
                    async with asyncio.timeout(DRAIN_BEFORE_HANDOVER if self._elector else DRAIN):
                        await self._term.drain()
        finally:
            await tasks.cancel()
        if self._elector:
            await self._elector.release()

    @property
    def leading(self) -> bool:
        return self._term is not None

    def metrics(self) -> bytes:
        objects = {kind.kind: (body for _, body in self.cache[kind].items()) for kind in OURS}
        lease = self._elector.key.name if self._elector else names.MANAGER
        return scrape.page(objects if self.leading else None, lease)

    async def _work(self, tasks: Tasks, on_synced: Callable[[Tasks], None]) -> None:
        await self._relist(self._watched)
        self.synced = True
        on_synced(tasks)
        log.info("started")
        tasks.spawn(self._keep_cache_whole())
        while True:
            try:
                await self._lead()
            except NotLeader:
                log.warning("lost the Lease")

    async def _lead(self) -> None:
        tasks = Tasks()
        if elector := self._elector:
            await elector.acquire()
            log.info("leading")
            tasks.spawn(elector.hold())
        fence = elector.fence if elector else lambda: None
        self._term = term = Term(self._parts, self.cache, fence, tasks)
        try:
            term.start()
            await tasks.until(asyncio.Event())
        finally:
            self._term = None
            await term.end()

    async def _keep_cache_whole(self) -> None:
        while True:
            try:
                async with asyncio.timeout(RELIST_EVERY):
                    await self._suspicion.wait()
                await asyncio.sleep(RELIST_RETRY)  # the watch's own listing comes first
                kinds = tuple(self._suspect)
            except TimeoutError:
                kinds = tuple(kind for kind in self._watched if kind not in BUSY)
            self._suspect.clear()
            self._suspicion.clear()
            await self._relist(kinds)

    async def _relist(self, kinds: Sequence[Kind]) -> None:
        await asyncio.gather(*map(self._relist_kind, kinds))

    async def _relist_kind(self, kind: Kind) -> None:
        for namespace in self._scopes:
            while not await self._try_relist(kind, namespace):  # noqa: ASYNC110
                await asyncio.sleep(RELIST_RETRY)

    async def _try_relist(self, kind: Kind, namespace: str | None) -> bool:
        try:
            await self.cache[kind].relist(self._parts.api, namespace)
        except ApiError as error:
            log.warning("cannot list", kind=kind.kind, error=str(error))
            # One of several namespaces may have been deleted, with our role in it.
            return error.status == 403 and len(self._scopes) > 1
        return True
