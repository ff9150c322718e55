"""An image outlives its machine, fills new ones, and stays while it is needed."""

from asyncio import sleep
from functools import partial

import pytest

from e2e.harness.metrics import Scrape
from unit.fakes.process import Fate
from unit.fakes.world import NAMESPACE, ready
from vmoperator.api import names
from vmoperator.api.pool import POOLS
from vmoperator.api.snapshots import SCHEDULES
from vmoperator.api.virtualmachine import VIRTUAL_MACHINES
from vmoperator.api.virtualmachineimage import IMAGES
from vmoperator.api.virtualmachinevolume import VOLUMES
from vmoperator.driver.errors import Busy, Rejected
from vmoperator.kinds.image import source

SOURCE = {"imageRef": "backup", "disk": "data"}
FROM_BACKUP = {"image": None, "imageRef": "backup"}


@pytest.fixture
async def saved(database):
    database.add_image()
    await database.reaches("ImageReady", "backup", IMAGES)
    return database


def good(world):
    found = (i for i in world.all(IMAGES) if i["status"].get("phase") == "Ready")
    return sorted(image["metadata"]["name"] for image in found)


async def test_status_says_what_it_holds_and_how_far_it_is(database):
    database.add_image()
    assert (await database.reaches("Provisioning", "backup", IMAGES))["status"]["progress"] == "0%"
    status = (await database.reaches("ImageReady", "backup", IMAGES))["status"]
    assert status["disks"] == [{"name": "data", "size": "10Gi"}]
    assert (status["disk"], status["size"]) == ("1Gi", "11Gi")
    assert (status["consistency"], "progress" in status) == ("CrashConsistent", False)
    assert status["creationTime"] >= database.get("backup", IMAGES)["metadata"]["creationTimestamp"]


@pytest.mark.parametrize("what", ["deletion", "rebuild"])
async def test_a_copy_that_must_be_asked_for_again_shows_progress_and_keeps_the_disks(
    database, what
):
    database.fault(Fate(error=Busy("Copying.", retry_after=5, progress=42)), "create", times=20)
    database.add_image()
    database.delete() if what == "deletion" else database.edit(
        image="new", rebuildPolicy="OnChange"
    )
    await database.reaches("WaitingForImage")
    status = (await database.reaches("WaitingForProvider", "backup", IMAGES))["status"]
    assert (status["phase"], status["progress"]) == ("Creating", "40%")
    made = (await database.reaches("ImageReady", "backup", IMAGES, within=110))["status"]["id"]
    assert database.images.contents[made, ""] == ("system",)
    await (database.gone(within=5) if what == "deletion" else database.reaches("Running", within=9))


async def test_machine_and_volume_come_back_under_their_own_names(saved):
    saved.patch("data", VOLUMES, spec={"deletionPolicy": "Delete"})
    saved.delete()
    saved.delete("data", VOLUMES)
    await saved.gone("data", VOLUMES)
    await saved.gone()
    saved.add_volume(source=SOURCE)
    saved.add_vm(volumes=[{"name": "data", "volumeRef": "data"}], **FROM_BACKUP)
    await saved.reaches("Running")
    assert saved.provider.contents[saved.machine.id] == ("system",)
    assert saved.volumes.contents[saved.machine.volumes[0].volume_id] == ("rows",)
    assert len(saved.images.records) == 1


async def test_a_clone_gets_the_data_disks_that_it_names(saved):
    saved.add_vm("clone", dataDisks=[{"name": "data", "size": "1Gi"}], **FROM_BACKUP)
    status = (await saved.reaches("Running", "clone"))["status"]
    assert saved.provider.contents[status["id"], "data"] == ("rows",)
    assert status["dataDisks"] == [{"name": "data", "size": "10Gi"}]


@pytest.mark.parametrize(
    ("spec", "reason", "says"),
    [
        ({"source": SOURCE | {"imageRef": "typo"}}, "ImageNotFound", '"typo"'),
        ({"source": SOURCE | {"disk": "typo"}}, "ImageUnusable", "it has data"),
        ({"source": SOURCE, "size": "9Gi"}, "ImageUnusable", "has 10Gi"),
    ],
)
async def test_a_source_that_cannot_work_makes_no_volume(saved, spec, reason, says):
    saved.add_volume("copy", **spec)
    assert says in ready(await saved.reaches(reason, "copy", VOLUMES))["message"]
    assert len(saved.volumes.records) == 1


