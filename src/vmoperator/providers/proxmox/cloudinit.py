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
from vmoperator.providers.errors import ProviderError, Rejected
from vmoperator.providers.proxmox import naming, wire
from vmoperator.providers.proxmox.api import Api, path
from vmoperator.providers.proxmox.cluster import Cluster
from vmoperator.providers.proxmox.config import Config
from vmoperator.providers.proxmox.failures import Busy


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


def seed_volume(storage: str, token: str) -> str:
    return f"{storage}:iso/{naming.seed_file(token)}"


def require_storage(cluster: Cluster, node: str, storage: str) -> None:
    # A disc on a storage that we cannot see could not be found again to be removed.
    if not cluster.has_storage(node, storage):
        raise ProviderError(
            f'The API token sees no storage "{storage}" on the node "{node}". Correct'
            " spec.proxmox.seedStorage of the ProviderConfig, or grant Datastore.Audit on it."
        )


def disc(blueprint: Blueprint, nics: Sequence[Nic], nameservers: Sequence[str]) -> bytes:
    token, vmid = blueprint.token, naming.vmid(blueprint.token)
    by_mac = {naming.mac(vmid, n): nic for n, nic in enumerate(nics)}
    host_name = blueprint.name.partition(".")[0][:63].rstrip("-")
    return nocloud.disc(nocloud.files(blueprint, token, host_name, by_mac, nameservers))


async def upload_seed(api: Api, node: str, storage: str, token: str, seed: bytes) -> None:
    where = path("nodes", node, "storage", storage, "upload")
    task = await api.write("POST", where, {"content": "iso"}, (naming.seed_file(token), seed))
    if not await api.finish(task):
        raise Busy("the upload of the user data runs")


async def remove_seed(cluster: Cluster, volume: str) -> None:
    """From every node, as creates that were cut off may have chosen several."""
    api, storage = cluster.api, volume.partition(":")[0]
    places = [s for s in cluster.storages if s.storage == storage and cluster.is_up(s.node)]
    for place in places[:1] if places and places[0].shared else places:
        content = ("nodes", place.node, "storage", storage, "content")
        present = await api.get(list[wire.Volume], path(*content), content="iso")
        if any(entry.volid == volume for entry in present) and not await api.finish(
            await api.write("DELETE", path(*content, volume), {})
        ):
            raise Busy("the removal of the user data runs")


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
