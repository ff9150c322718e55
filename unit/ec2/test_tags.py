"""Which instance our tags are for, and whether they fit among its 50."""

import pytest

from e2e.harness.ec2.cloud import AMI
from unit.ec2.rig import blueprint, token_and_tags
from vmoperator.api import names
from vmoperator.driver import Disk, Nic, Resize, Retag, Stop, TakeSnapshot
from vmoperator.drivers.ec2 import records

MADE_FROM = {"vmoperator-made-from": "x" * 99}
RECORD = "vmoperator-instance"


def test_no_tag_of_the_operator_passes_for_a_record_of_the_driver():
    tags = {key: "x" for name, key in vars(names).items() if name.endswith("_TAG")}
    assert records.shown(tags) == tags


def launch(cloud, tags):
    """As the console does."""
    root = [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 15, "DeleteOnTermination": True}}]
    (instance,) = cloud.backend.run_instances(
        AMI, 1, None, [], instance_type="t3.medium", is_instance_type_default=False,
        block_device_mappings=root, client_token="console",
    ).instances  # fmt: skip
    cloud.backend.create_tags([instance.id], dict(tags))
    return instance.id


async def adopt(rig, instance_id, name="web"):
    _, tagged = token_and_tags(name)
    return await rig.driver.update(instance_id, Retag(tagged, dict.fromkeys(tagged))), tagged


@pytest.mark.parametrize("original", ["launched", "launched by 0.1.0", "adopted"])
async def test_a_copy_with_our_tags_is_not_our_machine(rig, cloud, original):
    if original == "adopted":
        machine, _ = await adopt(rig, launch(cloud, {"Name": "web"}))
    else:
        machine = await rig.machine()
    if original == "launched by 0.1.0":
        cloud.backend.tags[machine.id].pop(RECORD, None)
    copy = launch(cloud, cloud.backend.tags[machine.id])

    assert (await rig.driver.list(machine.tags, (), None)).machines == [machine]
    assert (await rig.driver.get(copy)).tags == {"Name": "web"}
    await rig.remove(machine)
    assert await rig.driver.cancel(machine.token, machine.tags) is None
    assert [(each.id, each.state) for each in cloud.instances()] == [(copy, "running")]


@pytest.mark.parametrize("released", [False, True])
async def test_an_adopted_copy_has_nothing_of_the_original(rig, cloud, released):
    order = blueprint(MADE_FROM, data_disks=(Disk("data", 1024),))
    machine = await rig.settled(await rig.driver.create(order))
    if released:
        await rig.change(machine, Retag(dict.fromkeys(names.OWNERSHIP_TAGS)))
    copy = launch(cloud, cloud.backend.tags[machine.id])
    adopted, tagged = await adopt(rig, copy, "copy")
    assert adopted.tags == {"Name": "web", **tagged}
    assert cloud.backend.tags[copy] == {**adopted.tags, RECORD: copy}


@pytest.mark.parametrize("recorded", [True, False], ids=["now", "by 0.1.0"])
async def test_an_instance_that_was_adopted_and_resized_is_no_copy(rig, cloud, recorded):
    machine, tagged = await adopt(rig, launch(cloud, {}))
    if not recorded:
        del cloud.backend.tags[machine.id][RECORD]
    await rig.change(machine, Stop())
    assert (await rig.change(machine, Resize(2, 8192))).tags == tagged


async def test_the_most_tags_that_an_object_can_have_leave_room_for_a_snapshot(rig, cloud):
    most = {f"key-{n}": "value" for n in range(40)} | MADE_FROM | {names.ACCOUNT_TAG: "a/b"}
    nic = Nic(cloud.subnet("a"), "172.31.200.10/24")
    order = blueprint(most, data_disks=(Disk("data", 1024),), networks=(nic,))
    machine = await rig.settled(await rig.driver.create(order))
    machine = await rig.change(machine, TakeSnapshot(*token_and_tags("nightly")))
    assert (machine.tags, len(machine.snapshots)) == (order.tags, 1)
    assert len(cloud.backend.tags[machine.id]) == 50
