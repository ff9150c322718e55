"""Power, size and disks."""

import math
import re
from collections.abc import Container, Sequence
from decimal import Decimal

from vmoperator.api.machine import Disk
from vmoperator.providers.errors import ProviderError, Rejected
from vmoperator.providers.proxmox import wire
from vmoperator.providers.proxmox.config import Config, Drive, properties
from vmoperator.providers.proxmox.guest import Guest

SHUTDOWN_PATIENCE = 5.0
"""Enough to hear of a refusal. The task itself cuts the power when the guest's time is up."""
LEAST_MEMORY_MIB = 16
SCSI_SLOTS = 31
# LVM allocates in these steps, and takes a later size within the same step for a shrink.
EXTENT_MIB = 4


async def start(guest: Guest) -> None:
    if not guest.running:
        await guest.run("POST", guest.path("status", "start"), {})


async def stop(guest: Guest, timeout: float) -> None:
    if guest.running and "qmshutdown" not in guest.tasks:
        parameters = {"timeout": math.ceil(timeout), "forceStop": 1}
        await guest.run("POST", guest.path("status", "shutdown"), parameters, SHUTDOWN_PATIENCE)


def check_size(node: wire.Resource | None, cpu: int, memory_mib: int) -> None:
    """Proxmox would take too many CPUs, and then refuse every start."""
    if node and 0 < node.maxcpu < cpu:
        raise Rejected(
            "A machine cannot have more CPUs than its node. Lower spec.cpu.",
            f'{cpu} CPUs are more than the {node.maxcpu:g} of the node "{node.node}"',
        )
    if memory_mib < LEAST_MEMORY_MIB:
        raise Rejected("Raise spec.memory.", f"Proxmox needs at least {LEAST_MEMORY_MIB}Mi")


def check_memory(node: wire.Resource, memory_mib: int) -> None:
    if 0 < (most := node.maxmem // 2**20) < memory_mib:
        raise Rejected(
            "A machine cannot have more memory than its node. Lower spec.memory.",
            f'{memory_mib}Mi are more than the {most}Mi of the node "{node.node}"',
        )


async def resize(guest: Guest, cpu: int, memory_mib: int) -> None:
    config = guest.config
    if (config.cpu, config.memory_mib) == (cpu, memory_mib):
        return
    guest.require_off()
    sockets = config.number("sockets", 1)
    sockets = 1 if cpu % sockets else sockets
    settings = {"sockets": sockets, "cores": cpu // sockets, "memory": memory_mib}
    # The balloon is the least memory that the guest is left with.
    outgrown = ["balloon"] if config.number("balloon") > memory_mib else []
    await guest.configure(settings, ["vcpus", *outgrown])


def check_disks(config: Config, disk_mib: int | None, data_disks: Sequence[Disk]) -> None:
    if (disk_mib or data_disks) and not (config.root and config.root.storage):
        raise Rejected("Disks cannot be changed.", "there is no root disk on a Proxmox storage")
    for disk in data_disks:
        if not re.fullmatch("[-a-z0-9]{1,20}", disk.name):
            raise Rejected("Correct spec.dataDisks.", f"{disk.name!r} cannot be a serial number")


async def grow(guest: Guest, disk_mib: int | None, data_disks: Sequence[Disk]) -> None:
    check_disks(guest.config, disk_mib, data_disks)
    if not (root := guest.config.root):
        return
    await _enlarge(guest, root, disk_mib or 0)
    for disk in data_disks:
        if drive := guest.config.data_disks.get(disk.name):
            await _enlarge(guest, drive, disk.size_mib)
        else:
            await _add(guest, root, disk)


def free_slot(config: Config, reserved: Container[str] = ()) -> str:
    for slot in (f"scsi{n}" for n in range(SCSI_SLOTS)):
        if not config[slot] and slot not in reserved:
            return slot
    raise Rejected("No disk can be added.", f"all {SCSI_SLOTS} SCSI slots are in use")


async def _enlarge(guest: Guest, drive: Drive, size_mib: int) -> None:
    if size_mib > drive.size_mib:
        size, digest = f"{_in_extents(size_mib)}M", guest.config["digest"]
        parameters = {"disk": drive.slot, "size": size, "digest": digest}
        await guest.run("PUT", guest.path("resize"), parameters)


async def _add(guest: Guest, root: Drive, disk: Disk) -> None:
    hotplug = guest.config["hotplug"] or "1"
    if guest.running and hotplug != "1" and "disk" not in hotplug.split(","):
        raise Rejected(
            "The disk would not appear until the next start.",
            "hotplug of disks is off for this machine; stop it to add one",
        )
    listed = await guest.api.get(list[wire.Pending], guest.path("pending"))
    waiting = {entry.key: properties(entry.pending) for entry in listed if entry.pending}
    if any(options.get("serial") == disk.name for options in waiting.values()):
        raise ProviderError(f'The disk "{disk.name}" was not plugged in. Restart the machine.')
    gib = Decimal(_in_extents(disk.size_mib)) / 1024
    drive = f"{root.storage}:{gib:f},serial={disk.name}"
    if root.volume.endswith(".qcow2"):  # A raw file would end the machine's snapshots.
        drive += ",format=qcow2"
    await guest.amend(
        disks=tuple(dict.fromkeys((*guest.config.own_disk_names, f"serial={disk.name}")))
    )
    await guest.configure({free_slot(guest.config, waiting): drive}, as_task=True)


def _in_extents(size_mib: int) -> int:
    return math.ceil(size_mib / EXTENT_MIB) * EXTENT_MIB