async def test_a_kept_volume_does_not_pass_for_a_restore_and_is_not_deleted_for_one(saved):
    saved.delete()
    saved.delete("data", VOLUMES)
    await saved.gone("data", VOLUMES)
    await saved.gone()
    saved.add_volume(source=SOURCE, deletionPolicy="Delete")
    saved.add_vm(volumes=[{"name": "data", "volumeRef": "data"}])
    await saved.reaches("SpecMismatch", "data", VOLUMES)
    await saved.reaches("VolumeUnusable")
    saved.delete("data", VOLUMES)
    await saved.gone("data", VOLUMES)
    assert len(saved.volumes.machines) == 1


async def test_a_kept_image_does_not_pass_for_one_of_another_machine(saved):
    saved.patch("backup", IMAGES, spec={"deletionPolicy": "Retain"})
    saved.delete("backup", IMAGES)
    await saved.until(saved.kept)
    saved.add_image(of="other")
    await saved.reaches("SpecMismatch", "backup", IMAGES)
    saved.delete("backup", IMAGES)
    await saved.gone("backup", IMAGES)
    assert len(saved.images.machines) == 1


async def test_it_outlives_its_namespace_and_needs_no_machine_to_come_back(saved):
    made = saved.get("backup", IMAGES)["status"]
    saved.delete_namespace()
    await saved.until(lambda: NAMESPACE not in saved.server.terminating)
    saved.add_image(of=None)
    saved.add_image("never-made", of=None)
    saved.add_vm(**FROM_BACKUP)
    saved.add_config()
    await saved.reaches("Running")
    await saved.reaches("ImageNotFound", "never-made", IMAGES)
    back = saved.get("backup", IMAGES)["status"]
    assert (back["id"], back["creationTime"]) == (made["id"], made["creationTime"])


async def test_it_uses_the_provider_of_its_machine(stored):
    stored.add_image()
    await stored.reaches("VirtualMachineNotFound", "backup", IMAGES)
    stored.add_config("second")
    stored.add_vm(providerRef="second")
    status = (await stored.reaches("ImageReady", "backup", IMAGES))["status"]
    assert status["intent"]["providerRef"] == "second"
    stored.add_image("misplaced", providerRef="default")
    await stored.reaches("SpecMismatch", "misplaced", IMAGES)


async def test_none_is_made_of_a_paused_machine_or_one_without_its_volumes(database):
    database.edit(management="Paused", volumes=[{"name": "wal", "volumeRef": "wal"}])
    database.add_image()
    await database.reaches("NotManaged", "backup", IMAGES)
    database.edit(management="Full")
    await database.reaches("WaitingForMachine", "backup", IMAGES)
    await sleep(30)
    assert database.images.records == {}


async def test_one_that_was_refused_or_lost_is_never_made_again(saved):
    saved.images.vanish(saved.images.machines[0].id)
    await saved.reaches("ImageLost", "backup", IMAGES)
    saved.fault(Fate(error=Rejected("No.")), "create")
    saved.add_image("refused")
    assert (await saved.reaches("ProviderRejected", "refused", IMAGES))["status"][
        "phase"
    ] == "Failed"
    saved.patch("refused", IMAGES, spec={"deletionPolicy": "Retain"})
    saved.restart()
    await sleep(120)
    assert ready(saved.get("refused", IMAGES))["reason"] == "ProviderRejected"
    assert len(saved.images.records) == 1


async def test_its_deletion_waits_until_a_machine_is_made_from_it(saved):
    saved.add_vm("clone", userDataSecretRef={"name": "absent"}, **FROM_BACKUP)
    await saved.reaches("UserDataNotFound", "clone")
    saved.delete("backup", IMAGES)
    assert '"clone"' in ready(await saved.reaches("ImageInUse", "backup", IMAGES))["message"]
    saved.edit("clone", userDataSecretRef=None)
    await saved.gone("backup", IMAGES, within=8)
    await sleep(30)
    assert (ready(saved.get("clone"))["reason"], saved.images.machines) == ("Running", [])


@pytest.mark.parametrize("user", ["pool", "recreate", "volume", "rebuild"])
async def test_it_stays_for_whatever_is_going_to_need_it(saved, user):
    saved.add_volume("made", source=SOURCE)
    await saved.reaches("VolumeReady", "made", VOLUMES)
    if user == "pool":
        saved.add_pool(template=FROM_BACKUP, replicas=1)
        await saved.reaches("MembersReady", "pool", POOLS)
    elif user == "recreate":
        saved.add_vm("user", missingPolicy="Recreate", **FROM_BACKUP)
        await saved.reaches("Running", "user")
    elif user == "volume":
        saved.add_volume("user", source=SOURCE, size="1Gi")
    else:
        saved.edit(rebuildPolicy="OnChange", resizePolicy="WhenStopped", **FROM_BACKUP)
    saved.delete("backup", IMAGES)
    await sleep(60)
    assert ready(saved.get("backup", IMAGES))["reason"] == "ImageInUse"
    saved.delete(
        *{"pool": ["pool", POOLS], "volume": ["user", VOLUMES], "rebuild": []}.get(user, ["user"])
    )
    await saved.gone("backup", IMAGES, within=8)


