"""A volume has a life of its own, and one machine at a time."""

from asyncio import sleep
from dataclasses import replace

import pytest

from unit.fakes.process import Fate
from unit.fakes.storage import add_storage
from unit.fakes.world import NAMESPACE, key, ready
from vmoperator.api.machine import Capability
from vmoperator.api.snapshots import RESTORES, SNAPSHOTS
from vmoperator.api.virtualmachinevolume import VOLUMES
from vmoperator.driver.errors import Busy, Rejected

DATA = [{"name": "data", "volumeRef": "data"}]


def volume(world, name="data"):
    return world.volumes.get(world.get(name, VOLUMES)["status"]["id"])


def attached(world, name="web"):
    machine = world.provider.get(world.get(name)["status"]["id"])
    return {each.name: each.volume_id for each in machine.volumes}


async def attached_to(world, holder, name="data"):
    await world.until(lambda: world.get(name, VOLUMES)["status"].get("attachedTo") == holder, 5)


def opened(world, lacks=(), **traits):
    world.provider.lacks = set(lacks)
    vars(world.provider).update(traits)
    world.volumes, world.images = add_storage(world.provider)
    world.add_config()
    world.start()
    return world


async def test_a_machine_first_boots_with_its_volume(database):
    assert database.changes() == ["Attach", "Start"]
    assert database.get()["status"]["volumes"] == [{"name": "data", "id": volume(database).id}]
    await attached_to(database, "web")
    assert "DriftCorrected" not in database.events()


async def test_where_each_new_machine_boots_it_is_not_stopped_for_its_volume(bare):
    opened(bare, boots_at_create=True).add_volume()
    bare.add_vm(volumes=DATA)
    await bare.reaches("Running")
    assert bare.changes() == ["Attach"]


async def test_it_grows_while_attached_and_a_refusal_is_not_repeated(database):
    database.patch("data", VOLUMES, spec={"size": "20Gi"})
    status = (await database.reaches("VolumeReady", "data", VOLUMES))["status"]
    assert (status["size"], volume(database).size_mib) == ("20Gi", 20480)
    database.patch("data", VOLUMES, spec={"size": "63Ti"})
    await database.reaches("ProviderRejected", "data", VOLUMES)
    mark = len(database.calls)
    database.restart()
    await sleep(60)
    assert database.changes(mark) == database.writes(mark) == []
    assert ready(database.get())["reason"] == "Running"


@pytest.mark.parametrize(
    ("lacks", "changes"),
    [((), ["Detach"]), ([Capability.LIVE_ATTACH], ["Stop", "Detach", "Start"])],
)
async def test_it_is_detached_live_where_that_can_be(bare, lacks, changes):
    opened(bare, lacks).add_volume()
    bare.add_vm(volumes=DATA)
    await bare.reaches("Running")
    mark = len(bare.calls)
    bare.edit(volumes=[])
    await bare.reaches("Running")
    assert bare.changes(mark) == changes
    await attached_to(bare, None)


async def test_it_outlives_its_machine_and_the_next_one_gets_it(database):
    database.delete()
    database.add_vm("next", volumes=DATA)
    await database.reaches("Running", "next", within=8)
    assert attached(database, "next") == {"data": volume(database).id}
    assert database.volumes.contents[volume(database).id] == ("rows",)


async def test_a_second_machine_waits_until_the_first_lets_go(database):
    database.add_vm("other", volumes=DATA)
    await database.reaches("VolumeInUse", "other")
    assert len(database.provider.records) == 1
    database.edit(volumes=[])
    await database.reaches("Running", "other", within=8)
    assert (attached(database), list(attached(database, "other"))) == ({}, ["data"])


async def test_of_two_that_name_a_free_volume_the_older_gets_it(stored):
    stored.add_vm("older", volumes=DATA, providerRef="later")
    await sleep(2)
    stored.add_volume()
    stored.add_vm("newer", volumes=DATA)
    assert '"older"' in ready(await stored.reaches("VolumeInUse", "newer"))["message"]
    stored.delete("older")
    await stored.reaches("Running", "newer", within=8)


