"""The decision for a VirtualMachineSnapshotSchedule: what is due, and what is too old to keep."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from vmoperator.api import names
from vmoperator.api.base import Json, timestamp
from vmoperator.api.snapshots import (
    ScheduleStatus,
    VirtualMachineSnapshot,
    VirtualMachineSnapshotSchedule,
)
from vmoperator.core import snapshot_messages as messages
from vmoperator.core.owned import shortened
from vmoperator.core.verdict import Verdict, conditions

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_FINAL = ("Ready", "Failed", "Lost")


@dataclass(frozen=True, slots=True)
class Plan:
    status: ScheduleStatus
    take: Json | None = None
    next_at: datetime | None = None


def label(schedule: str) -> str:
    """The value of the label that marks a schedule's snapshots."""
    return shortened(schedule, "", 63)


def plan(
    obj: VirtualMachineSnapshotSchedule, snapshots: Sequence[VirtualMachineSnapshot], now: datetime
) -> Plan:
    """Of the times that were missed only the latest counts, and none while a snapshot is open."""
    try:
        latest, next_at = _around(obj, now)
    except (CronSimError, StopIteration) as error:
        return Plan(_status(obj, messages.bad_schedule(str(error)), now, {}))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return Plan(_status(obj, messages.bad_time_zone(obj.spec.time_zone), now, {}))

    mine = _newest_first(snapshots)
    done = obj.status.last_schedule_time
    due = timestamp(latest) > max(done or "", obj.metadata.creation_timestamp)
    busy = any(s.status.phase not in _FINAL for s in mine)
    facts = {
        "last_schedule_time": timestamp(latest) if due else done,
        "next_schedule_time": timestamp(next_at),
        "last_snapshot": next((s.metadata.name for s in mine if s.status.phase == "Ready"), None),
    }
    status = _status(obj, messages.schedule_state(mine[0] if mine else None), now, facts)
    return Plan(status, _snapshot(obj, latest) if due and not busy else None, next_at)


def to_prune(
    obj: VirtualMachineSnapshotSchedule, snapshots: Sequence[VirtualMachineSnapshot]
) -> list[VirtualMachineSnapshot]:
    """Only a good snapshot pushes a good one out. A bad one stays while it is the newest."""
    mine = _newest_first(snapshots)
    good = [s for s in mine if s.status.phase == "Ready"]
    bad = [s for s in mine[1:] if s.status.phase in ("Failed", "Lost")]
    return good[obj.spec.keep :] + bad


def _newest_first(snapshots: Sequence[VirtualMachineSnapshot]) -> list[VirtualMachineSnapshot]:
    # The name holds the scheduled time, and survives a restore from backup.
    kept = (s for s in snapshots if not s.deleting)
    return sorted(kept, key=lambda s: s.metadata.name, reverse=True)


def _around(obj: VirtualMachineSnapshotSchedule, now: datetime) -> tuple[datetime, datetime]:
    expression = _MACROS.get(obj.spec.schedule, obj.spec.schedule)
    local = now.astimezone(ZoneInfo(obj.spec.time_zone))
    just_after = (now + timedelta(seconds=1)).astimezone(local.tzinfo)
    latest = next(CronSim(expression, just_after, reverse=True))
    return latest.astimezone(UTC), next(CronSim(expression, local)).astimezone(UTC)


def _snapshot(obj: VirtualMachineSnapshotSchedule, when: datetime) -> Json:
    # No ownerReference: deleting a schedule must not delete the backups that it made.
    return {
        "metadata": {
            "namespace": obj.metadata.namespace,
            "name": shortened(obj.metadata.name, f"-{when:%Y%m%d-%H%M}", 253),
            "labels": {names.SCHEDULE_LABEL: label(obj.metadata.name)},
        },
        "spec": {"virtualMachineRef": obj.spec.virtual_machine_ref},
    }


def _status(
    obj: VirtualMachineSnapshotSchedule, verdict: Verdict, now: datetime, facts: Json
) -> ScheduleStatus:
    generation = obj.metadata.generation
    found = conditions(verdict, obj.status.conditions, generation, now)
    update = {"observed_generation": generation, "conditions": found, "next_schedule_time": None}
    return obj.status.model_copy(update=update | facts)
