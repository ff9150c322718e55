"""The system packages that the libvirt sandbox needs, by their Debian and Ubuntu names."""

import os
import shutil
from collections.abc import Mapping

from vmoperator.sandbox.errors import NoBinaries

# An ordinary user's PATH lacks the directories of system programs.
PATH = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])

HYPERVISOR = {
    "libvirtd": "libvirt-daemon libvirt-daemon-driver-qemu",
    "virsh": "libvirt-clients",
    "qemu-system-x86_64": "qemu-system-x86",
    "qemu-img": "qemu-utils",
    "dnsmasq": "dnsmasq-base",
    "iptables": "iptables",
    "ip": "iproute2",
    "unshare": "util-linux",
}
GUEST_BUILDER = {
    "mmdebstrap": "mmdebstrap debian-archive-keyring",
    "mke2fs": "e2fsprogs",
    "sfdisk": "fdisk",
    "mformat": "mtools",
    "syslinux": "syslinux syslinux-common",
    "qemu-img": "qemu-utils",
}
ID_MAPPER = {"newuidmap": "uidmap"}
SSH_CLIENT = {"ssh": "openssh-client"}


def require(programs: Mapping[str, str]) -> None:
    """Raise, with the command that installs them, unless all these programs are present."""
    if missing := [program for program in programs if not shutil.which(program, path=PATH)]:
        packages = " ".join(dict.fromkeys(programs[program] for program in missing))
        raise NoBinaries(
            f"Not installed: {', '.join(missing)}. On Debian or Ubuntu, run:"
            f" sudo apt-get install --no-install-recommends {packages}"
        )