async def test_a_typo_in_a_reference_detaches_nothing(database):
    database.edit(volumes=[{"name": "data", "volumeRef": "dtaa"}], cpu=4)
    await database.reaches("VolumeNotFound")
    await database.until(lambda: (database.machine.cpu, database.machine.phase) == (4, "Running"))
    assert attached(database) == {"data": volume(database).id}


async def test_two_volumes_can_change_places(database):
    database.add_volume("wal")
    database.edit(volumes=[*DATA, {"name": "wal", "volumeRef": "wal"}])
    await database.reaches("Running")
    database.edit(
        volumes=[{"name": "data", "volumeRef": "wal"}, {"name": "wal", "volumeRef": "data"}]
    )
    await database.reaches("Running")
    assert attached(database) == {"data": volume(database, "wal").id, "wal": volume(database).id}


async def test_a_machine_that_lacks_a_volume_is_neither_started_nor_restarted(database):
    mark = len(database.calls)
    database.edit(volumes=[*DATA, {"name": "wal", "volumeRef": "wal"}], cpu=4)
    await database.reaches("VolumeNotFound")
    await sleep(30)
    assert database.changes(mark) == []
    database.edit(powerState="Stopped")
    await database.until(lambda: (database.machine.cpu, database.machine.phase) == (4, "Stopped"))
    database.edit(powerState="Running")
    await sleep(30)
    assert database.machine.phase == "Stopped"
    database.add_volume("wal")
    await database.reaches("Running")


@pytest.mark.parametrize(
    ("error", "reason"),
    [(Busy("Not now."), "WaitingForProvider"), (Rejected("No."), "ProviderRejected")],
)
async def test_an_attach_that_fails_keeps_a_new_machine_stopped(stored, error, reason):
    stored.fault(Fate(error=error), "update", times=1000)
    stored.add_volume()
    stored.add_vm(volumes=DATA)
    await stored.reaches(reason)
    await sleep(60)
    assert set(stored.changes()) == {"Attach"}


@pytest.mark.parametrize("policy", ["Retain", "Delete"])
async def test_its_deletion_waits_while_it_is_attached(database, policy):
    made = volume(database).id
    database.patch("data", VOLUMES, spec={"deletionPolicy": policy})
    database.delete("data", VOLUMES)
    assert '"web"' in ready(await database.reaches("VolumeInUse", "data", VOLUMES))["message"]
    await sleep(30)
    assert "delete" not in database.provider_calls()
    assert ready(database.get())["reason"] == "Running"
    database.edit(volumes=[])
    await database.gone("data", VOLUMES, within=5)
    assert [each.id for each in database.volumes.machines] == [made] * (policy == "Retain")


async def test_no_machine_begins_to_use_one_that_is_being_deleted(stored):
    stored.add_volume(deletionProtection=True)
    await stored.reaches("VolumeReady", "data", VOLUMES)
    stored.delete("data", VOLUMES)
    await stored.reaches("DeletionProtected", "data", VOLUMES)
    stored.add_vm(volumes=DATA)
    await stored.reaches("VolumeUnusable")
    assert stored.provider.machines == []


async def test_a_retained_one_is_listed_comes_back_and_can_be_deleted_for_good(database):
    made = volume(database).id
    database.delete()
    database.delete("data", VOLUMES)
    await database.until(lambda: database.kept() == [made])
    assert (database.orphans(), "KeptAtProvider" in database.events("data")) == ([], True)
    database.add_volume(deletionPolicy="Delete")
    assert (await database.reaches("VolumeReady", "data", VOLUMES))["status"]["id"] == made
    await database.until(lambda: database.kept() == [])
    database.delete("data", VOLUMES)
    await database.gone("data", VOLUMES)
    assert (database.volumes.machines, len(database.volumes.records)) == ([], 1)


