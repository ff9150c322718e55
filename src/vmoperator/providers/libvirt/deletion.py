"""Deleting a machine. The domain goes last, so that an unfinished delete stays in sight."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from xml.etree.ElementTree import fromstring

import libvirt

from vmoperator.providers.errors import ProviderError
from vmoperator.providers.libvirt import documents, naming, power, sharing, volumes
from vmoperator.providers.libvirt.failures import unless_missing
from vmoperator.providers.libvirt.host import Domain, Host

_WITH_ALL_ITS_STATE = (
    libvirt.VIR_DOMAIN_UNDEFINE_MANAGED_SAVE
    | libvirt.VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA
    | libvirt.VIR_DOMAIN_UNDEFINE_CHECKPOINTS_METADATA
    | libvirt.VIR_DOMAIN_UNDEFINE_NVRAM
)


def delete(host: Host, machine: str) -> None:
    if not (domain := host.domain(machine)):
        return
    host.require_pool()
    if not domain.handle.isPersistent():  # It would vanish with its power, before its disks.
        host.mutate(host.api.defineXML, documents.text(domain.definition()))
    if domain.active:
        power.cut(domain)
    doomed = _named_for(host, machine) + _named_and_attached(domain) + _brought_along(domain)
    _delete_unshared(host, machine, doomed)
    host.mutate(domain.handle.undefineFlags, _WITH_ALL_ITS_STATE)


def cancel(host: Host, machine: str, stamp: Mapping[str, str]) -> None:
    if not (domain := host.domain(machine)):
        host.require_pool()
        _delete_unshared(host, machine, _named_for(host, machine))
    elif stamp.items() <= domain.record.tags.items():
        delete(host, machine)


def _named_for(host: Host, machine: str) -> list[libvirt.virStorageVol]:
    return [v for v in host.pool.listAllVolumes() if naming.volume_owner(v.name()) == machine]


def _named_and_attached(domain: Domain) -> list[libvirt.virStorageVol]:
    """They are in another pool if the machine was made through another ProviderConfig."""
    paths = (drive.path for drive in domain.host.drives(domain.xml) if domain.owns(drive.path))
    return [volume for path in paths if (volume := volumes.at(domain.host, path))]


def _brought_along(domain: Domain) -> list[libvirt.virStorageVol]:
    """The volumes that an adopted domain writes to. A disk that we attached is named for it."""
    host = domain.host
    if domain.record.networks is not None:  # We made it, so any other disk is on loan.
        return []
    images = set(host.setup.images.values())
    paths = {
        drive.path
        for drive in host.drives(domain.xml)
        if drive.is_disk and not drive.shared
        if (name := PurePosixPath(drive.path).name) not in images
        if name and not name.startswith(naming.PREFIX)
    }
    folders = {str(PurePosixPath(path).parent) for path in paths}
    for pool in host.api.listAllStoragePools():
        if fromstring(pool.XMLDesc()).findtext("target/path") in folders:
            if not pool.isActive():
                raise ProviderError(
                    f'The storage pool "{pool.name()}" is not active. Start it with virsh'
                    " pool-start."
                )
            host.mutate(pool.refresh)  # To see overlays that were made without libvirt.
    return [volume for path in sorted(paths) if (volume := volumes.at(host, path))]


def _delete_unshared(host: Host, machine: str, doomed: list[libvirt.virStorageVol]) -> None:
    by_path = {path: volume for volume in doomed if (path := unless_missing(volume.path))}
    needed = sharing.needed_by_others(host, machine, by_path)
    for path, volume in by_path.items():
        if path not in needed:
            unless_missing(host.mutate, volume.delete)
