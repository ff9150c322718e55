"""The sweep on fakepve, behind the test layer.

A task there waits until it is asked after, so a kill after its request leaves it running for the
next operator to find. The machine has user data and disks, which take a request each.
"""

import contextlib
import functools
import json
import re
import tempfile
import uuid
from pathlib import Path

from e2e.harness.manifests import credentials, provider_config, user_data, virtual_machine
from e2e.harness.proxmox.layer import Layer
from e2e.harness.sweep.calls import Call, Effect
from vmoperator.drivers.proxmox.api import Api
from vmoperator.drivers.proxmox.driver import ProxmoxDriver
from vmoperator.sandbox import demo_proxmox
from vmoperator.sandbox.certificates import Certificates
from vmoperator.sandbox.errors import SandboxError
from vmoperator.sandbox.fakepve import SHARED_TEMPLATE, Fakepve
from vmoperator.sandbox.fakepve_guests import host_key


def _change(method, where, parameters, file=None):
    route = re.sub("/(nodes|qemu|snapshot|content)/[^/]+", r"/\1/*", where)
    keys = sorted(parameters.keys() - {"digest"}) if route.endswith("/config") else []
    return Call(Effect.PROVIDER_WRITE, " ".join(["provider", method, route, *keys]))


def _listing(tags, ids, cursor):
    # Tasks end within the call that starts them, so a run without a fault may never poll by id.
    return None if ids else Call(Effect.PROVIDER_POLL, "provider list")


def tap():
    return (
        (Api, "write", _change),
        (Api, "finish", lambda task, *_: task and Call(Effect.PROVIDER_READ, "provider task ends")),
        (ProxmoxDriver, "info", lambda: Call(Effect.PROVIDER_POLL, "provider info")),
        (ProxmoxDriver, "list", _listing),
        (ProxmoxDriver, "get", lambda _: Call(Effect.PROVIDER_READ, "provider get")),
    )


class ProxmoxBackend:
    operator_flags = ()
    second_image = str(SHARED_TEMPLATE)
    """The same template, by its vmid. A machine that was rebuilt shows it as its `image`."""

    def __init__(self, layer):
        self._layer = layer
        self._fakepve = layer.fakepve

    def connection(self):
        spec = demo_proxmox.spec(self._layer) | {"pollInterval": "1h"}
        spec |= {"credentialsSecretRef": {"name": "credentials"}, "rateLimit": {"qps": 50}}
        secrets = [user_data("#cloud-config\n"), credentials(**self._layer.credentials)]
        return [*secrets, provider_config(**spec)]

    def virtual_machine(self):
        return virtual_machine(
            disk="4Gi",
            dataDisks=[{"name": "data", "size": "1Gi"}],
            networks=[{"name": "vmbr0:20", "address": "192.0.2.10/24"}],
            ports=[{"name": "ssh", "port": 22}],
            tags={"team": "web"},
            userDataSecretRef={"name": "init"},
        )

    def machines(self):
        """A volume of no guest counts as one. So do a clone that a rebuild has left, and a request
        that breaks the schema."""
        guests, machines = self._guests(), []
        for vmid, (path, config) in guests.items():
            if not _holding(config):
                with contextlib.suppress(SandboxError):  # It was deleted just now.
                    machines.append(self._describe(vmid, path, config, guests))
        named = json.dumps([config for _, config in guests.values()])
        strays = [volume for volume in self._fakepve.volumes() if volume not in named]
        strays += [v for v, (_, c) in guests.items() if _holding(c).get("kind") == "rebuild"]
        strays += [*self._layer.placeholders, *self._layer.violations]
        return machines + [
            {"id": "left behind", "what": str(stray), "addresses": [], "tags": {}}
            for stray in strays
        ]

    def others(self):
        guests, found = self._guests(), {"volumes": [], "images": []}
        for vmid, (_, config) in guests.items():
            note = _holding(config)
            if note.get("kind") not in ("volume", "image"):
                continue
            each = {"id": _id(vmid, config), "tags": note.get("tags", {})}
            each["settings"] = _settings(config, guests)
            if note["kind"] == "image":
                each["consistency"] = note.get("consistency")
            else:
                users = (v for v, (_, c) in guests.items() if v != vmid and _uses(c, vmid))
                each["attached_to"] = next((_id(v, guests[v][1]) for v in users), None)
            found[f"{note['kind']}s"].append(each)
        return {
            plural: sorted(items, key=lambda each: each["tags"].get("vmoperator-name", ""))
            for plural, items in found.items()
        }

    def created(self):
        return self._layer.clones

    def _guests(self):
        found = {}
        for vmid, path in self._fakepve.machines().items():
            with contextlib.suppress(SandboxError):  # It was deleted just now.
                found[vmid] = path, self._fakepve.call("GET", f"{path}/config")
        return {vmid: each for vmid, each in found.items() if "smbios1" in each[1]}

    def _describe(self, vmid, path, config, guests):
        record = _note(config)
        taken = self._fakepve.call("GET", f"{path}/snapshot")
        return {
            "id": _id(vmid, config),
            "addresses": [],
            "tags": record["tags"],
            "hostKeys": [host_key(config)],
            "image": record.get("image", ""),
            "finished": not record.keys() & {"order", "rebuild"},
            "restores": record.get("restores", []),
            "snapshots": [{"id": s["name"], **_note(s)} for s in taken if s["name"] != "current"],
            "status": self._fakepve.call("GET", f"{path}/status/current")["status"],
            "network": config["net0"].partition(",")[2],
            "settings": _settings(config, guests),
        }


def _id(vmid, config):
    return f"{vmid}-{config['smbios1'].removeprefix('uuid=')[:8]}"


def _uses(config, vmid):
    return any(f":vm-{vmid}-" in str(value) for value in config.values())


def _settings(config, guests):
    """A volume's disk is named after its object. Which number a disk gets depends on retries."""
    random = ("description", "digest", "smbios1", "net0", "parent", "meta", "vmgenid", "name")
    text = json.dumps({key: config[key] for key in config if key not in random})
    for vmid, (_, other) in guests.items():
        if (note := _holding(other)).get("kind") == "volume":
            text = text.replace(str(vmid), note.get("tags", {}).get("vmoperator-name", "*"))
    varying = r"[0-9a-f]{32}(-[0-9a-f]{16})?|(?<=vm-)\d{7,}|(?<=-disk-)\d+"
    named = {} if _holding(config) else {"name": config["name"]}
    return json.loads(re.sub(varying, "*", text)) | named


def _note(described):
    return json.loads(described["description"].removeprefix("vmoperator: "))


def _holding(config):
    """The note of a guest that only holds disks, or an empty one."""
    return json.loads(config.get("description", "").partition("vmoperator-holder: ")[2] or "{}")


@functools.cache
def _identity(directory):
    """The Secret is in the states that are compared, so every trial gets the same."""
    return Certificates(Path(tempfile.mkdtemp(dir=directory))), str(uuid.uuid4())


@contextlib.contextmanager
def open_backend(cluster):
    certificates, secret = _identity(cluster.directory)
    with (
        tempfile.TemporaryDirectory(dir=cluster.directory) as directory,
        Fakepve(Path(directory), certificates) as fakepve,
        Layer(fakepve, secret) as layer,
    ):
        yield ProxmoxBackend(layer)
