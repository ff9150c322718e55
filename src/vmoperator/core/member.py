"""Which VirtualMachines are a pool's members, and the bodies that make and change one."""

import re
from dataclasses import dataclass
from datetime import datetime

from pydantic import ValidationError

from vmoperator.api import names
from vmoperator.api.base import Condition, Json, Key, Model
from vmoperator.api.fields import Size
from vmoperator.api.pool import VirtualMachinePool
from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.api.vmspec import DataDisk, VirtualMachineSpec
from vmoperator.core import repair, tenancy
from vmoperator.core.quota import NOTHING
from vmoperator.core.verdict import HELD_BACK, OUTAGES, STALLED, Reason

# The provider has no machine for the object, and no order can be made from its spec.
_NEVER_MADE = {
    Reason.UNSUPPORTED,
    Reason.PROFILE_NOT_FOUND,
    Reason.USER_DATA_NOT_FOUND,
    Reason.USER_DATA_INVALID,
}
# The provider cannot be asked, which says nothing against the machine.
_OUT_OF_SIGHT = OUTAGES | {
    Reason.PROVIDER_CONFIG_NOT_FOUND,
    Reason.CLUSTER_PROVIDER_NOT_SERVED,
    Reason.PROVIDER_CHANGED,
    Reason.INVALID_SPEC,  # the config's, since an object that cannot be read is no Member
    Reason.CREDENTIALS_NOT_FOUND,
    Reason.CREDENTIALS_NOT_LABELLED,
    Reason.CREDENTIALS_INVALID,
    Reason.CREDENTIALS_REJECTED,
    Reason.ENDPOINT_NOT_ALLOWED,
}


class Adjustable(Model):
    """What a user may set on one member. That stands until the template changes the same field."""

    management: str = "Full"
    deletion_policy: str = "Delete"
    deletion_protection: bool = False
    power_state: str = "Running"
    disk: Size | None = None
    data_disks: tuple[DataDisk, ...] = ()
    tags: dict[str, str] = {}


class Given(Model):
    """What a member last got from the template, kept in an annotation on it."""

    to: str
    """The member's namespace and name, so that a renamed copy is not taken for a member."""
    labels: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()
    spec: Adjustable = Adjustable()


@dataclass(frozen=True, slots=True)
class Member:
    index: int
    vm: VirtualMachine
    given: Given
    metadata: Json

    @property
    def name(self) -> str:
        return self.vm.metadata.name

    @property
    def version(self) -> str:
        return self.vm.metadata.resource_version

    @property
    def condition(self) -> Condition | None:
        """Ready, if it is about the current spec."""
        current = self.vm.status.observed_generation == self.vm.metadata.generation
        return self.vm.status.ready if current else None

    @property
    def ready(self) -> bool:
        return not self.vm.deleting and bool(self.condition and self.condition.status == "True")

    @property
    def ready_since(self) -> datetime | None:
        found = self.condition
        return datetime.fromisoformat(found.last_transition_time) if found and self.ready else None

    @property
    def stalled(self) -> bool:
        return bool(self.condition and self.condition.reason in STALLED)

    @property
    def down(self) -> bool:
        """Known not to be Ready, which is more than not known to be."""
        found = self.condition
        return bool(found and found.status != "True" and not self._is_out_of_sight(found))

    @property
    def held_back(self) -> bool:
        """It waits for room or for access. A machine that it has is left running meanwhile."""
        return bool(self.condition and self.condition.reason in HELD_BACK)

    @property
    def serving(self) -> bool:
        """It runs, and was Ready when it was last seen, or only waited to grow."""
        status, last = self.vm.status, self.vm.status.ready
        if self.vm.deleting or status.phase != "Running" or last is None:
            return False
        unseen = self._is_out_of_sight(last) and status.ready_generation is not None
        return last.status == "True" or last.reason in HELD_BACK or unseen

    @property
    def bare(self) -> bool:
        """It has no machine and none on the way, so that any field can still be corrected."""
        if self.vm.status.id:
            return False
        if names.INTENT_ANNOTATION not in self.vm.metadata.annotations:
            return True
        if self.held_back:
            # Room can be taken away after a create was sent. Its claim stands while it may land.
            return tenancy.claimed(self.vm) == NOTHING
        reason = self.condition.reason if self.condition else None
        return reason in _NEVER_MADE or (reason == Reason.PROVIDER_REJECTED and self._refused)

    @property
    def held(self) -> bool:
        """Deleting the object would be refused, would hang, or would leave a stamped machine."""
        return self.vm.spec.deletion_protection or self.vm.spec.management != "Full"

    @property
    def _refused(self) -> bool:
        """A rejected create or change is kept in status. A rejected listing or read is not."""
        return bool(self.vm.status.refusals)

    def _is_out_of_sight(self, ready: Condition) -> bool:
        unread = ready.reason == Reason.PROVIDER_REJECTED and not self._refused
        return unread or ready.reason in _OUT_OF_SIGHT


