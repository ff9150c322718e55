"""The protocol's requests. What is unset is left out, so a minimal provider never meets it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote, urlencode

from vmoperator import driver
from vmoperator.driver import Capability

MACHINES, VOLUMES, IMAGES = "/v1/vms", "/v1/volumes", "/v1/images"


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    """Percent-encoded, with its query."""
    body: driver.Json | None = None
    key: str | None = None
    needs: tuple[Capability, ...] = ()
    """It is not sent to a provider that has not announced these."""


def page(
    path: str, tags: Mapping[str, str], ids: Sequence[str], cursor: str | None, size: int
) -> Request:
    return Request("GET", path + _query(limit=size, tag=_filters(tags), id=ids, cursor=cursor))


def create(blueprint: driver.Blueprint) -> Request:
    needs = (*_needs(blueprint), *_nics_need(blueprint.networks))
    return Request("POST", MACHINES, _order(blueprint), key=blueprint.token, needs=needs)


def create_volume(wanted: driver.VolumeRequest) -> Request:
    source = wanted.source and {"imageId": wanted.source.image_id, "disk": wanted.source.name}
    body = {"name": wanted.name, "sizeMiB": wanted.size_mib, "tags": dict(wanted.tags)}
    return Request(
        "POST",
        VOLUMES,
        body | _set(zone=wanted.zone, source=source),
        key=wanted.token,
        needs=(Capability.IMAGES,) if source else (),
    )


def create_image(wanted: driver.ImageRequest) -> Request:
    body = {"name": wanted.name, "machineId": wanted.machine_id, "tags": dict(wanted.tags)}
    return Request("POST", IMAGES, body, key=wanted.token)


def dry_run(blueprint: driver.Blueprint) -> Request:
    """Check a create on a route of its own: a provider that ignored a flag would carry it out."""
    return replace(create(blueprint), path="/v1/dry-runs", key=None)


def console_log(machine_id: str) -> Request:
    path = path_of(MACHINES, machine_id)
    return Request("GET", f"{path}/console-log", needs=(Capability.CONSOLE_LOG,))


def console(machine_id: str) -> Request:
    return Request("GET", f"{path_of(MACHINES, machine_id)}/console", needs=(Capability.CONSOLE,))


def _order(blueprint: driver.Blueprint) -> driver.Json:
    return {
        "name": blueprint.name,
        "cpu": blueprint.cpu,
        "memoryMiB": blueprint.memory_mib,
        "powerState": blueprint.power_state,
        "tags": dict(blueprint.tags),
        **_root_disk(blueprint),
    } | _set(
        zone=blueprint.zone,
        profile=dict(blueprint.profile or {}),
        dataDisks=_disks(blueprint.data_disks),
        networks=_nics(blueprint.networks),
    )


def _root_disk(blueprint: driver.Blueprint) -> driver.Json:
    source = {"imageId": blueprint.image_id} if blueprint.image_id else {"image": blueprint.image}
    return source | _set(
        diskMiB=blueprint.disk_mib,
        sshAuthorizedKeys=blueprint.ssh_authorized_keys,
        userData=blueprint.user_data,
    )


def _needs(blueprint: driver.Blueprint) -> tuple[Capability, ...]:
    return (Capability.IMAGES,) if blueprint.image_id else ()


def cancel(token: str, ownership_tags: Mapping[str, str], under: str) -> Request:
    query = _query(tag=_filters(ownership_tags))
    return Request("DELETE", f"{under}/creates/{_segment(token)}{query}")


def update(machine_id: str, change: driver.Change, stop_timeout: float) -> Request:
    path = path_of(MACHINES, machine_id)
    body: driver.Json
    match change:
        case driver.Start():
            body = {"powerState": "Running"}
        case driver.Stop():
            body = {"powerState": "Stopped", "stopTimeoutSeconds": stop_timeout}
        case driver.Resize(cpu, memory_mib):
            body = {"cpu": cpu, "memoryMiB": memory_mib}
        case driver.GrowDisks(disk_mib, data_disks):
            body = _set(diskMiB=disk_mib, dataDisks=_disks(data_disks))
        case driver.Rewire(networks):
            return Request("PATCH", path, {"networks": _nics(networks)}, needs=_nics_need(networks))
        case driver.Retag():
            body = _retag(change)
        case driver.TakeSnapshot(token, tags):
            return Request("POST", f"{path}/snapshots", {"tags": dict(tags)}, key=token)
        case driver.DeleteSnapshot(snapshot_id):
            return Request("DELETE", f"{path}/snapshots/{_segment(snapshot_id)}")
        case driver.CancelSnapshot(token, tags):
            return cancel(token, tags, under=path)
        case driver.Restore(snapshot_id, name):
            snapshot = f"{path}/snapshots/{_segment(snapshot_id)}"
            return Request("POST", f"{snapshot}/restore", {"name": name})
        case driver.Attach(name, volume_id):
            volume = path_of(f"{path}/volumes", volume_id)
            return Request("PUT", volume, {"name": name}, needs=(Capability.VOLUMES,))
        case driver.Detach(volume_id):
            volume = path_of(f"{path}/volumes", volume_id)
            return Request("DELETE", volume, needs=(Capability.VOLUMES,))
        case driver.Rebuild(blueprint, retag):
            body = _root_disk(blueprint) | _retag(retag)
            needs = (Capability.REBUILD, *_needs(blueprint))
            return Request("POST", f"{path}/rebuild", body, key=blueprint.token, needs=needs)
        case _:
            raise driver.Rejected(f"This driver cannot make the change {change}.")
    return Request("PATCH", path, body)


def update_storage(path: str, change: driver.Retag | driver.GrowVolume) -> Request:
    body = _retag(change) if isinstance(change, driver.Retag) else {"sizeMiB": change.size_mib}
    return Request("PATCH", path, body)


def _retag(change: driver.Retag) -> driver.Json:
    return {"tags": dict(change.tags)} | _set(ifTags=dict(change.only_if))


def _set(**members: object) -> driver.Json:
    return {name: value for name, value in members.items() if value}


def _disks(disks: Sequence[driver.Disk]) -> list[driver.Json]:
    return [{"name": disk.name, "sizeMiB": disk.size_mib} for disk in disks]


def _nics(nics: Sequence[driver.Nic]) -> list[driver.Json]:
    return [
        _set(
            network=nic.network,
            address=nic.address,
            gateway=nic.gateway,
            ipv6Address=nic.ipv6_address,
            ipv6Gateway=nic.ipv6_gateway,
            nameservers=nic.nameservers,
        )
        for nic in nics
    ]


def _nics_need(nics: Sequence[driver.Nic]) -> tuple[Capability, ...]:
    dual = any(nic.ipv6_address or nic.ipv6_gateway for nic in nics)
    return (Capability.DUAL_STACK,) if dual else ()


def _filters(tags: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in tags.items()]


def _query(**parameters: object) -> str:
    query = urlencode(_set(**parameters), doseq=True)
    return query and f"?{query}"


def path_of(collection: str, resource_id: str) -> str:
    return f"{collection}/{_segment(resource_id)}"


def _segment(text: str) -> str:
    # A segment of dots alone would climb the path.
    return quote(text, safe="") if text.strip(".") else text.replace(".", "%2E")
