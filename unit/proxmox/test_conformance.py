from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from unit.proxmox.rig import IMAGE
from vmoperator.conformance import CHECKS, Skipped, Subject


@pytest.mark.parametrize("check", CHECKS, ids=str)
async def test_the_driver_conforms(rig, check):
    @asynccontextmanager
    async def elsewhere():
        original, rig.layer.fingerprint = rig.layer.fingerprint, "FF:00"
        try:
            yield
        finally:
            rig.layer.fingerprint = original

    def open_impatient():
        """Each check would wait a second for late clones. `leftovers` would show one."""
        driver = rig.open()
        info = driver.info

        async def brief():
            return replace(await info(), request_timeout=0.001)

        driver.info = brief
        return driver

    subject = Subject(
        open=open_impatient,
        image=IMAGE,
        network="vmbr0",
        second_network="vmbr1:20",
        static_address="192.0.2.10/24",
        gateway="192.0.2.1",
        zone="pve2",
        profile={"storage": "local-lvm", "cpuType": "host"},
        elsewhere=elsewhere,
        poll=0.01,
        timeout=60,
    )
    try:
        await check.run(subject)
    except Skipped as why:
        pytest.skip(str(why))
    assert (rig.leftovers(), rig.tasks.running()) == ([], [])
