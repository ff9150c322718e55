"""The decision for a VirtualMachineSnapshotSchedule: what is due, and what is too old to keep.

What this says of snapshots holds for images too.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from cronsim.cronsim import RANGES, Field

from vmoperator.api import cron, names
from vmoperator.api.reasons import MISSING, Reason
from vmoperator.api.snapshots import ScheduleStatus, VirtualMachineSnapshot
from vmoperator.api.snapshots import VirtualMachineSnapshotSchedule as Schedule
from vmoperator.api.virtualmachineimage import VirtualMachineImage
from vmoperator.framework.conditions import Condition, with_conditions
from vmoperator.framework.objects import Json, timestamp
from vmoperator.kinds.machine.owned import shortened
from vmoperator.kinds.schedule import messages
from vmoperator.kinds.schedule.messages import Snapshot

DEFAULT_KEEP = 7
_NO_MACHINE = (Reason.VIRTUAL_MACHINE_NOT_FOUND, Reason.WAITING_FOR_MACHINE)
_FINAL = ("Ready", "Incomplete", "Failed", "Lost")


@dataclass(frozen=True, slots=True)
class Plan:
    status: ScheduleStatus
    take: Json | None = None
    next_at: datetime | None = None


def model_of(obj: Schedule) -> type[Snapshot]:
    return VirtualMachineImage if obj.spec.make == "Image" else VirtualMachineSnapshot


def label(schedule: str) -> str:
    """The value of the label that marks a schedule's snapshots."""
    return shortened(schedule, "", 63)


def keep(obj: Schedule, snapshots: Sequence[Snapshot]) -> int:
    """A default never deletes anything, as it would if `keep` left a manifest that had more."""
    created = _digits(obj.metadata.creation_timestamp)[:12]
    inherited = sum(_moment(s)[:12] <= created for s in snapshots)  # a restore may bring them later
    return obj.spec.keep or max(DEFAULT_KEEP, obj.status.keep or len(snapshots), inherited)


def plan(obj: Schedule, snapshots: Sequence[Snapshot], now: datetime) -> Plan:
    """Of the times that were missed only the latest counts, and none while a snapshot is open."""
    try:
        zone = ZoneInfo(obj.spec.time_zone)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        return Plan(status_with(obj, messages.bad_time_zone(zone=obj.spec.time_zone), now, {}))
    try:
        latest, next_at = _around(obj.spec.schedule, zone, now)
    except (CronSimError, StopIteration) as error:
        return Plan(status_with(obj, messages.bad_schedule(str(error)), now, {}))

    mine = _newest_first(snapshots)
    done = obj.status.last_schedule_time
    due = timestamp(latest) > max(done or "", obj.metadata.creation_timestamp)
    busy = [s for s in mine if s.status.phase not in _FINAL and not _is_void(obj, s)]
    good = next((s for s in mine if s.status.phase == "Ready"), None)
    facts = {
        "last_schedule_time": timestamp(latest) if due else done,
        "next_schedule_time": timestamp(next_at),
        "keep": keep(obj, snapshots),
        "last_snapshot": good and good.metadata.name,
        "last_success_time": good and _taken_at(good),
    }
    overdue = (s for s in busy if _moment(s) < f"{latest:%Y%m%d%H%M}")
    condition = messages.schedule_state(
        obj.spec.make, mine[0] if mine else None, next(overdue, None)
    )
    status = status_with(obj, condition, now, facts)
    return Plan(status, _snapshot(obj, latest) if due and not busy else None, next_at)


