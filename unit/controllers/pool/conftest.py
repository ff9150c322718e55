"""Pools under the simulation's checks of their promises."""

import pytest

from unit.controllers.pool.rig import reaches
from unit.simulation.pool_promises import PoolPromises
from unit.simulation.promises import Promises
from unit.simulation.quotas import Quotas


@pytest.fixture
def kept(world):
    promises = Promises(world, [world.provider])
    yield PoolPromises(world, promises)
    assert promises.broken == []


@pytest.fixture
async def three(world, kept):
    world.add_pool()
    await reaches(world, "MembersReady")
    return world


@pytest.fixture
async def tenant(shared):
    """A running operator, and a quota of 8 cpu."""
    promises = Promises(shared, [shared.provider])
    PoolPromises(shared, promises)
    Quotas(shared, promises, [shared.provider])
    shared.add_config(quota={"cpu": 8})
    shared.start()
    yield shared
    assert promises.broken == []
