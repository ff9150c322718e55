"""The XML that is sent to libvirt."""

import string
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element, tostring

from vmoperator.api.machine import Blueprint, Nic
from vmoperator.providers.errors import Rejected
from vmoperator.providers.libvirt import naming
from vmoperator.providers.libvirt.profile import Profile
from vmoperator.providers.libvirt.record import Record, SnapshotNote

ARCH = "x86_64"
MIB = 2**20
AGENT_CHANNEL = "org.qemu.guest_agent.0"
DISK_TARGETS = tuple(f"vd{letter}" for letter in string.ascii_lowercase[:21])
"""With the other devices, no more fit on the PCI bus."""


@dataclass(frozen=True, slots=True)
class Backing:
    path: str
    format: str
    capacity: int


@dataclass(frozen=True, slots=True)
class Paths:
    root: str
    seed: str
    data: Mapping[str, str]


def node(tag: str, /, *content: Element | str | int | None, **attributes: str) -> Element:
    element = Element(tag, attributes)
    for item in content:
        if isinstance(item, Element):
            element.append(item)
        elif item is not None:
            element.text = str(item)
    return element


def text(element: Element) -> str:
    return tostring(element, encoding="unicode")


def domain(
    blueprint: Blueprint, nics: Iterable[Nic], paths: Paths, profile: Profile, *, kvm: bool
) -> Element:
    machine = naming.machine_id(blueprint.token)
    record = Record(
        tags=dict(blueprint.tags),
        image=blueprint.image,
        networks=blueprint.networks,
        start_owed=blueprint.power_state == "Running",
    )
    disks = zip(DISK_TARGETS, [(None, paths.root), *paths.data.items()], strict=False)
    devices = node(
        "devices",
        *(disk(path, target, name, profile.disk_cache) for target, (name, path) in disks),
        # Cloud kernels have no driver for an IDE or SATA CD-ROM.
        node("controller", type="scsi", model="virtio-scsi"),
        node(
            "disk",
            node("driver", name="qemu", type="raw"),
            node("source", file=paths.seed),
            node("target", dev="sda", bus="scsi"),
            node("readonly"),
            type="file",
            device="cdrom",
        ),
        *(_interface(nic, naming.mac(machine, n)) for n, nic in enumerate(nics)),
        node("controller", type="usb", model="none"),
        node("serial", type="pty"),
        node("channel", node("target", type="virtio", name=AGENT_CHANNEL), type="unix"),
        # The boot loader of some cloud images resets a machine that has no video card.
        node("video", node("model", type="vga")),
        node("rng", node("backend", "/dev/urandom", model="random"), model="virtio"),
    )
    return node(
        "domain",
        node("name", naming.domain_name(blueprint.name, machine)),
        node("uuid", machine),
        node("metadata", record.element()),
        node("memory", blueprint.memory_mib, unit="MiB"),
        node("vcpu", blueprint.cpu),
        node("cputune", node("shares", profile.cpu_shares)) if profile.cpu_shares else None,
        node("os", node("type", "hvm", arch=ARCH), node("boot", dev="hd")),
        node("features", node("acpi"), node("apic")),
        node("cpu", mode=profile.cpu_mode) if kvm else None,
        devices,
        type="kvm" if kvm else "qemu",
    )


def disk(path: str, target: str, name: str | None, cache: str) -> Element:
    return node(
        "disk",
        node("driver", name="qemu", type="qcow2", cache=cache, discard="unmap"),
        node("source", file=path),
        node("target", dev=target, bus="virtio"),
        node("serial", name[:20]) if name else None,  # virtio has room for no more
        type="file",
        device="disk",
    )


def free_targets(taken: Collection[str], wanted: int) -> list[str]:
    free = [target for target in DISK_TARGETS if target not in taken]
    if wanted > len(free):
        raise Rejected(f"A libvirt machine has room for {len(DISK_TARGETS)} disks. Ask for fewer.")
    return free[:wanted]


def volume(name: str, capacity: int, kind: str, backing: Backing | None = None) -> Element:
    # The older format of qcow2 cannot be resized once it holds a snapshot.
    compat = node("compat", "1.1") if kind == "qcow2" else None
    return node(
        "volume",
        node("name", name),
        node("capacity", capacity),
        node("allocation", 0),
        node("target", node("format", type=kind), compat),
        _backing_store(backing) if backing else None,
    )


def snapshot(name: str, tags: Mapping[str, str]) -> Element:
    description = SnapshotNote(tags=dict(tags)).text()
    return node("domainsnapshot", node("name", name), node("description", description))


def resize(definition: Element, cpu: int, memory_mib: int) -> None:
    for vcpu in definition.findall("vcpu"):
        vcpu.text = str(cpu)
        vcpu.attrib.pop("current", None)
    for memory in (*definition.findall("memory"), *definition.findall("currentMemory")):
        memory.text = str(memory_mib)
        memory.set("unit", "MiB")
    for model in definition.findall("cpu"):
        for topology in model.findall("topology"):  # It must multiply to the number of CPUs.
            topology.attrib = {"sockets": "1", "cores": str(cpu), "threads": "1"}


def replace_metadata(saved: Element, today: Element) -> None:
    """Give the definitions in a snapshot the metadata of today's definition."""
    for definition in (*saved.findall("domain"), *saved.findall("inactiveDomain")):
        for old in definition.findall("metadata"):
            definition.remove(old)
        definition.extend(today.findall("metadata"))


def _backing_store(backing: Backing) -> Element:
    return node("backingStore", node("path", backing.path), node("format", type=backing.format))


def _interface(nic: Nic, mac: str) -> Element:
    return node(
        "interface",
        node("source", network=nic.network),
        node("mac", address=mac),
        node("model", type="virtio"),
        node("rom", enabled="no"),
        type="network",
    )