def to_prune(obj: Schedule, snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    """Only good snapshots push one out that is good, or is lost and may come back.

    An incomplete one goes for other incomplete ones too. A failed one stays while it is the newest.
    """
    mine, pruned, enough = _newest_first(snapshots), [], keep(obj, snapshots)
    good = incomplete = 0
    for snapshot in mine:
        phase, ready = snapshot.status.phase, snapshot.status.ready
        old = phase in ("Ready", "Lost") and good >= enough
        old |= phase == "Incomplete" and good + incomplete >= enough
        protected = isinstance(snapshot, VirtualMachineImage) and snapshot.spec.deletion_protection
        failed = phase == "Failed" and snapshot is not mine[0]
        if not protected and (old or failed or _is_void(obj, snapshot)):
            pruned.append(snapshot)
        exists = not (ready and ready.reason in MISSING)
        good += phase == "Ready" and exists
        incomplete += phase == "Incomplete" and exists
    return pruned


def _is_void(obj: Schedule, snapshot: Snapshot) -> bool:
    """It was asked of the machine's former name, and has not begun."""
    ready, named = snapshot.status.ready, snapshot.spec.virtual_machine_ref
    waits = ready is not None and ready.reason in _NO_MACHINE
    return waits and not snapshot.has_finalizer and named != obj.spec.virtual_machine_ref


def _newest_first(snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    return sorted((s for s in snapshots if not s.deleting), key=_moment, reverse=True)


def _moment(snapshot: Snapshot) -> str:
    """The time in the name survives a restore from backup. One that a user labelled has none."""
    named = re.search("-[0-9]{8}-[0-9]{4}$", snapshot.metadata.name)
    return _digits(named[0] if named else snapshot.metadata.creation_timestamp)


def _taken_at(snapshot: Snapshot) -> str:
    if isinstance(snapshot, VirtualMachineImage) and snapshot.status.creation_time:
        return snapshot.status.creation_time
    with suppress(ValueError):  # A user can give any digits in a name.
        return timestamp(datetime.strptime(f"{_moment(snapshot)[:12]}Z", "%Y%m%d%H%M%z"))
    return snapshot.metadata.creation_timestamp


def _digits(time: str) -> str:
    return re.sub("[^0-9]", "", time)


def _around(schedule: str, zone: ZoneInfo, now: datetime) -> tuple[datetime, datetime]:
    """The latest time that has come, and the first that has not."""
    expression = _for_cronsim(schedule)
    # Given a zone, cronsim never returns from some changes of the clock, as in America/Nuuk.
    wall = _wall(now, zone).replace(microsecond=0)
    latest = _instant(next(CronSim(expression, wall + timedelta(seconds=1), reverse=True)), zone)
    later = CronSim(expression, wall)
    while (following := _instant(next(later), zone)) <= now:
        latest = following
    return latest, following


def _for_cronsim(schedule: str) -> str:
    """It knows no macro, no `?`, and no range that passes the field's end, such as 22-2."""
    texts = cron.MACROS.get(schedule, schedule).upper().replace("?", "*").split()
    if len(texts) != 5:  # cronsim would take a sixth field for seconds
        raise CronSimError("Wrong number of fields")
    return " ".join(
        re.sub(r"(\w+)-(\w+)(?:/0*([1-9][0-9]*))?", partial(_unwrapped, field), text)
        for field, text in zip(list(Field)[1:], texts, strict=True)
    )


def _unwrapped(field: Field, term: re.Match[str]) -> str:
    first, last = field.int(term[1]), field.int(term[2])
    if first <= last:
        return term[0]
    cycle = range(7) if field is Field.DOW else RANGES[field]  # Sunday is both 0 and 7
    values = [v for v in cycle if v >= first] + [v for v in cycle if v <= last]
    return ",".join(map(str, values[:: int(term[3] or 1)]))


def _instant(wall: datetime, zone: ZoneInfo) -> datetime:
    """A time that the clock repeats counts the first time; one that it skips, when it resumes."""
    while _wall(instant := wall.replace(tzinfo=zone, fold=0).astimezone(UTC), zone) != wall:
        wall += timedelta(minutes=1)
    return instant


def _wall(instant: datetime, zone: ZoneInfo) -> datetime:
    return instant.astimezone(zone).replace(tzinfo=None)


def _snapshot(obj: Schedule, when: datetime) -> Json:
    # No ownerReference: deleting a schedule must not delete the backups that it made.
    return {
        "metadata": {
            "namespace": obj.metadata.namespace,
            "name": shortened(obj.metadata.name, f"-{when:%Y%m%d-%H%M}", 253),
            "labels": {names.SCHEDULE_LABEL: label(obj.metadata.name)},
        },
        "spec": {"virtualMachineRef": obj.spec.virtual_machine_ref},
    }


def status_with(obj: Schedule, condition: Condition, now: datetime, facts: Json) -> ScheduleStatus:
    status = obj.status.model_copy(update={"next_schedule_time": None} | facts)
    return with_conditions(status, condition, obj, now)
