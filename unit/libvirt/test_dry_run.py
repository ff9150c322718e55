"""A dry run of a create. Those of an image's URL are with the other tests of images."""

import pytest

from unit.libvirt.rig import blueprint
from vmoperator.driver import Nic, Rejected


@pytest.mark.parametrize(
    "fields",
    [
        {"image": "balnk.qcow2"},
        {"networks": (Nic("defualt"),)},
        {"cpu": 100_000},
        {"memory_mib": 2**30},
        {"disk_mib": 1},
        {"profile": {"colour": "red"}},
    ],
    ids=str,
)
async def test_it_is_refused_as_the_create_is(rig, fields):
    with pytest.raises(Rejected) as tried:
        await rig.driver.dry_run(blueprint(**fields))
    with pytest.raises(Rejected) as made:
        await rig.driver.create(blueprint(**fields))
    assert (str(tried.value), rig.volumes()) == (str(made.value), [])


async def test_a_machine_that_could_not_start_on_its_network_is_refused(rig):
    rig.callback(rig.api.networkDefineXML("<network><name>idle</name></network>").undefine)
    await rig.driver.dry_run(blueprint(networks=(Nic("idle"),)))
    with pytest.raises(Rejected, match="not active"):
        await rig.driver.dry_run(blueprint(networks=(Nic("idle"),), power_state="Running"))
    assert (rig.volumes(), rig.api.listAllDomains()) == ([], [])
