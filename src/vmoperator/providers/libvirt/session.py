"""Runs work against one site: on a live connection, on a thread, and within a time limit."""

import asyncio
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakValueDictionary
from xml.etree.ElementTree import ParseError

import libvirt

from vmoperator.providers.errors import InvalidReply, ProviderError, SiteChanged
from vmoperator.providers.libvirt import failures
from vmoperator.providers.libvirt.calls import Call, holding
from vmoperator.providers.libvirt.connection import Connection
from vmoperator.providers.libvirt.dialing import Dialer
from vmoperator.providers.libvirt.host import Host
from vmoperator.providers.plugin import Setup

T = TypeVar("T")

READ_SECONDS = 20.0
CHANGE_SECONDS = 60.0
THREADS = 2
"""For reads, and as many for changes. The daemon serves five requests of a client at once, so
slow changes never hold up a read."""

# Shared by all drivers, since two ProviderConfigs may lead to one host.
_LOCKS: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()


class Session:
    def __init__(self, dialer: Dialer, setup: Setup) -> None:
        self._dialer = dialer
        self._setup = setup
        self._site: str | None = None
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        self._readers = asyncio.Semaphore(THREADS)
        self._writers = asyncio.Semaphore(THREADS)
        self._closed = False

    def fork(self) -> "Session":
        """For the same site, with a connection and threads of its own."""
        other = Session(self._dialer, self._setup)
        other._site = self._site
        return other

    async def site(self) -> str:
        """This asks so little that a host that does not answer in time is hung."""
        try:
            return await self._run(lambda host: host.site, [self._readers], READ_SECONDS)
        except TimeoutError:
            await self._disconnect()
            raise failures.unreachable(f"no reply within {READ_SECONDS:g} s") from None

    async def read(self, work: Callable[[Host], T]) -> T:
        try:
            return await self._run(work, [self._readers], READ_SECONDS)
        except TimeoutError:
            raise failures.unreachable(f"no reply within {READ_SECONDS:g} s") from None

    async def change(self, subject: str, work: Callable[[Host], T], seconds: float = 0) -> T:
        """Changes to one subject take turns."""
        lock = _LOCKS.setdefault((self._site or await self.site(), subject), asyncio.Lock())
        try:
            return await self._run(work, [lock, self._writers], seconds or CHANGE_SECONDS)
        except TimeoutError:
            raise ProviderError("The libvirt host has not finished a change in time.") from None

    async def close(self) -> None:
        self._closed = True
        await self._disconnect()

    async def _run(
        self,
        work: Callable[[Host], T],
        guards: list[asyncio.Lock | asyncio.Semaphore],
        limit: float,
    ) -> T:
        call = Call(self._setup.fence)
        try:
            async with asyncio.timeout(limit):
                connection = await self._connect()
                return await holding(guards, lambda: self._at_site(connection, call, work))
        except libvirt.libvirtError as error:
            failure = failures.translate(error)
            raise (failure if connection.alive else failures.unreachable(str(error))) from None
        except (ParseError, KeyError, ValueError) as error:
            raise InvalidReply("libvirt's reply cannot be understood.", repr(error)) from None
        finally:
            call.abandoned = True

    def _at_site(self, connection: Connection, call: Call, work: Callable[[Host], T]) -> T:
        host = Host(connection.api, self._setup, call)
        self._site = self._site or host.site
        if host.site != self._site:
            raise SiteChanged
        return work(host)

    async def _connect(self) -> Connection:
        async with self._connecting:
            if not self._closed and not (self._connection and self._connection.alive):
                await self._disconnect()
                self._connection = await Connection.open(self._dialer)
            if self._closed or not self._connection:
                await self._disconnect()
                raise ProviderError("The connection to the libvirt host was closed.")
            return self._connection

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()
