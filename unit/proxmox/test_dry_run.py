"""A dry run of a create only reads."""

import pytest

from unit.proxmox.rig import blueprint
from vmoperator.driver import Disk, Nic, Rejected


async def test_what_can_be_made_passes(rig):
    networks, profile = (Nic("vmbr0"), Nic("vmbr1:20")), {"storage": "local-lvm"}
    await rig.driver.dry_run(blueprint(networks=networks, profile=profile, user_data="#!/bin/sh"))
    assert rig.writes() == []


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"image": "debain-12"}, "no template"),
        ({"zone": "pve9"}, "no node"),
        ({"cpu": 400}, "more CPUs than its node"),
        ({"memory_mib": 2**24}, "more memory than its node"),
        ({"networks": (Nic("vmbr0"), Nic("vmrb1:20"))}, 'no bridge "vmrb1"'),
        ({"profile": {"storage": "cehp"}}, 'no storage "cehp"'),
        ({"data_disks": (Disk("x" * 21, 1024),)}, "serial number"),
    ],
    ids=str,
)
async def test_what_cannot_is_refused(rig, fields, words):
    with pytest.raises(Rejected, match=words):
        await rig.driver.dry_run(blueprint(**fields))
    assert rig.writes() == []
