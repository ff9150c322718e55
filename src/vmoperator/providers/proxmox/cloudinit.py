"""How a guest gets its keys and user data.

Proxmox makes a cloud-init drive from a machine's settings, but takes user data only from a snippet,
and its API cannot upload one. So user data goes on a disc of our own, which replaces that drive.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

import yaml

from vmoperator.api.machine import Blueprint, Nic
from vmoperator.providers import nocloud
from vmoperator.providers.errors import Rejected
from vmoperator.providers.proxmox import naming
from vmoperator.providers.proxmox.config import Config


def settings(template: Config, keys: Sequence[str], nameservers: Sequence[str]) -> dict[str, str]:
    """For Proxmox's own drive."""
    if keys and not template.cloud_init:
        raise Rejected(
            "Only cloud-init can give a guest its keys.",
            f"the template has no CloudInit drive; run: qm set {template.vmid} --ide2"
            " STORAGE:cloudinit",
        )
    if keys and template.has_snippet("user"):
        raise Rejected(
            "The guest would not get its keys.",
            "the template's cicustom has user data of its own; put the keys there",
        )
    wanted = {
        # The value is percent-encoded in itself, and once more in the request.
        "sshkeys": quote("\n".join(map(_plain, keys)), safe=""),
        "nameserver": " ".join(nameservers),
    }
    return {key: value for key, value in wanted.items() if value}


def controller(template: Config, *, seeded: bool) -> dict[str, str]:
    """The setting that lets a new guest see its disc, which cannot go on the virtio bus."""
    on_scsi = template.cloud_init.slot.startswith("scsi") if template.cloud_init else seeded
    return {"scsihw": "virtio-scsi-pci"} if on_scsi and not template.has_usable_scsi else {}


def disc(blueprint: Blueprint, nics: Sequence[Nic], nameservers: Sequence[str]) -> bytes:
    token, vmid = blueprint.token, naming.vmid(blueprint.token)
    by_mac = {naming.mac(vmid, n): nic for n, nic in enumerate(nics)}
    host_name = blueprint.name.partition(".")[0][:63].rstrip("-")
    return nocloud.disc(nocloud.files(blueprint, token, host_name, by_mac, nameservers))


def _plain(key: str) -> str:
    """Proxmox puts a key into YAML unquoted, where a comment such as `me: work` would spoil it."""
    without_comment = re.sub(r"(\sAAAA\S+).*", r"\1", key)
    for text in (key, without_comment):
        with suppress(yaml.YAMLError, RecursionError):
            # This loader builds only text. The others fail in many ways, as on an impossible date.
            if yaml.load(f"- {text}", yaml.BaseLoader) == [text]:
                return text
    raise Rejected(
        "Correct spec.sshAuthorizedKeys.", "Proxmox cannot pass on the options before a key"
    )
