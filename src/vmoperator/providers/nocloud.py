"""The NoCloud disc from which cloud-init takes its settings."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from ipaddress import ip_address, ip_interface

import pycdlib
import yaml

from vmoperator.api.base import Json
from vmoperator.api.machine import Blueprint, Nic
from vmoperator.providers.errors import Rejected


def files(
    blueprint: Blueprint,
    instance: str,
    host_name: str,
    nics_by_mac: Mapping[str, Nic],
    nameservers: Sequence[str],
) -> dict[str, str]:
    meta_data = {
        "instance-id": instance,
        "local-hostname": host_name,
        # Here rather than in the user data, which need not be YAML and is passed on untouched.
        "public-keys": list(blueprint.ssh_authorized_keys),
    }
    ethernets = {
        f"nic{n}": {"match": {"macaddress": mac}} | _addressing(nic, nameservers)
        for n, (mac, nic) in enumerate(nics_by_mac.items())
    }
    return {
        "meta-data": _yaml(meta_data),
        "network-config": _yaml({"version": 2, "ethernets": ethernets}),
        "user-data": blueprint.user_data or "#cloud-config\n{}\n",
    }


def disc(contents: dict[str, str]) -> bytes:
    iso, image = pycdlib.PyCdlib(), BytesIO()
    iso.new(vol_ident="cidata", joliet=3, rock_ridge="1.09")
    for name, text in contents.items():
        data, short = text.encode(), name.replace("-", "").upper()[:8]
        iso.add_fp(BytesIO(data), len(data), f"/{short}.;1", rr_name=name, joliet_path=f"/{name}")
    iso.write_fp(image)
    iso.close()
    return image.getvalue()


def _addressing(nic: Nic, nameservers: Sequence[str]) -> Json:
    if nic.address is None:
        return {"dhcp4": True, "dhcp-identifier": "mac"}
    try:
        address = ip_interface(nic.address)
        gateway = ip_address(nic.gateway) if nic.gateway else None
    except ValueError as error:
        raise Rejected(
            "A static address is not valid. Correct spec.networks.", str(error)
        ) from None
    settings: Json = {"addresses": [str(address)]}
    if gateway:
        everywhere = "0.0.0.0/0" if gateway.version == 4 else "::/0"
        route = {"to": everywhere, "via": str(gateway)}
        settings["routes"] = [route if gateway in address.network else route | {"on-link": True}]
    if servers := list(nameservers) or ([str(gateway)] if gateway else []):
        settings["nameservers"] = {"addresses": servers}
    return settings


def _yaml(document: Json) -> str:
    return yaml.safe_dump(document, width=2**20, sort_keys=False)
