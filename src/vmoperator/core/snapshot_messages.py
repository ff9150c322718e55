"""What users are told about snapshots, restores and schedules."""

from collections.abc import Sequence

from vmoperator.api.machine import Snapshot
from vmoperator.api.snapshots import VirtualMachineSnapshot
from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.core.verdict import STALLED, Reason, Verdict

_AGAIN = "Delete this object; for another try, create one anew."


def state(found: Sequence[Snapshot]) -> Verdict:
    if len(found) > 1:
        ids = ", ".join(sorted(s.id for s in found)[:10])
        return Verdict(
            Reason.DUPLICATE,
            f"Several snapshots carry this object's stamp: {ids}. Delete all but one at the"
            " provider.",
        )
    reason, how = {
        "Creating": (Reason.SNAPSHOT_CREATING, "is being taken."),
        "Ready": (Reason.SNAPSHOT_READY, "is ready."),
        "Deleting": (Reason.DELETING, "is being deleted."),
        "Failed": (Reason.SNAPSHOT_FAILED, f"has failed. {_AGAIN}"),
    }[found[0].phase]
    return Verdict(reason, f'Snapshot "{found[0].id}" {how}', found[0].message)


def missing() -> Verdict:
    return Verdict(
        Reason.SNAPSHOT_MISSING,
        "The provider does not show the snapshot. Check the provider; after the missingGracePeriod"
        " of its config, the snapshot counts as lost.",
    )


def machine_missing(machine: str) -> Verdict:
    return Verdict(
        Reason.MACHINE_MISSING,
        f'The provider does not show machine "{machine}", which has the snapshot. Nothing is'
        " changed while it may come back. See its VirtualMachine.",
    )


def lost() -> Verdict:
    return Verdict(Reason.SNAPSHOT_LOST, f"The snapshot was deleted at the provider. {_AGAIN}")


def lost_with_machine() -> Verdict:
    return Verdict(
        Reason.SNAPSHOT_LOST,
        "The snapshot's machine is gone, or was released together with its snapshots. Unless the"
        " machine may come back, delete this object.",
    )


def machine_going(machine: str) -> Verdict:
    return Verdict(Reason.WAITING_FOR_MACHINE, f'Machine "{machine}" is being deleted or released.')


def no_machine(vm: str) -> Verdict:
    return Verdict(
        Reason.WAITING_FOR_MACHINE,
        f'VirtualMachine "{vm}" has no machine that is running or stopped. See its conditions.',
    )


def vm_not_found(vm: str) -> Verdict:
    return Verdict(
        Reason.VIRTUAL_MACHINE_NOT_FOUND,
        f'VirtualMachine "{vm}" does not exist here. Create it, or delete this object.',
    )


def vm_not_managed(vm: VirtualMachine) -> Verdict:
    return Verdict(
        Reason.NOT_MANAGED,
        f'VirtualMachine "{vm.metadata.name}" has spec.management {vm.spec.management}, so its'
        " machine is not touched. Set that to Full.",
    )


def refused(what: str, why: str) -> Verdict:
    return Verdict(Reason.PROVIDER_REJECTED, f"The provider refused the {what}. {_AGAIN}", why)


def held_by_restore(restore: str) -> Verdict:
    return Verdict(
        Reason.DELETING,
        f'Deletion waits until VirtualMachineRestore "{restore}" has finished or is deleted.',
    )


def snapshot_not_found(name: str) -> Verdict:
    return Verdict(
        Reason.SNAPSHOT_NOT_FOUND,
        f'VirtualMachineSnapshot "{name}" does not exist in this namespace. Create it, or delete'
        " this object.",
    )


def snapshot_not_ready(name: str, phase: str | None) -> Verdict:
    if phase in ("Failed", "Lost"):
        return Verdict(
            Reason.SNAPSHOT_UNUSABLE,
            f'VirtualMachineSnapshot "{name}" is {phase}. Delete this object, and restore another.',
        )
    return Verdict(Reason.WAITING_FOR_SNAPSHOT, f'VirtualMachineSnapshot "{name}" is not ready.')


def restoring(vm: str) -> Verdict:
    return Verdict(
        Reason.RESTORING,
        f'The machine is being stopped and rolled back. If this lasts, see VirtualMachine "{vm}".',
    )


def vm_mismatched(vm: str) -> Verdict:
    return Verdict(
        Reason.SPEC_MISMATCH,
        f'VirtualMachine "{vm}" is stalled; see its conditions. Once that is mended, its disks are'
        " rolled back, unless you delete this object.",
    )


def restored(machine: str, snapshot: str) -> Verdict:
    return Verdict(
        Reason.RESTORED,
        f'Machine "{machine}" was rolled back to "{snapshot}". A name runs once for each machine:'
        " to roll back again, use another.",
    )


def ended_earlier(reason: Reason) -> Verdict:
    return Verdict(
        reason,
        "This restore had ended before it came back from a backup, and does not run again. To roll"
        " back, create a restore of another name.",
    )


def restore_brought_back() -> Verdict:
    return Verdict(
        Reason.RESTORE_OUTDATED,
        "This restore came back from a backup, or was applied again together with its snapshot, so"
        " it does not run. If you do want to roll back now, delete it and create it again.",
    )


def restore_too_late() -> Verdict:
    return Verdict(
        Reason.RESTORE_OUTDATED,
        "This restore could not begin within an hour, so it does not run. If you still want to roll"
        " back, delete it and create it again.",
    )


def restore_name_used(machine: str) -> Verdict:
    return Verdict(
        Reason.RESTORE_NAME_USED,
        f'A restore of this name has already run on machine "{machine}", from another snapshot.'
        " Delete this object, and create it under another name.",
    )


def bad_schedule(why: str) -> Verdict:
    return Verdict(
        Reason.INVALID_SPEC,
        "spec.schedule names no time. Give cron's five fields, such as 0 3 * * *.",
        why,
    )


def bad_time_zone(zone: str) -> Verdict:
    return Verdict(
        Reason.INVALID_SPEC,
        f'spec.timeZone "{zone}" is not known. Give an IANA name, such as Europe/Berlin.',
    )


def schedule_refused(why: str) -> Verdict:
    return Verdict(
        Reason.WRITE_REFUSED,
        "The API server refused to create or delete a VirtualMachineSnapshot. Check the namespace's"
        " quotas and admission policies.",
        why,
    )


def schedule_state(
    newest: VirtualMachineSnapshot | None, overdue: VirtualMachineSnapshot | None
) -> Verdict:
    ready = newest.status.ready if newest else None
    if newest and ready and ready.reason in STALLED:
        return Verdict(
            Reason.LAST_SNAPSHOT_STALLED,
            f'The latest snapshot, "{newest.metadata.name}", is stalled as {ready.reason}. See its'
            " conditions.",
        )
    if overdue:
        return Verdict(
            Reason.LAST_SNAPSHOT_STALLED,
            f'Scheduled times are skipped until snapshot "{overdue.metadata.name}" is taken. See'
            " its conditions.",
        )
    return Verdict(Reason.SCHEDULED, "Snapshots are taken on schedule.")
