"""Who else needs a volume. libvirt does not ask that before it deletes, resizes or reverts one."""

from collections.abc import Collection
from dataclasses import dataclass, field
from posixpath import basename, normpath

import libvirt

from vmoperator.providers.errors import Rejected
from vmoperator.providers.libvirt import naming, volumes
from vmoperator.providers.libvirt.failures import unless_missing
from vmoperator.providers.libvirt.host import Domain, Host


@dataclass(slots=True)
class Uses:
    """The paths that domains use."""

    attached: set[str] = field(default_factory=set)
    backing: set[str] = field(default_factory=set)
    """Known only for the domains that run, or whose definition spells them out."""
    images: set[str] = field(default_factory=set)
    """Not paths, but the images that our machines were made from, as their creates named them."""


def uses(host: Host, *, but: str) -> Uses:
    found = Uses()
    for machine in host.domain_ids():
        if machine == but or not (domain := host.domain(machine)):
            continue
        found.images.add(domain.record.image)
        upcoming = unless_missing(domain.definition) if domain.active else None
        for xml in (domain.xml,) if upcoming is None else (domain.xml, upcoming):
            found.attached.update(drive.path for drive in host.drives(xml))
            for source in xml.findall("devices/disk//backingStore/source"):
                found.backing.add(normpath(source.get("file") or source.get("dev") or ""))
    return found


def needed_by_others(host: Host, machine: str, paths: Collection[str]) -> set[str]:
    """Those of the paths that another domain has attached, or that anything is layered on."""
    if not paths:
        return set()
    # A machine's own volumes are layered on images only, so they need no look for each other.
    maybe_images = not all(naming.volume_owner(basename(path)) for path in paths)
    layered_on = {
        unless_missing(volumes.backing_path, volume)
        for pool in host.api.listAllStoragePools(libvirt.VIR_CONNECT_LIST_STORAGE_POOLS_ACTIVE)
        for volume in pool.listAllVolumes()
        if maybe_images or not naming.volume_owner(volume.name())
    }
    others = uses(host, but=machine)
    return set(paths) & (others.attached | others.backing | layered_on)


def require_sole_use(domain: Domain, paths: Collection[str]) -> None:
    """Before a change to disks. Even one that we made may have been lent to another domain."""
    volumes.refresh(domain.host, paths)
    if needed := needed_by_others(domain.host, domain.id, paths):
        raise Rejected(
            "Another domain or volume also uses a disk of this machine, so it is left as it is."
            " Give each its own copy.",
            min(needed),
        )
