import pytest

from unit.ec2.subject import run
from vmoperator.conformance import CHECKS


@pytest.mark.parametrize("check", CHECKS, ids=str)
async def test_the_driver_conforms(rig, check):
    await run(check, rig)
