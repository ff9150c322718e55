"""A dry run of a launch."""

import pytest

from unit.ec2.rig import blueprint
from vmoperator.driver import CredentialsRejected, Nic, Rejected


async def test_aws_is_asked_with_dry_run_and_not_with_the_token(rig):
    order = blueprint()
    await rig.driver.dry_run(order)
    [sent] = rig.cloud.sent("RunInstances")
    assert (sent["DryRun"], rig.cloud.leftovers()) == ("true", [])
    assert sent["ClientToken"] != order.token

    await rig.driver.create(order)
    launched = rig.cloud.sent("RunInstances")[1]
    assert sent == launched | {"DryRun": "true", "ClientToken": sent["ClientToken"]}


@pytest.mark.parametrize(
    "fields",
    [
        {"image": "debain-12"},
        {"image": "ami-0000000000000dead"},
        {"networks": (Nic("subnet-0000dead"),)},
        {"cpu": 400},
        {"profile": {"instanceProfile": "unknown"}},
    ],
    ids=str,
)
async def test_it_is_refused_as_the_create_is(rig, fields):
    with pytest.raises(Rejected) as tried:
        await rig.driver.dry_run(blueprint(**fields))
    with pytest.raises(Rejected) as made:
        await rig.driver.create(blueprint(**fields))
    assert str(tried.value) == str(made.value)


async def test_a_launch_that_iam_forbids_does_not_pass(rig):
    rig.cloud.fail("RunInstances", "UnauthorizedOperation", 403)
    with pytest.raises(CredentialsRejected, match="ec2:RunInstances"):
        await rig.driver.dry_run(blueprint())