async def test_it_outlives_its_namespace_whatever_its_policy(database):
    made = volume(database).id
    database.patch("data", VOLUMES, spec={"deletionPolicy": "Delete"})
    database.delete_namespace()
    await database.until(lambda: NAMESPACE not in database.server.terminating)
    assert database.provider.machines == []
    database.add_config()
    database.add_vm(volumes=DATA)
    database.add_volume()
    await database.reaches("Running")
    assert (attached(database), database.volumes.contents[made]) == ({"data": made}, ("rows",))


async def test_a_machine_keeps_its_volume_when_the_crd_of_volumes_goes(database):
    database.delete_crds(VOLUMES)
    await database.reaches("VolumeNotFound")
    database.edit(cpu=4)
    await database.until(lambda: (database.machine.cpu, database.machine.phase) == (4, "Running"))
    assert list(attached(database)) == ["data"]


async def test_one_that_is_lost_is_not_replaced_by_an_empty_one(stored):
    stored.add_volume()
    await stored.reaches("VolumeReady", "data", VOLUMES)
    stored.volumes.vanish(volume(stored).id)
    await stored.reaches("VolumeMissing", "data", VOLUMES)
    assert (await stored.reaches("VolumeLost", "data", VOLUMES))["status"]["phase"] == "Lost"
    stored.add_vm(volumes=DATA)
    assert "VolumeLost" in ready(await stored.reaches("VolumeUnusable"))["message"]
    assert (len(stored.volumes.records), stored.provider.machines) == (1, [])


@pytest.mark.parametrize("zone", [None, "zone-7"])
async def test_without_a_zone_it_is_made_in_that_of_its_first_machine(bare, zone):
    opened(bare, volumes_need_zone=True).add_volume()
    await bare.reaches("WaitingForFirstConsumer", "data", VOLUMES)
    bare.add_vm(volumes=DATA, zone=zone)
    bare.add_vm("younger", volumes=DATA)
    await bare.reaches("Running")
    assert volume(bare).zone == bare.machine.zone == (zone or "zone-1")
    assert bare.changes() == ["Attach", "Start"]


async def test_a_machine_is_made_in_the_zone_of_its_volume_or_not_at_all(stored):
    stored.add_volume(zone="zone-7")
    stored.add_vm(volumes=DATA, zone="zone-8")
    await stored.reaches("VolumeUnusable")
    stored.edit(zone=None)
    await stored.reaches("Running")
    assert stored.machine.zone == "zone-7"


async def test_a_kept_one_in_another_zone_is_not_used(stored):
    stored.add_volume(zone="zone-7")
    await stored.reaches("VolumeReady", "data", VOLUMES)
    stored.delete("data", VOLUMES)
    await stored.gone("data", VOLUMES)
    stored.add_volume(zone="zone-8")
    await stored.reaches("SpecMismatch", "data", VOLUMES)


async def test_a_key_goes_to_another_zone_only_once_the_first_create_must_have_landed(bare):
    provider = opened(bare, cancels=False).provider
    info = provider.info
    provider.info = lambda: replace(info(), zonal_tokens=True)
    await sleep(30)
    first = bare.fault(Fate(arrives_after=15), "create")
    bare.add_volume(zone="zone-7")
    await bare.until(lambda: first)
    bare.patch("data", VOLUMES, spec={"zone": "zone-8"})
    await bare.reaches("WaitingForRequests", "data", VOLUMES)


async def test_one_at_another_provider_is_not_used(stored):
    stored.add_config("second")
    stored.add_volume(providerRef="second")
    stored.add_vm(volumes=DATA)
    assert "another provider" in ready(await stored.reaches("VolumeUnusable"))["message"]


async def test_a_provider_that_lacks_something_stalls_the_object_untouched(running):
    running.add_volume()
    await running.reaches("Unsupported", "data", VOLUMES)
    running.edit(volumes=DATA)
    await running.reaches("Unsupported")
    running.delete("data", VOLUMES)
    await running.gone("data", VOLUMES)
    assert (running.changes(), running.provider_calls().count("create")) == ([], 1)


async def test_a_zone_needs_a_provider_with_zones(bare):
    opened(bare, [Capability.ZONE]).add_volume(zone="zone-7")
    await bare.reaches("Unsupported", "data", VOLUMES)


