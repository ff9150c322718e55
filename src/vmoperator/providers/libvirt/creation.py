"""Creating a machine: every check, then the volumes, and last the domain that makes it visible."""

from collections.abc import Sequence
from io import BytesIO

import libvirt

from vmoperator.api import names
from vmoperator.api.machine import Blueprint, Nic
from vmoperator.providers.errors import ProviderError, Rejected
from vmoperator.providers.libvirt import (
    documents,
    images,
    naming,
    power,
    profile,
    seed,
    sharing,
    volumes,
)
from vmoperator.providers.libvirt.documents import MIB, Backing, Paths
from vmoperator.providers.libvirt.failures import unless_missing
from vmoperator.providers.libvirt.host import Domain, Host


def create(host: Host, blueprint: Blueprint) -> None:
    domain = host.domain(naming.machine_id(blueprint.token)) or _define(host, blueprint)
    if domain.record.start_owed and domain.record.tags.get(names.TOKEN_TAG) == blueprint.token:
        try:
            power.start(domain)
        except libvirt.libvirtError as error:  # Never Rejected, which says that nothing was made.
            raise ProviderError("libvirt cannot start the new machine.", str(error)) from None


def _define(host: Host, blueprint: Blueprint) -> Domain:
    machine = naming.machine_id(blueprint.token)
    nics = blueprint.networks or (Nic(host.settings.network),)
    if blueprint.zone:
        raise Rejected("A libvirt host has no zones. Remove spec.zone.")
    settings = profile.Profile.parse(blueprint.profile)
    disc = seed.disc(blueprint, nics, host.settings.nameservers)
    volumes.check_data_disks(blueprint.data_disks)
    documents.free_targets((), 1 + len(blueprint.data_disks))
    kvm = host.has_kvm() and not host.settings.emulate
    host.check_size(blueprint.cpu, blueprint.memory_mib, "kvm" if kvm else "qemu")
    _check_networks(host, nics)
    host.require_pool()
    uses = sharing.uses(host, but=machine)
    if any(naming.volume_prefix(machine) in path for path in uses.attached | uses.backing):
        raise Rejected("Another domain uses this machine's volumes. Detach them from it.")
    base = images.base(host, blueprint.image, uses)
    root_size = _root_size(blueprint, base)

    paths = Paths(
        root=_root(host, machine, root_size, base).path(),
        seed=_seed(host, machine, disc).path(),
        data={d.name: volumes.data_volume(host, machine, d).path() for d in blueprint.data_disks},
    )
    xml = documents.text(documents.domain(blueprint, nics, paths, settings, kvm=kvm))
    return Domain(host, host.mutate(host.api.defineXML, xml))


def _check_networks(host: Host, nics: Sequence[Nic]) -> None:
    for name in (nic.network for nic in nics):
        if not (name.isprintable() and unless_missing(host.api.networkLookupByName, name)):
            raise Rejected(
                f'The host has no network "{name}". Define it with virsh net-define, or name'
                " another."
            )


def _root_size(blueprint: Blueprint, base: Backing) -> int:
    least = max(1, -(-base.capacity // MIB))
    if (blueprint.disk_mib or least) < least:
        raise Rejected(f"The image needs a disk of at least {least}Mi. Raise spec.disk.")
    return (blueprint.disk_mib or least) * MIB


def _root(host: Host, machine: str, size: int, base: Backing) -> libvirt.virStorageVol:
    name = naming.root_volume(machine)
    if left := volumes.find(host, name):
        # Keep it if it fits: it holds someone's data if the domain was undefined by hand.
        if (volumes.backing_path(left), volumes.capacity(left)) == (base.path, size):
            return left
        host.mutate(left.delete)
    return volumes.make(host, name, size, "qcow2", base)


def _seed(host: Host, machine: str, disc: bytes) -> libvirt.virStorageVol:
    # One that is left over may be half written. A disc states its own length, so write over it.
    name = naming.seed_volume(machine)
    volume = volumes.find(host, name) or volumes.make(host, name, len(disc), "raw")
    volumes.upload(host, volume, BytesIO(disc))
    return volume
