from contextlib import AsyncExitStack

import aiohttp
import pytest

from mockprovider import Settings, serve
from unit.mock.rig import Client, ManualClock


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def start(clock):
    """Start a mock with these settings, in place of the one before, and return its client."""
    async with AsyncExitStack() as stack:

        async def start(**settings):
            await stack.aclose()
            url = await stack.enter_async_context(serve(Settings(**settings), clock))
            return Client(await stack.enter_async_context(aiohttp.ClientSession(url)))

        yield start


@pytest.fixture
async def mock(start):
    return await start()


@pytest.fixture
async def instant(start):
    return await start(delay=0)
