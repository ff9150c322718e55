"""The disc from which a guest's cloud-init takes its settings."""

from collections.abc import Sequence

from vmoperator.api.machine import Blueprint, Nic
from vmoperator.providers import nocloud
from vmoperator.providers.libvirt import naming


def disc(blueprint: Blueprint, nics: Sequence[Nic], nameservers: Sequence[str]) -> bytes:
    machine = naming.machine_id(blueprint.token)
    by_mac = {naming.mac(machine, n): nic for n, nic in enumerate(nics)}
    host_name = naming.host_name(blueprint.name)
    return nocloud.disc(nocloud.files(blueprint, machine, host_name, by_mac, nameservers))
