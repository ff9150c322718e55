"""A transition that lasts, such as an EBS snapshot, must not use up a provider's rate limit."""

from asyncio import sleep

import pytest


@pytest.fixture
async def waiting(bare):
    """One machine takes 1000 s to come up, and no full poll helps."""
    bare.provider.delay = 1000
    bare.add_config(pollInterval="1h")
    bare.start()
    bare.add_vm()
    await bare.reaches("Provisioning")
    return bare


async def listings_in(world, seconds):
    before = world.provider_calls().count("list")
    await sleep(seconds)
    return world.provider_calls().count("list") - before


async def test_the_poll_slows_after_half_a_minute_and_still_sees_the_end(waiting):
    assert await listings_in(waiting, 30) >= 55
    await sleep(120)
    assert 75 <= await listings_in(waiting, 800) <= 81
    await waiting.reaches("Running", within=62)


async def test_a_new_transition_is_polled_at_full_pace_beside_a_long_one(waiting):
    await sleep(300)
    waiting.provider.delay = 1
    for name in ("second", "third", "fourth"):
        waiting.add_vm(name)
        await waiting.reaches("Running", name, within=2.5)
        await sleep(203)
