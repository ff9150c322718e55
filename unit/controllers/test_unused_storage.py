"""A config with no volumes lists them rarely, and no object decides on such an old listing."""

from asyncio import sleep
from collections import Counter

import pytest

from unit.fakes.process import Fate
from unit.fakes.storage import add_storage
from vmoperator.api.virtualmachinevolume import VOLUMES
from vmoperator.driver.errors import Unreachable
from vmoperator.driver.interface import Page
from vmoperator.external.poller import UNUSED_INTERVAL


async def listings_in_a_poll(world):
    mark = len(world.calls)
    await sleep(60)
    calls = Counter(world.provider_calls(mark))
    return round(calls["list"] / calls["info"])


async def keep_a_volume(world, **spec):
    world.add_volume(**spec)
    made = await world.reaches("VolumeReady", "data", VOLUMES)
    world.delete("data", VOLUMES)
    await world.gone("data", VOLUMES)
    return made["status"]["id"]


@pytest.fixture
async def unseen(stored):
    """A kept volume that has turned up at the provider since the volumes were last listed."""
    made = await keep_a_volume(stored)
    stored.volumes.list = lambda *_: Page([])
    await sleep(15)
    stored.restart()
    await sleep(65)
    del stored.volumes.list
    assert stored.kept() == []
    return made


async def test_each_kind_joins_the_polls_with_its_first_object(stored):
    stored.add_vm()
    await stored.reaches("Running")
    assert await listings_in_a_poll(stored) == 1
    stored.add_volume()
    await stored.reaches("VolumeReady", "data", VOLUMES)
    assert await listings_in_a_poll(stored) == 2
    stored.add_image()
    await sleep(30)
    assert await listings_in_a_poll(stored) == 3


async def test_a_shared_config_lists_all_in_each_poll_for_its_quotas(shared):
    add_storage(shared.provider)
    shared.add_config()
    shared.start()
    await sleep(15)
    assert await listings_in_a_poll(shared) == 3


async def test_the_first_volume_waits_for_a_listing_and_not_for_the_next_poll(stored, unseen):
    mark = len(stored.calls)
    stored.add_volume()
    found = await stored.reaches("VolumeReady", "data", VOLUMES, within=2)
    assert found["status"]["id"] == unseen
    assert "create" not in stored.provider_calls(mark)


async def test_a_volume_that_waits_says_why_and_keeps_to_the_backoff(stored, unseen):
    failed = stored.fault(Fate(error=Unreachable("It is down.")), times=1000)
    stored.add_volume()
    await stored.reaches("ProviderUnreachable", "data", VOLUMES, within=3)
    await sleep(60)
    assert len(failed) < 15
    stored.faults.clear()
    assert (await stored.reaches("VolumeReady", "data", VOLUMES))["status"]["id"] == unseen


async def test_one_that_no_object_needs_is_reported_in_the_end_and_then_polled(stored, unseen):
    await stored.until(lambda: stored.kept() == [unseen], within=UNUSED_INTERVAL, step=5)
    assert await listings_in_a_poll(stored) == 2


async def test_one_that_was_kept_through_another_config_is_reported_at_the_next_poll(stored):
    stored.add_config("second")
    await sleep(25)
    made = await keep_a_volume(stored, providerRef="second")
    await stored.until(lambda: stored.kept() == [made], within=12)


async def test_so_is_one_that_the_first_listing_after_a_restart_left_out(stored):
    made = await keep_a_volume(stored)
    await stored.until(stored.kept)
    stored.volumes.list = lambda *_: Page([])
    stored.restart()
    await stored.until(lambda: stored.kept() == [])
    del stored.volumes.list
    await stored.until(lambda: stored.kept() == [made], within=12)