async def test_no_snapshot_or_restore_runs_where_it_would_take_in_a_volume(bare):
    opened(bare, [Capability.SNAPSHOTS_WITH_VOLUMES]).add_vm()
    bare.add_snapshot()
    await bare.reaches("SnapshotReady", "snap", SNAPSHOTS)
    bare.add_volume()
    bare.edit(volumes=DATA)
    await bare.reaches("Running")
    bare.add_snapshot("second")
    bare.add_restore()
    await bare.reaches("Unsupported", "second", SNAPSHOTS)
    await bare.reaches("Unsupported", "undo", RESTORES)
    assert bare.changes() == ["TakeSnapshot", "Attach"]


@pytest.mark.slow
async def test_a_thousand_settled_ones_cost_no_write_and_a_call_for_each_page(stored):
    for number in range(1000):
        stored.add_volume(f"v{number}")
    await stored.until(
        lambda: all(ready(v).get("status") == "True" for v in stored.all(VOLUMES)), 120, 5
    )
    await sleep(5)
    mark = len(stored.calls)
    stored.restart()
    await sleep(25)
    assert stored.writes(mark) == []
    # Three polls, each of the machines and two pages of volumes. The first finds no images.
    assert stored.provider_calls(mark) == ["info", *["list"] * 4] + ["info", *["list"] * 3] * 2


async def test_no_empty_one_takes_the_place_of_one_that_is_attached_and_not_shown(database):
    made = volume(database).id
    database.server.erase(VOLUMES, key("data"))
    database.volumes.lapse([made], 300)
    database.restart()
    database.add_volume()
    await database.reaches("VolumeMissing", "data", VOLUMES)
    await database.reaches("VolumeReady", "data", VOLUMES, within=400)
    assert (list(database.volumes.records), attached(database)) == ([made], {"data": made})


async def test_one_that_was_never_made_is_not_lost_in_a_restore(bare):
    opened(bare, volumes_need_zone=True).add_volume()
    await bare.reaches("WaitingForFirstConsumer", "data", VOLUMES)
    bare.restore("data", kind=VOLUMES)
    bare.add_vm(volumes=DATA)
    await bare.reaches("Running")


async def test_on_a_released_machine_it_can_be_kept_but_not_deleted(database):
    database.edit(deletionPolicy="Orphan")
    database.delete()
    await database.gone()
    database.patch("data", VOLUMES, spec={"deletionPolicy": "Delete"})
    database.delete("data", VOLUMES)
    assert "no object" in ready(await database.reaches("VolumeInUse", "data", VOLUMES))["message"]
    database.patch("data", VOLUMES, spec={"deletionPolicy": "Retain"})
    await database.gone("data", VOLUMES)
    assert len(database.machine.volumes) == 1


@pytest.mark.parametrize("refused", [False, True])
async def test_a_guest_is_shut_down_before_its_machine_is_deleted_if_that_can_be(database, refused):
    database.fault(Fate(error=Rejected("A spot instance.")), "update", times=int(refused))
    phases = []
    database.provider.watchers.append(
        lambda what, old, new: what == "delete" and phases.append(old.phase)
    )
    database.delete()
    await database.gone()
    assert phases == ["Running" if refused else "Stopped"]


async def test_data_disks_are_added_before_volumes(database):
    database.add_volume("wal")
    await database.reaches("VolumeReady", "wal", VOLUMES)
    mark, more = len(database.calls), {"name": "wal", "volumeRef": "wal"}
    database.edit(volumes=[*DATA, more], dataDisks=[{"name": "scratch", "size": "1Gi"}])
    await database.reaches("Running")
    assert database.changes(mark) == ["GrowDisks", "Attach"]


async def test_a_pause_during_a_slow_attach_holds_back_the_start(bare):
    opened(bare).add_volume()
    attaching = bare.fault(Fate(arrives_after=5), "update")
    bare.add_vm(volumes=DATA)
    await bare.until(lambda: attaching)
    bare.edit(management="Paused")
    await sleep(30)
    assert bare.changes() == ["Attach"]
