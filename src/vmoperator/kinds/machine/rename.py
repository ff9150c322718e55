"""spec.renamedFrom: a new object takes over a machine by replacing its ownership tags.

The former object deletes nothing while a new one waits for its machine. The snapshots are the
machine's, and their objects follow it by themselves.
"""

from datetime import timedelta

from vmoperator.api import names
from vmoperator.api.changes import Retag
from vmoperator.api.external import Intent
from vmoperator.api.machine import Machine
from vmoperator.api.reasons import Reason
from vmoperator.api.resources import Owner
from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.external import guards, identity
from vmoperator.external.steps import Done, SaveIntent, Step, Update
from vmoperator.framework.conditions import Condition
from vmoperator.framework.objects import DeletedBy
from vmoperator.kinds.machine import messages
from vmoperator.kinds.machine.observation import MachineObservation
from vmoperator.tenancy import access

PRUNE_GRACE = timedelta(seconds=15)
"""Argo CD prunes before it applies, so the new object of a rename comes after the deletion."""
_TRACKED_BY_ARGO_CD = {
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "app.kubernetes.io/instance",
}


def is_due(vm: VirtualMachine, seen: MachineObservation) -> bool:
    """An object that has had a machine, if only before a restore from backup, takes no other."""
    intent = seen.intent
    restored = intent and not intent.machine and identity.came_from_elsewhere(intent, seen.uid)
    managed = vm.spec.management == "Full"
    return bool(vm.spec.renamed_from and managed and not (seen.recorded or restored))


def machine_to_take(vm: VirtualMachine, seen: MachineObservation) -> Machine | Condition:
    name, former = vm.spec.renamed_from or "", seen.former
    owner = seen.owner._replace(name=name)
    found = [m for m in seen.resources if m.owner == owner and m.phase != "Deleting"]
    if not found:
        return messages.nothing_to_rename(former=name)
    if len(found) > 1 or (former and _has_another(former, owner, found[0])):
        return messages.rename_refused(name, "disputed")
    if former and former.spec.management != "Full":
        return messages.rename_refused(name, "not managed")
    if former and names.MEMBER_ANNOTATION in former.metadata.annotations:
        return messages.rename_refused(name, "member")
    if former and former.spec.deletion_protection and not vm.spec.deletion_protection:
        return messages.rename_refused(name, "protected")
    return found[0]


def _has_another(former: VirtualMachine, owner: Owner, machine: Machine) -> bool:
    """After a restore of etcd, the machine with its name may be that of a later object."""
    if former.status.id:
        return former.status.id != machine.id
    intent = identity.own_intent(former, owner)
    return intent is not None and identity.is_anothers(machine.token, intent)


def inherited(intent: Intent, seen: MachineObservation, machine: Machine) -> Intent:
    """With what the former object knew of the machine, which is old if it came from a backup."""
    theirs = seen.former and identity.own_intent(seen.former, machine.owner or seen.owner)
    known = {
        "machine": machine.id,
        "made_from": (theirs and theirs.made_from) or machine.tags.get(names.MADE_FROM_TAG),
        "rebuild": theirs.rebuild if theirs else None,
        "network_aliases": theirs.network_aliases if theirs else intent.network_aliases,
        "addresses": theirs.addresses if theirs else (),
    }
    return intent.model_copy(update=known)


def take_over(seen: MachineObservation, intent: Intent, machine: Machine) -> Step:
    if intent.machine != machine.id:
        return SaveIntent(inherited(intent, seen, machine))
    if refusal := seen.refusal("Retag"):
        return Done(messages.rejected(refusal))
    if barred := access.not_selected(seen.allowance):
        return Done(barred)
    if seen.former_backup:  # It names the former object, and so would not hold this one back.
        return Done(messages.waiting_for_backup(image=seen.former_backup))
    theirs = {tag: machine.tags.get(tag) for tag in names.OWNERSHIP_TAGS}
    ours = seen.owner.ownership_tags(intent.token)
    ours[names.RENAMED_FROM_TAG] = machine.tags[names.NAME_TAG]
    return (
        # The spec may have asked for a new machine before, and that create may still be open.
        guards.cancel_token(seen, intent.token)
        or guards.before_touching(seen, machine)
        or Update(machine.id, Retag(ours, only_if=theirs))
    )


def finish(vm: VirtualMachine, intent: Intent, machine: Machine) -> SaveIntent | None:
    """Once status has the id: in the intent, it would make the machine count as adopted."""
    renamed = names.RENAMED_FROM_TAG in machine.tags and not vm.spec.adopt
    done = renamed and intent.machine and vm.status.id
    return SaveIntent(intent.model_copy(update={"machine": None})) if done else None


def new_name(machine: Machine | None, former: Owner) -> str | None:
    """The object in the same namespace that has the machine, if that was ever renamed."""
    owner = machine.owner if machine and names.RENAMED_FROM_TAG in machine.tags else None
    return owner.name if owner and owner[:2] == former[:2] else None


def heir_may_follow(vm: VirtualMachine, seen: MachineObservation) -> bool:
    tracked = _TRACKED_BY_ARGO_CD & {*vm.metadata.annotations, *vm.metadata.labels}
    return bool(tracked) and seen.deleted_by is DeletedBy.REQUEST


def hold_deletion(vm: VirtualMachine, seen: MachineObservation) -> Done | None:
    former, ready, created = seen.former, vm.status.ready, vm.metadata.creation_timestamp
    is_back = former and not former.deleting and former.metadata.creation_timestamp > created
    # The way out begins with deleting the object that is back, so this must outlast that.
    was_back = ready and ready.reason == Reason.RENAME_REFUSED
    pruned = seen.recorded and seen.deleted_by is DeletedBy.REQUEST
    if vm.spec.renamed_from and pruned and (was_back or (is_back and not seen.heir)):
        return Done(messages.rename_undone(former=vm.spec.renamed_from, name=vm.key.name))
    if seen.heir:
        return Done(messages.waiting_for_rename(heir=seen.heir))
    left = (PRUNE_GRACE - seen.deleted_for).total_seconds()
    if left > 0 and heir_may_follow(vm, seen):
        return Done(messages.waiting_for_sync(seconds=PRUNE_GRACE.seconds), left)
    return None
