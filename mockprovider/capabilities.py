"""What the mock can do beyond the base protocol, and what each request needs of that."""

from collections.abc import Set

from mockprovider.bodies import Create, Update
from mockprovider.problems import Problem

CAPABILITIES = (
    "liveResize",
    "disk",
    "dataDisks",
    "networks",
    "staticAddresses",
    "rewire",
    "zone",
    "profile",
    "sshAuthorizedKeys",
    "userData",
    "snapshots",
    "dryRun",
)


def needs(body: Create | Update) -> set[str]:
    used: dict[str, object] = {
        "disk": body.disk_mib,
        "dataDisks": body.data_disks,
        "networks": body.networks,
        "staticAddresses": any(nic.address for nic in body.networks or ()),
    }
    if isinstance(body, Update):
        used["rewire"] = body.networks is not None
    else:
        used["zone"] = body.zone
        used["profile"] = body.profile
        used["sshAuthorizedKeys"] = body.ssh_authorized_keys
        used["userData"] = body.user_data
    return {name for name, value in used.items() if value}


def require(needed: Set[str], offered: Set[str]) -> None:
    if lacking := needed - offered:
        raise Problem(422, "Unsupported", f"This provider lacks {', '.join(sorted(lacking))}.")
