"""A copy has all the volumes of its machine, whatever is detached meanwhile, or is Incomplete."""

from asyncio import sleep

import pytest

from unit.controllers.test_images import FROM_BACKUP, good
from unit.fakes.process import Fate
from vmoperator.api.changes import Detach
from vmoperator.api.snapshots import SCHEDULES
from vmoperator.api.virtualmachineimage import IMAGES
from vmoperator.api.virtualmachinevolume import VOLUMES
from vmoperator.driver.errors import Busy


async def test_a_swap_of_volumes_that_must_wait_stops_no_backup(database):
    wanted = [{"name": "data", "volumeRef": "next"}]
    database.add_volume("next")
    database.add_vm("other", volumes=wanted)
    await database.reaches("Running", "other")
    database.edit(volumes=wanted)
    await database.reaches("VolumeInUse")
    database.add_image()
    status = (await database.reaches("ImageReady", "backup", IMAGES))["status"]
    assert [disk["name"] for disk in status["disks"]] == ["data"]


@pytest.mark.parametrize("renamed", [False, True])
async def test_a_detach_does_not_overtake_the_request_for_a_copy(database, renamed):
    sent = database.fault(Fate(arrives_after=8), "create")
    database.add_image()
    await database.until(lambda: sent)
    name = "heir" if renamed else "web"
    database.add_vm(name, renamedFrom="web") if renamed else database.edit(volumes=[])
    await database.reaches("WaitingForImage", name)
    status = (await database.reaches("ImageReady", "backup", IMAGES))["status"]
    assert [disk["name"] for disk in status["disks"]] == ["data"]
    await database.reaches("Running", name, within=9)
    assert database.machine.volumes == ()


async def test_nor_that_of_one_whose_status_still_says_that_it_waits(database):
    database.edit(volumes=[{"name": name, "volumeRef": name} for name in ("data", "wal")])
    database.add_image()
    await database.reaches("WaitingForMachine", "backup", IMAGES)
    sent = database.fault(Fate(arrives_after=8), "create")
    database.edit(volumes=[{"name": "data", "volumeRef": "data"}])
    await database.until(lambda: sent)
    database.edit(volumes=[])
    status = (await database.reaches("ImageReady", "backup", IMAGES))["status"]
    assert [disk["name"] for disk in status["disks"]] == ["data"]


async def test_a_rename_does_not_wait_for_a_copy_that_waits_for_the_machine(database):
    database.fault(Fate(error=Busy("Locked.", retry_after=5)), "create", times=1000)
    database.add_image()
    await database.reaches("WaitingForProvider", "backup", IMAGES)
    database.edit(volumes=[{"name": name, "volumeRef": name} for name in ("data", "wal")])
    await database.reaches("WaitingForMachine", "backup", IMAGES)
    database.add_vm("heir", renamedFrom="web", volumes=[{"name": "data", "volumeRef": "data"}])
    await database.reaches("Running", "heir")


async def test_a_dead_leaders_request_for_a_copy_does_not_land_in_a_swap(database):
    sent = database.fault(Fate(arrives_after=5), "create")
    database.add_image()
    await database.until(lambda: sent)
    database.fault(Fate(), "update")  # The detach is prompt, and the attach is not.
    database.fault(Fate(arrives_after=8), "update")
    database.edit(volumes=[{"name": "wal", "volumeRef": "data"}])
    database.restart()
    status = (await database.reaches("ImageReady", "backup", IMAGES, within=200))["status"]
    assert [disk["name"] for disk in status["disks"]] == ["data"]
    await database.reaches("Running")
    assert len(database.images.machines) == 1


async def test_no_copy_begins_while_a_volume_makes_way_for_another(database):
    database.add_volume("next")
    wanted = (await database.reaches("VolumeReady", "next", VOLUMES))["status"]["id"]
    database.fault(Fate(error=Busy("Locked.", retry_after=5)), "update", times=3)
    database.edit(volumes=[{"name": "data", "volumeRef": "next"}])
    database.add_image()
    await database.reaches("WaitingForMachine", "backup", IMAGES)
    await database.reaches("ImageReady", "backup", IMAGES, within=120)
    assert [each.volume_id for each in database.machine.volumes] == [wanted]


async def detach_by_hand_before_the_next_copy(world):
    sent = world.fault(Fate(arrives_after=0.5), "create")
    await world.until(lambda: sent, 70)
    world.fault(Fate(arrives_after=5), "update")  # The operator attaches it again, but too late.
    world.provider.update(world.machine.id, Detach(world.machine.volumes[0].volume_id))


async def test_a_copy_that_lacks_a_volume_says_so_and_its_other_disks_can_be_used(database):
    database.add_image()
    await detach_by_hand_before_the_next_copy(database)
    status = (await database.reaches("ImageIncomplete", "backup", IMAGES))["status"]
    assert (status["phase"], status.get("disks", [])) == ("Incomplete", [])
    database.add_vm("clone", **FROM_BACKUP)
    clone = (await database.reaches("Running", "clone"))["status"]["id"]
    assert database.provider.contents[clone] == ("system",)
    database.delete("backup", IMAGES)
    await database.gone("backup", IMAGES)
    assert database.images.machines == []


async def test_a_copy_that_lacks_a_volume_pushes_no_good_one_out(database):
    database.add_schedule(schedule="* * * * *", make="Image", keep=1)
    (first,) = await database.until(lambda: good(database), 120)
    await detach_by_hand_before_the_next_copy(database)
    status = (await database.reaches("LastSnapshotStalled", "nightly", SCHEDULES))["status"]
    await sleep(5)
    assert (good(database), status["lastSnapshot"]) == ([first], first)
    assert len(database.images.machines) == 2
    await database.until(lambda: first not in good(database), 120)
    await database.until(lambda: len(database.images.machines) == 1, 20)
    assert [disk.name for disk in database.images.machines[0].disks] == ["data"]


async def test_a_copy_that_goes_ahead_of_a_detach_must_still_have_the_other_volumes(database):
    database.add_volume("wal")
    data, wal = ({"name": name, "volumeRef": name} for name in ("data", "wal"))
    database.edit(volumes=[data, wal])
    await database.until(lambda: len(database.machine.volumes) == 2)
    locked = Fate(error=Busy("Locked.", retry_after=20))
    database.fault(locked, "create", times=6)
    database.add_image()
    await database.reaches("WaitingForProvider", "backup", IMAGES)
    database.edit(volumes=[data])
    database.fault(locked, "update", times=30)
    database.provider.update(database.machine.id, Detach(database.volumes.machines[0].id))
    status = (await database.reaches("ImageIncomplete", "backup", IMAGES, within=300))["status"]
    assert [disk["name"] for disk in status["disks"]] == ["wal"]
