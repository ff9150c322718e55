"""Volumes and images count towards a namespace's storage quota, and are its alone."""

from asyncio import sleep

import pytest

from unit.fakes.process import Fate
from unit.fakes.storage import add_storage
from unit.fakes.world import ready
from vmoperator.api import names
from vmoperator.api.providerconfig import PROVIDER_CONFIGS
from vmoperator.api.virtualmachineimage import IMAGES
from vmoperator.api.virtualmachinevolume import VOLUMES
from vmoperator.framework.objects import Key

DATA = [{"name": "data", "volumeRef": "data"}]


@pytest.fixture
async def limited(shared):
    shared.volumes, shared.images = add_storage(shared.provider)
    shared.add_config(quota={"storage": "25Gi", "machines": 2})
    shared.start()
    return shared


async def uses(world, size):
    def storage():
        rows = world.get("default", PROVIDER_CONFIGS)["status"].get("usage", ())
        return next((row.get("storage") for row in rows if row["namespace"] == "team"), None)

    await world.until(lambda: storage() == size, 200)


def total(world):
    return sum(each.size_mib for each in (*world.volumes.machines, *world.images.machines)) / 1024


@pytest.mark.parametrize("fate", [Fate(), Fate(crash="after"), Fate(arrives_after=30)])
async def test_a_burst_never_passes_it(limited, fate):
    limited.fault(fate, "create")
    for name in "abcde":
        limited.add_volume(name)
    await sleep(2)
    limited.restart()
    await sleep(200)
    reasons = sorted(ready(each)["reason"] for each in limited.all(VOLUMES))
    assert (total(limited), reasons) == (20, ["QuotaExceeded"] * 3 + ["VolumeReady"] * 2)
    await uses(limited, "20Gi")


async def test_growth_waits_and_a_kept_volume_counts_until_it_is_deleted(limited):
    limited.add_volume()
    limited.add_volume("old")
    await uses(limited, "20Gi")
    await limited.reaches("VolumeReady", "old", VOLUMES)
    limited.delete("old", VOLUMES)
    limited.patch("data", VOLUMES, spec={"size": "20Gi"})
    await sleep(200)
    assert "storage: used 10Gi, asked 20Gi" in ready(limited.get("data", VOLUMES))["message"]
    limited.add_volume("old", deletionPolicy="Delete")
    await limited.reaches("VolumeReady", "old", VOLUMES)
    limited.delete("old", VOLUMES)
    await limited.reaches("VolumeReady", "data", VOLUMES, within=10)
    assert total(limited) == 20


async def test_an_image_counts_with_all_its_disks_and_needs_no_place_in_the_catalogue(limited):
    limited.add_volume()
    limited.add_vm("data", volumes=DATA)
    limited.add_image(of="data")
    await limited.reaches("ImageReady", "backup", IMAGES)
    await uses(limited, "21Gi")
    assert limited.usage() == (1, 2, "4Gi")
    limited.add_image("second", of="data")
    await limited.reaches("QuotaExceeded", "second", IMAGES)
    limited.add_vm("clone", image=None, imageRef="backup")
    await limited.reaches("Running", "clone")
    limited.delete("backup", IMAGES)
    await limited.reaches("ImageReady", "second", IMAGES, within=10)


async def test_an_image_that_waits_for_quota_holds_no_detach_back(limited):
    limited.add_volume(size="20Gi")
    limited.add_vm(volumes=DATA)
    limited.add_image()
    await limited.reaches("QuotaExceeded", "backup", IMAGES)
    limited.edit(volumes=[])
    await limited.until(lambda: limited.machine.volumes == (), within=5)
    await limited.reaches("ImageReady", "backup", IMAGES)


async def test_a_volume_from_another_config_counts_whole_once_it_grows(limited):
    limited.add_volume()
    await limited.reaches("VolumeReady", "data", VOLUMES)
    (volume,) = limited.volumes.machines
    limited.volumes.tamper(volume.id, tags=volume.owner.ownership_tags(volume.token))
    await sleep(15)
    limited.patch("data", VOLUMES, spec={"size": "15Gi"})
    await limited.reaches("VolumeReady", "data", VOLUMES)
    assert limited.changes() == ["Retag", "GrowVolume"]


async def test_a_tenant_can_name_only_its_own_even_with_a_forged_record(limited):
    limited.add_volume()
    limited.add_vm()
    limited.add_image()
    theirs = await limited.reaches("VolumeReady", "data", VOLUMES)
    await limited.reaches("ImageReady", "backup", IMAGES)
    limited.add_vm("other/image", image=None, imageRef="backup")
    limited.add_vm("other/by-id", image=limited.images.machines[0].id)
    limited.add_vm("other/renamed", renamedFrom="web")
    limited.add(
        VOLUMES,
        "other/data",
        {"annotations": theirs["metadata"]["annotations"]},
        spec=theirs["spec"] | {"size": "30Gi"},
    )
    limited.server.patch(VOLUMES, Key("other", "data"), {"status": theirs["status"]}, status=True)
    limited.add_vm("other/volume", volumes=DATA)
    await sleep(60)
    reasons = [
        ready(limited.get(f"other/{n}"))["reason"] for n in ("image", "by-id", "renamed", "volume")
    ]
    assert reasons == ["ImageNotFound", "NotOffered", "RenameRefused", "VolumeUnusable"]
    assert (limited.changes(), limited.machine.tags[names.NAMESPACE_TAG]) == ([], "team")


async def test_a_namespace_without_access_makes_rebuilds_and_renames_nothing(limited):
    limited.add_vm(rebuildPolicy="OnChange")
    await limited.reaches("Running")
    limited.set_access(False)
    limited.add_volume()
    limited.edit(image="debian-13")
    await limited.reaches("NamespaceNotAllowed")
    limited.add_vm("db", renamedFrom="web")
    await limited.reaches("NamespaceNotAllowed", "db")
    limited.add_image()
    for name, kind in (("data", VOLUMES), ("backup", IMAGES)):
        await limited.reaches("NamespaceNotAllowed", name, kind)
    assert (limited.changes(), total(limited)) == ([], 0)


async def test_a_rename_needs_no_quota(limited):
    limited.set_quota({"machines": 1})
    limited.add_vm()
    await limited.reaches("Running")
    limited.add_vm("db", renamedFrom="web")
    limited.delete()
    await limited.reaches("Running", "db", within=5)
    await sleep(200)
    assert limited.usage() == (1, 2, "4Gi")
