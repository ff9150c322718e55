import pytest

from unit.ec2.subject import subject
from vmoperator.conformance import CHECKS, Skipped


@pytest.mark.parametrize("check", CHECKS, ids=str)
async def test_the_driver_conforms(rig, cloud, check):
    try:
        await check.run(subject(rig, moving="site" in check.name))
    except Skipped as why:
        pytest.skip(str(why))
    assert cloud.leftovers() == []
