"""The kinds that take, schedule and restore snapshots."""

from typing import Annotated, Literal

from vmoperator.api import cron
from vmoperator.api.base import AGE, ID, MESSAGE, PHASE, READY_COLUMNS, BaseObject, column
from vmoperator.api.external import ExternalObject, ExternalStatus, Intent
from vmoperator.api.fields import IMMUTABLE, Timestamp, between, name_of
from vmoperator.framework.objects import Json, Model, Status
from vmoperator.framework.schema import ObjectName, rule, schema

_MACHINE = column("VirtualMachine", ".spec.virtualMachineRef")


class SnapshotSpec(Model):
    model_config = IMMUTABLE

    virtual_machine_ref: ObjectName
    """The VirtualMachine, in this namespace."""


class SnapshotStatus(ExternalStatus):
    phase: Literal["Pending", "Creating", "Ready", "Failed", "Lost", "Deleting"] | None = None
    """What the snapshot is doing. One that is Failed or Lost is never taken again."""
    id: str | None = None
    """The provider's id for the snapshot."""
    intent: Intent | None = None
    """Where the snapshot is and whose: a copy of the intent annotation."""
    virtual_machine: str | None = None
    """The VirtualMachine that has its machine now, if that was renamed."""


class VirtualMachineSnapshot(ExternalObject):
    """A machine's disks at one moment. It is kept at the provider, and goes with its machine."""

    short_names = ["xvmsnap"]
    columns = [_MACHINE, PHASE, *READY_COLUMNS, AGE, ID, MESSAGE]

    spec: SnapshotSpec
    """What to take a snapshot of."""
    status: SnapshotStatus = SnapshotStatus()
    """The snapshot as the provider last reported it."""

    @property
    def virtual_machine(self) -> str:
        return self.status.virtual_machine or self.spec.virtual_machine_ref


class RestoreSpec(Model):
    model_config = IMMUTABLE

    snapshot_ref: ObjectName
    """The VirtualMachineSnapshot, in this namespace."""


class RestoreStatus(Status):
    phase: Literal["Pending", "Restoring", "Succeeded", "Failed"] | None = None
    """How far the restore is. Succeeded and Failed are final."""

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


class VirtualMachineRestore(BaseObject):
    """Stops a machine and rolls its disks back to a snapshot. A name runs once for each machine."""

    short_names = ["xvmrestore"]
    columns = [column("Snapshot", ".spec.snapshotRef"), PHASE, *READY_COLUMNS, AGE, MESSAGE]

    spec: RestoreSpec
    """What to go back to."""
    status: RestoreStatus = RestoreStatus()
    """How far the restore is."""


class ScheduleSpec(Model):
    virtual_machine_ref: ObjectName
    """The VirtualMachine, in this namespace."""
    make: Literal["Snapshot", "Image"] = "Snapshot"
    """Whether it creates VirtualMachineSnapshots, which go with the machine, or
    VirtualMachineImages, which outlive it. The other fields mean either by snapshot."""
    schedule: Annotated[
        str,
        schema(
            rule(
                f"self.matches('{cron.PATTERN}')",
                "must be cron's minute (0-59), hour (0-23), day (1-31), month (1-12) and weekday"
                " (0-7), or one of @hourly, @daily, @weekly, @monthly and @yearly, for example"
                " 0 3 * * *",
            ),
            maxLength=256,
        ),
    ]
    """When to take a snapshot, in cron's five fields."""
    time_zone: Annotated[str, name_of("a time zone", "Europe/Berlin", 64)] = "UTC"
    """The time zone of the schedule, by its IANA name."""
    keep: Annotated[int | None, between(1, 64, 7)] = None
    """How many good snapshots to keep. Failed and Incomplete ones do not count. Without it, 7 or
    as many as were kept before, whichever is more."""


class ScheduleStatus(Status):
    last_schedule_time: Timestamp | None = None
    """The latest scheduled time that has been dealt with."""
    next_schedule_time: Timestamp | None = None
    """When the next snapshot is due."""
    keep: int | None = None
    """How many good snapshots are kept."""
    last_snapshot: str | None = None
    """The newest of this schedule's snapshots that is Ready."""
    last_success_time: Timestamp | None = None
    """When that one was taken."""


class VirtualMachineSnapshotSchedule(BaseObject):
    """Creates snapshots or images on a schedule, and deletes the oldest of them."""

    short_names = ["xvmschedule"]
    columns = [
        _MACHINE,
        column("Make", ".spec.make"),
        column("Schedule", ".spec.schedule"),
        column("Keep", ".status.keep", "integer"),
        *READY_COLUMNS,
        column("Last", ".status.lastSnapshot"),
        AGE,
        column("Next", ".status.nextScheduleTime", wide=True),
        MESSAGE,
    ]

    spec: ScheduleSpec
    """What to take snapshots of, and when."""
    status: ScheduleStatus = ScheduleStatus()
    """What was taken, and what is due."""


def machine_of(snapshot: Json) -> str:
    """Like `VirtualMachineSnapshot.virtual_machine`, for an object as it is stored."""
    renamed = snapshot.get("status", {}).get("virtualMachine")
    return str(renamed or snapshot["spec"]["virtualMachineRef"])


SNAPSHOTS = VirtualMachineSnapshot.kind()
RESTORES = VirtualMachineRestore.kind()
SCHEDULES = VirtualMachineSnapshotSchedule.kind()
