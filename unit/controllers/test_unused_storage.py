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


@pytest.fixture
async def unseen(stored):
    """A kept volume that has turned up at the provider since the volumes were last listed."""
    stored.add_volume()
    made = await stored.reaches("VolumeReady", "data", VOLUMES)
    stored.delete("data", VOLUMES)
    await stored.gone("data", VOLUMES)
    stored.volumes.list = lambda *_: Page([])
    stored.restart()
    await sleep(65)
    del stored.volumes.list
    assert stored.kept() == []
    return made["status"]["id"]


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


async def test_a_volume_that_waits_keeps_to_the_backoff_of_a_failing_poll(stored, unseen):
    failed = stored.fault(Fate(error=Unreachable("It is down.")), times=1000)
    stored.add_volume()
    await sleep(60)
    assert len(failed) < 15
    stored.faults.clear()
    assert (await stored.reaches("VolumeReady", "data", VOLUMES))["status"]["id"] == unseen


async def test_one_that_no_object_needs_is_reported_in_the_end_and_then_polled(stored, unseen):
    await stored.until(lambda: stored.kept() == [unseen], within=UNUSED_INTERVAL, step=5)
    assert await listings_in_a_poll(stored) == 2
