"""Domains as Machines."""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from vmoperator.api.machine import Disk, Machine, Nic
from vmoperator.providers.driver import Page
from vmoperator.providers.libvirt import addresses, power, snapshots, volumes
from vmoperator.providers.libvirt.documents import MIB
from vmoperator.providers.libvirt.failures import unless_missing
from vmoperator.providers.libvirt.host import Domain, Drive, Host, attributes

PAGE = 50


def get(host: Host, machine: str, tags: Mapping[str, str] | None = None) -> Machine | None:
    domain = host.domain(machine)
    if domain and (tags or {}).items() <= domain.record.tags.items():
        return unless_missing(_describe, domain)
    return None


def page(host: Host, tags: Mapping[str, str], ids: Sequence[str], cursor: str | None) -> Page:
    """A page covers so many domains whether they match or not, which bounds its time."""
    rest = sorted(machine for machine in set(ids or host.domain_ids()) if machine > (cursor or ""))
    machines = [found for machine in rest[:PAGE] if (found := get(host, machine, tags))]
    return Page(machines, rest[PAGE - 1] if len(rest) > PAGE else None)


def size(domain: Domain) -> tuple[int, int]:
    """CPUs and MiB. libvirt always reports memory in KiB."""
    cpu = attributes(domain.xml, "vcpu").get("current") or domain.xml.findtext("vcpu", "")
    return int(cpu), int(domain.xml.findtext("memory", "")) // 1024


def _describe(domain: Domain) -> Machine:
    record = domain.record
    phase, message = power.phase(domain)
    cpu, memory_mib = size(domain)
    sizes = {name: _mebibytes(domain.host, drive) for name, drive in domain.disks().items()}
    return Machine(
        id=domain.id,
        name=domain.handle.name(),
        phase=phase,
        message=message,
        image=record.image,
        cpu=cpu,
        memory_mib=memory_mib,
        addresses=addresses.find(domain),
        tags=record.tags,
        disk_mib=sizes.get(None),
        data_disks=tuple(Disk(name, mib) for name, mib in sizes.items() if name and mib),
        networks=_interfaces(domain) if record.networks is None else record.networks,
        snapshots=snapshots.describe(domain),
        restores=record.restores,
    )


def _mebibytes(host: Host, drive: Drive) -> int | None:
    volume = volumes.at(host, drive.path)
    capacity = volume and unless_missing(volumes.capacity, volume)
    return capacity // MIB if capacity else None


def _interfaces(domain: Domain) -> tuple[Nic, ...]:
    return tuple(Nic(_network(nic)) for nic in domain.xml.findall("devices/interface"))


def _network(interface: Element) -> str:
    """One with no source, such as QEMU's user networking, goes by its type: a spec needs a name."""
    source = attributes(interface, "source")
    named = source.get("network") or source.get("bridge") or source.get("dev")
    return named or interface.attrib["type"]