def name_of(pool: VirtualMachinePool, index: int) -> str:
    return f"{pool.metadata.name}-{index}"


def place(name: str) -> tuple[str, int] | None:
    """The pool and the index that a name would belong to."""
    match = re.fullmatch("(.+)-(0|[1-9][0-9]{0,2})", name)
    return (match[1], int(match[2])) if match else None


def pool_named(body: Json) -> str | None:
    """The pool that this VirtualMachine may be a member of."""
    metadata = body["metadata"]
    marked = "ownerReferences" in metadata or names.MEMBER_ANNOTATION in metadata.get(
        "annotations", ()
    )
    found = place(metadata["name"]) if marked else None
    return found[0] if found else None


def member_of(pool: VirtualMachinePool, body: Json) -> Member | None:
    """None if it is a stranger, or cannot be read."""
    found = place(body["metadata"]["name"])
    if not found or found[0] != pool.metadata.name:
        return None
    try:
        vm = VirtualMachine.model_validate(body)
    except ValidationError:
        return None
    given = _read_given(vm)
    if not repair.is_controlled(body, pool, marked=given is not None):
        return None
    return Member(found[1], vm, given or _given(pool, vm.key), body["metadata"])


def fields(spec: VirtualMachineSpec | Adjustable) -> Json:
    """The spec as the API server stores it."""
    dumped = spec.model_dump(mode="json", exclude_none=True)
    return {field: value for field, value in dumped.items() if value not in ([], {})}


def new_member(pool: VirtualMachinePool, index: int) -> Json:
    key = Key(pool.metadata.namespace, name_of(pool, index))
    metadata = _metadata(pool, _given(pool, key)) | {"ownerReferences": [_reference(pool)]}
    return {"metadata": key._asdict() | metadata, "spec": fields(pool.spec.template.spec)}


def patch(pool: VirtualMachinePool, member: Member, spec: Json, given: Json) -> Json:
    """The merge patch to that spec and the template's metadata. It is empty if nothing differs."""
    vm, old = member.vm, member.given
    wanted = _metadata(pool, _given(pool, vm.key, given))
    has = {
        part: {k: v for k, v in member.metadata.get(part, {}).items() if k in (*was, *wanted[part])}
        for part, was in (("labels", old.labels), ("annotations", old.annotations))
    }
    references = member.metadata.get("ownerReferences", [])
    if (reference := _reference(pool)) not in references:
        wanted["ownerReferences"] = repair.with_controller(references, reference)
    return _diff({"metadata": has, "spec": fields(vm.spec)}, {"metadata": wanted, "spec": spec})


def _diff(old: Json, new: Json) -> Json:
    changed = {
        key: _diff(old[key], value) if isinstance(value, dict) and key in old else value
        for key, value in new.items()
        if old.get(key) != value
    }
    return {key: None for key in old if key not in new} | changed


def _read_given(vm: VirtualMachine) -> Given | None:
    try:
        given = Given.model_validate_json(vm.metadata.annotations.get(names.MEMBER_ANNOTATION, ""))
    except ValidationError:
        return None
    return given if given.to == str(vm.key) else None


def _given(pool: VirtualMachinePool, key: Key, spec: Json | None = None) -> Given:
    template = pool.spec.template
    return Given(
        to=str(key),
        labels=tuple(sorted(template.metadata.labels)),
        annotations=tuple(sorted(template.metadata.annotations)),
        spec=Adjustable.model_validate(fields(template.spec) if spec is None else spec),
    )


def _metadata(pool: VirtualMachinePool, given: Given) -> Json:
    template = pool.spec.template.metadata
    record = given.model_dump_json(exclude_defaults=True)
    return {
        "labels": template.labels | {names.POOL_LABEL: pool.metadata.name},
        "annotations": template.annotations | {names.MEMBER_ANNOTATION: record},
    }


def _reference(pool: VirtualMachinePool) -> Json:
    # With this, a deletion in the foreground lasts until the machines are gone.
    return repair.reference_to(pool) | {"blockOwnerDeletion": True}