async def test_failed_backups_push_no_good_one_out_and_the_age_shows_it(database):
    database.add_schedule(schedule="* * * * *", make="Image", keep=2)
    await sleep(200)
    kept = good(database)
    assert len(kept) == len(database.images.machines) == 2
    database.images.copies_fail = True
    await sleep(300)
    status = (await database.reaches("LastSnapshotStalled", "nightly", SCHEDULES))["status"]
    assert (good(database), len(database.all(IMAGES))) == (kept, 3)
    newest = database.get(kept[-1], IMAGES)["status"]
    assert (status["lastSnapshot"], status["lastSuccessTime"]) == (kept[-1], newest["creationTime"])
    scrape = Scrape(database.running[0].replica.metrics().decode())
    (success,), (due,) = (
        scrape.series(f"vmoperator_schedule_last_{what}_age_seconds")
        for what in ("success", "schedule")
    )
    assert (success.labels, 300 < success.value < 360) == ({"schedule": "team/nightly"}, True)
    assert success.value - due.value == pytest.approx(300)


async def test_a_schedule_prunes_no_protected_image(database):
    database.add_schedule(schedule="* * * * *", make="Image", keep=1)
    (first,) = await database.until(lambda: good(database), 120)
    assert source.recorded_in(database.get(first, IMAGES))["memory"] == "4Gi"
    database.patch(first, IMAGES, spec={"deletionProtection": True})
    await sleep(190)
    assert (len(good(database)), good(database)[0]) == (2, first)


async def test_a_tag_that_is_no_time_spoils_no_status(saved):
    (image,) = saved.images.machines
    saved.images.tamper(image.id, tags=image.tags | {names.CREATED_TAG: "noon"})
    await saved.until(lambda: "creationTime" not in saved.get("backup", IMAGES)["status"])
    assert ready(saved.get("backup", IMAGES))["reason"] == "ImageReady"


async def test_it_stays_for_a_volume_that_the_watch_has_not_brought(saved):
    saved.running[0].lag_of[VOLUMES] = 20
    saved.add_volume("copy", source=SOURCE)
    saved.delete("backup", IMAGES)
    await saved.reaches("VolumeReady", "copy", VOLUMES)


@pytest.mark.parametrize("what", ["deletion", "rebuild"])
async def test_the_disks_stay_for_a_backup_that_the_watch_has_not_brought(database, what):
    database.running[0].lag_of[IMAGES] = 20
    database.add_image()
    database.delete() if what == "deletion" else database.edit(
        image="new", rebuildPolicy="OnChange"
    )
    made = (await database.reaches("ImageReady", "backup", IMAGES))["status"]["id"]
    assert database.images.contents[made, ""] == ("system",)


async def test_an_old_restore_does_not_pass_for_one_from_a_new_image_of_the_same_name(saved):
    async def make_anew(name, kind, add):
        saved.delete(name, kind)
        await saved.gone(name, kind)
        await sleep(2)
        add()

    restore = partial(saved.add_volume, "copy", source=SOURCE)
    restore()
    await saved.reaches("VolumeReady", "copy", VOLUMES)
    await make_anew("copy", VOLUMES, restore)
    assert "earlier object" in ready(await saved.reaches("VolumeReady", "copy", VOLUMES))["message"]
    await make_anew("backup", IMAGES, saved.add_image)
    await sleep(30)
    assert ready(saved.get("copy", VOLUMES))["reason"] == "VolumeReady"
    await make_anew("copy", VOLUMES, restore)
    await saved.reaches("SpecMismatch", "copy", VOLUMES)


@pytest.mark.parametrize("kind", [VIRTUAL_MACHINES, VOLUMES], ids=["machine", "volume"])
async def test_a_create_that_was_refused_as_its_image_lapsed_is_tried_again(saved, kind):
    saved.fault(Fate(error=Rejected("No such image.")), "create")
    saved.add_volume("new", source=SOURCE) if kind == VOLUMES else saved.add_vm(
        "new", **FROM_BACKUP
    )
    await saved.reaches("ProviderRejected", "new", kind)
    saved.images.lapse([saved.images.machines[0].id], 25)
    await saved.reaches("WaitingForImage", "new", kind)
    await saved.until(lambda: ready(saved.get("new", kind)).get("status") == "True")
