"""The AMIs of VirtualMachineImages."""

import pytest

from e2e.harness.ec2.cloud import REGION
from unit.ec2.rig import blueprint, image_request, rebuilding, renaming, volume_request
from vmoperator.driver import Busy, Disk, ImageDisk, Rejected, Start, names


async def test_each_disk_is_filled_from_the_copy_of_its_name_and_a_strangers_is_left_out(
    rig, cloud
):
    backend = cloud.backend
    source = await rig.machine(data_disks=(Disk("left", 1024), Disk("data", 2048)))
    source, stored = await rig.with_volume(source)
    backend.attach_volume(backend.create_volume(1, f"{REGION}a").id, source.id, "/dev/sdp")
    image = await rig.image(source)
    assert len(backend.amis[image.id].block_device_mappings) == 4

    disks = (Disk("data", 1024), Disk("new", 1024))
    clone = rig.volumes(await rig.machine(image="", image_id=image.id, data_disks=disks))
    assert {device: each.size for device, each in clone.items()} == {
        "/dev/xvda": 15,
        "/dev/sdg": 2,
        "/dev/sdi": 1,
    }
    volume = await rig.volume(volume_request(source=ImageDisk(image.id, "stored")))
    filled = (clone["/dev/sdg"], backend.volumes[volume.id])
    origins = [backend.snapshots[each.snapshot_id].volume_id for each in filled]
    assert origins == [rig.volumes(source)["/dev/sdg"].id, stored.id]


async def test_a_volume_that_went_just_before_the_copy_is_not_among_its_disks(rig, cloud):
    source, _ = await rig.with_volume(await rig.machine(data_disks=(Disk("data", 1024),)))
    image = await rig.image(source)
    assert {disk.name for disk in image.disks} == {"data", "stored"}
    ami = cloud.backend.amis[image.id]
    ami.copied_disks = [each for each in ami.copied_disks if each["DeviceName"] != "/dev/sdg"]
    assert (await rig.driver.images.get(image.id)).disks == (Disk("data", 1024),)


async def test_a_repeat_that_sees_no_image_makes_no_second(rig, cloud):
    request = image_request(await rig.machine())
    before = cloud.lag.moment()
    image = await rig.driver.images.create(request)
    made = cloud.leftovers()
    cloud.lag.fall_back_to(before, reads=2)
    assert (await rig.open().images.create(request)).id == image.id
    assert (len(cloud.sent("CreateImage")), cloud.leftovers()) == (2, made)


async def test_a_copy_holds_its_machine_until_it_fails(rig, cloud):
    machine = await rig.stopped()
    before, cloud.work.stuck = cloud.leftovers(), True
    image = await rig.driver.images.create(image_request(machine))
    assert (image.phase, image.disk_mib) == ("Creating", machine.disk_mib)
    for call in (rig.driver.delete(machine.id), rig.driver.update(machine.id, rebuilding(machine))):
        with pytest.raises(Busy, match="still making an image"):
            await call

    part = cloud.backend.snapshots.popitem()[1]  # as before EC2 has begun it
    assert (await rig.driver.images.get(image.id)).progress == 0
    for call in (rig.driver.update(machine.id, Start()), rig.driver.images.delete(image.id)):
        with pytest.raises(Busy):
            await call
    cloud.backend.snapshots[part.id], part.status = part, "error"
    assert (await rig.driver.images.get(image.id)).phase == "Failed"

    cloud.backend.deregister_image(image.id)  # as EC2 does with one that has failed
    await rig.driver.images.cancel(image.token, image.tags)
    assert cloud.leftovers() == before


async def test_an_image_in_use_or_renamed_stays_and_no_other_namespace_boots_it(rig, cloud):
    image, images = await rig.image(await rig.machine()), rig.driver.images
    with pytest.raises(Rejected, match="another namespace"):
        await rig.driver.create(blueprint({names.NAMESPACE_TAG: "other"}, image=image.id))

    cloud.work.stuck = True
    await rig.driver.create(blueprint(image="", image_id=image.id))
    with pytest.raises(Busy, match="being made from"):
        await images.delete(image.id)

    before = cloud.leftovers()
    await images.update(image.id, renaming(image))
    await images.cancel(image.token, image.tags)
    assert cloud.leftovers() == before
