"""Brings images to the host in the background, since that takes longer than a call may."""

import asyncio
from tempfile import TemporaryFile

from vmoperator.providers.errors import ProviderError
from vmoperator.providers.libvirt import images
from vmoperator.providers.libvirt.download import Source, download
from vmoperator.providers.libvirt.session import Session
from vmoperator.providers.plugin import Setup

WAIT_SECONDS = 3.0
UPLOAD_SECONDS = 3600.0


class Fetcher:
    def __init__(self, session: Session, setup: Setup) -> None:
        self._session = session
        self._setup = setup
        self._fetches: dict[Source, asyncio.Task[None]] = {}
        self._one_at_a_time = asyncio.Lock()  # Each takes its size in temporary space.

    async def fetch(self, source: Source) -> None:
        """Begin the fetch or join it, and fail transiently unless it ends soon."""
        if source not in self._fetches:
            self._fetches[source] = asyncio.create_task(self._fetch(source))
        fetch = self._fetches[source]
        await asyncio.wait([fetch], timeout=WAIT_SECONDS)
        if not fetch.done() or fetch.cancelled():
            raise ProviderError(
                f'The image is being fetched from "{source.host}". The machine will follow.'
            )
        if self._fetches.get(source) is fetch:
            del self._fetches[source]
        fetch.result()

    async def close(self) -> None:
        for fetch in self._fetches.values():
            fetch.cancel()
        await asyncio.gather(*self._fetches.values(), return_exceptions=True)

    async def _fetch(self, source: Source) -> None:
        async with self._one_at_a_time:
            # It is verified here before the host sees a byte of it.
            with TemporaryFile() as file:
                await download(source, self._setup.allowed_for_image(source.url), file)
                session = self._session.fork()
                try:
                    await session.change(
                        source.sha256,
                        lambda host: images.store(host, source.sha256, file),
                        UPLOAD_SECONDS,
                    )
                finally:
                    await session.close()
        del self._fetches[source]  # Only a failure waits to be collected.
