"""How one member differs from the template: what can change in place, and what cannot."""

from dataclasses import dataclass

from vmoperator.api import units
from vmoperator.api.base import Json
from vmoperator.api.pool import VirtualMachinePool
from vmoperator.core.member import Member, fields, patch

HOLDS = ("management", "deletionPolicy", "deletionProtection")
IN_PLACE = (
    *HOLDS,
    "cpu",
    "memory",
    "networks",
    "powerState",
    "ports",
    "tags",
    "resizePolicy",
    "missingPolicy",
)
"""Any other field is fixed once the machine exists, except that disks can grow."""


@dataclass(frozen=True, slots=True)
class Update:
    at_once: Json
    """The patch of the metadata and of what guards a deletion. It takes no machine down."""
    in_turn: Json
    """The patch of all that can change in place. It includes the former."""
    fixed: tuple[str, ...]
    """The fields that only a new machine can have."""

    @property
    def disruptive(self) -> bool:
        return self.in_turn != self.at_once


def update_for(pool: VirtualMachinePool, member: Member) -> Update:
    template, has = fields(pool.spec.template.spec), fields(member.vm.spec)
    given = fields(member.given.spec)
    wanted = template | {f: has[f] for f in (*HOLDS, "powerState") if template[f] == given[f]}
    disks, shrunk = _disks(template, has, given, member)
    added = {k: v for k, v in member.vm.spec.tags.items() if k not in member.given.spec.tags}
    tags = {"tags": added | pool.spec.template.spec.tags or None}
    wanted = _taking(wanted, disks | tags, *disks, *tags)
    differing = (f for f in {*wanted, *has} - {*IN_PLACE, *disks} if wanted.get(f) != has.get(f))
    fixed = sorted([*shrunk, *(f for f in differing if _is_fixed(f, wanted.get(f), member))])
    return Update(
        at_once=patch(pool, member, _taking(has, wanted, *HOLDS), _taking(given, template, *HOLDS)),
        in_turn=patch(pool, member, _taking(wanted, has, *fixed), _taking(template, given, *fixed)),
        fixed=tuple(fixed),
    )


def _taking(spec: Json, source: Json, *taken: str) -> Json:
    """`spec`, with these fields as `source` has or lacks them."""
    return {f: v for f, v in (spec | {f: source.get(f) for f in taken}).items() if v is not None}


def _is_fixed(field: str, value: object, member: Member) -> bool:
    """As the VirtualMachine's CEL rules have it, the value that the machine got is allowed."""
    status = member.vm.status
    allowed: dict[str, list[object]] = {
        "image": [status.image],
        "zone": [status.zone, None],
        "providerRef": [status.intent.provider_ref] if status.intent else [],
    }
    return not member.bare and value not in allowed.get(field, [])


def _disks(template: Json, has: Json, given: Json, member: Member) -> tuple[Json, list[str]]:
    """The member's disk fields, and those in which the template has taken back what exists.

    A disk that a user grew or added on one member is no reason to replace it.
    """
    status = member.vm.status
    real = {"": status.disk} | {disk.name: disk.size for disk in status.data_disks}
    now, own, before = _sizes(template), _sizes(has), _sizes(given)
    sizes, shrunk = {}, set()
    for name in (*now, *own):
        size = now.get(name)
        # A root disk with no size is whatever it is. A data disk with none is removed.
        too_small = _mib(size) < _mib(real.get(name)) and bool(name or size)
        sizes[name] = own.get(name) if too_small or size == before.get(name) else size
        if too_small and _mib(size) < _mib(before.get(name)):
            shrunk.add("dataDisks" if name else "disk")
    root = sizes.pop("", None)
    data = [{"name": name, "size": size} for name, size in sizes.items() if size]
    return {"disk": root, "dataDisks": data or None}, sorted(shrunk)


def _sizes(spec: Json) -> dict[str, str]:
    """By the disk's name, which is empty for the root disk."""
    root = {"": spec["disk"]} if "disk" in spec else {}
    return root | {disk["name"]: disk["size"] for disk in spec.get("dataDisks", ())}


def _mib(size: str | None) -> int:
    return units.mebibytes(size) if size else 0
