"""Which template to clone, and onto which node."""

from dataclasses import dataclass

from vmoperator.api.machine import Blueprint
from vmoperator.providers.errors import Rejected
from vmoperator.providers.proxmox import hardware, wire
from vmoperator.providers.proxmox.cluster import Cluster
from vmoperator.providers.proxmox.config import Config
from vmoperator.providers.proxmox.failures import NodeDown


@dataclass(frozen=True, slots=True)
class Placement:
    template: Config
    source: str
    """The template's node, where the clone is made."""
    target: str


async def choose(cluster: Cluster, blueprint: Blueprint, storage: str | None) -> Placement:
    """Of the nodes that a template can reach, the one with the most memory not yet given away."""
    zone = blueprint.zone
    if zone and zone not in cluster.nodes:
        known = ", ".join(sorted(cluster.nodes))
        raise Rejected("Correct spec.zone.", f'there is no node "{zone}", only {known}')
    if zone and not cluster.is_up(zone):
        raise NodeDown(zone)

    templates = _templates(cluster, blueprint.image)
    reach: dict[str, Placement] = {}
    for line in (line for line in templates if cluster.is_up(line.node)):
        template = await cluster.config(line)
        reach[line.node] = Placement(template, line.node, line.node)
        for node in _shared_with(cluster, template, storage):
            reach.setdefault(node, Placement(template, line.node, node))

    nodes = [cluster.nodes[n] for n in sorted(reach) if cluster.is_up(n) and zone in (None, n)]
    if not nodes:
        if down := [line.node for line in templates if not cluster.is_up(line.node)]:
            raise NodeDown(down[0])
        raise Rejected(
            "Proxmox clones to another node only on shared storage.",
            f'the template "{blueprint.image}" cannot be cloned to "{zone}"; put it on shared'
            " storage, or a template of that name on the node",
        )
    best = max(nodes, key=lambda node: (node.maxcpu >= blueprint.cpu, _unused(cluster, node)))
    hardware.check_size(best, blueprint.cpu, blueprint.memory_mib)
    return reach[best.node]


def _templates(cluster: Cluster, image: str) -> list[wire.Resource]:
    machines = [line for line in cluster.guests.values() if line.type == "qemu"]
    found = [line for line in machines if line.template and image in (line.name, str(line.vmid))]
    if len({line.node for line in found}) < len(found):
        vmids = ", ".join(sorted(str(line.vmid) for line in found))
        raise Rejected(
            "Name the template by its vmid.", f'the templates {vmids} are all named "{image}"'
        )
    if found:
        return found
    # The names of the guests on a node that is down are not known.
    if down := [line.node for line in machines if not (line.name or cluster.is_up(line.node))]:
        raise NodeDown(down[0], f'no other node has a template "{image}"')
    raise Rejected(
        "Correct spec.image, or its alias.",
        f'the API token sees no template with the name or the vmid "{image}"',
    )


def _shared_with(cluster: Cluster, template: Config, storage: str | None) -> list[str]:
    """The nodes that share every storage of the template, and the one for the clone."""
    needed = {storage, *(drive.storage for drive in template.drives)} - {None}
    shared = {(line.node, line.storage) for line in cluster.storages if line.shared}
    return [node for node in cluster.nodes if all((node, name) in shared for name in needed)]


def _unused(cluster: Cluster, node: wire.Resource) -> int:
    guests = (g for g in cluster.guests.values() if g.node == node.node and not g.template)
    return node.maxmem - sum(guest.maxmem for guest in guests)
