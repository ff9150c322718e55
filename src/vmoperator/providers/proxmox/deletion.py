"""Removes a machine, with its own disks, snapshots and user data."""

import structlog

from vmoperator.api.proxmox import ProxmoxSettings
from vmoperator.providers.errors import Rejected
from vmoperator.providers.proxmox import cloudinit, disks, naming, reporting
from vmoperator.providers.proxmox.cluster import Cluster
from vmoperator.providers.proxmox.failures import Busy
from vmoperator.providers.proxmox.guest import Guest

log = structlog.get_logger()


async def delete(cluster: Cluster, guest: Guest) -> bool:
    """False if the task that destroys it still runs."""
    if "qmdestroy" in guest.tasks:
        return False
    if guest.stale_lock or guest.config.number("template"):
        raise Rejected("Proxmox does not let the machine be deleted.", reporting.state(guest)[1])
    record = guest.config.record
    if record.order:
        await guest.configure({}, ["protection"])  # It is the template's.
    if guest.config.number("protection"):
        raise Rejected("The machine is protected in Proxmox. Turn off Protection in its options.")

    if guest.running:
        # This reads it again, so the destroy, which takes no digest, goes to the same machine.
        await guest.run("POST", guest.path("status", "stop"), {})
    if guest.running:
        raise Busy("it has yet to stop")
    guest.require_idle()
    if kept := sorted(await disks.set_aside_others(guest) | await disks.outside(cluster, guest)):
        log.warning(
            "kept disks that a deleted machine leaves behind", machine=guest.config.id, disks=kept
        )
    # First, because afterwards nothing would say where the seed is.
    attached = guest.config.seed
    if seed := attached.volume if attached else record.order and record.order.seed:
        await cloudinit.remove_seed(cluster, seed)
        await guest.refresh()

    parameters = {"purge": 1, "destroy-unreferenced-disks": 0}
    if not (done := await guest.api.finish(await guest.begin("DELETE", guest.path(), parameters))):
        guest.tasks.add("qmdestroy")
    return done


async def remove_unused_seed(cluster: Cluster, settings: ProxmoxSettings, token: str) -> None:
    """For a token that has no machine. A create may have got no further than the upload."""
    if not settings.seed_storage:
        return
    volume = cloudinit.seed_volume(settings.seed_storage, token)
    line = cluster.guests.get(naming.vmid(token))
    # A machine whose record someone erased cannot start without its disc.
    drives = (await cluster.config(line)).drives if line and line.type == "qemu" else []
    if all(drive.volume != volume for drive in drives):
        await cloudinit.remove_seed(cluster, volume)
