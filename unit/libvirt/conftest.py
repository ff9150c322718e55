import subprocess

import pytest

from harness.libvirtd import libvirtd  # noqa: F401
from unit.libvirt.rig import Rig
from vmoperator.sandbox import privilege


@pytest.fixture(scope="session")
def daemon(libvirtd):  # noqa: F811
    # While it can open a /dev/kvm that QEMU cannot use, libvirt probes QEMU anew dozens of times
    # for each domain that is defined. Not even root can open a read-only file for writing.
    seal = "[ ! -e /dev/kvm ] || { : >/run/sealed; mount --bind -o ro /run/sealed /dev/kvm; }"
    subprocess.run([*privilege.nsenter(libvirtd.pid, "--mount"), "sh", "-c", seal], check=True)
    return libvirtd


@pytest.fixture
async def rig(daemon):
    async with Rig(daemon) as rig:
        yield rig
