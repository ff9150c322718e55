"""The life of a machine."""

import math
import secrets
from collections.abc import Sequence

import orjson

from mockprovider import updates
from mockprovider.bodies import Create, Update
from mockprovider.capabilities import CAPABILITIES, needs, require
from mockprovider.lapse import Lapse
from mockprovider.problems import Problem
from mockprovider.records import Guest, Machine, Outcome, Record
from mockprovider.settings import Settings
from mockprovider.store import Page, Store, Tag
from mockprovider.timeline import Timeline, check_size

ROOT_DISK_MIB = 10240


class Provider:
    def __init__(self, store: Store, settings: Settings, timeline: Timeline, lapse: Lapse) -> None:
        self._store = store
        self._settings = settings
        self._offered = settings.capabilities
        self._timeline = timeline
        self._lapse = lapse

    def info(self) -> dict[str, object]:
        return {
            "site": self._store.site,
            "capabilities": [name for name in CAPABILITIES if name in self._offered],
            "consistencyWindowSeconds": self._settings.consistency_window,
        }

    def replay(self, key: str) -> Machine | None:
        """The machine that this key made, or None if the key is new."""
        with self._timeline.present():
            known = self._store.key(key)
            if known is None:
                return None
            record = self._store.get(known.machine_id) if known.machine_id else None
            if record is None or known.cancelled:
                cause = "was cancelled" if known.cancelled else "made a machine that is deleted"
                raise Problem(410, "KeySpent", f'The key "{key}" {cause}. Use a new key.')
            return record.machine

    def dry_run(self, wanted: Create) -> None:
        require({"dryRun"}, self._offered)
        self._check(wanted)

    def create(self, key: str, wanted: Create) -> Machine:
        self._check(wanted)
        with self._timeline.present() as now:
            address = self._store.reserve_address()
            if address is None:
                raise Problem(503, "NoCapacity", "Every address is in use. Delete some machines.")
            first_boot = wanted.model_dump_json(
                include={"profile", "ssh_authorized_keys", "user_data"},
                by_alias=True,
                exclude_defaults=True,
            )
            guest = Guest(starts=0, restores=0, firstBoot=orjson.loads(first_boot))
            # With no window, not even a clock that steps back may hide the machine.
            window = self._settings.consistency_window
            record = Record(_new(wanted), {}, guest, address, now + window if window else 0)
            self._store.add(record, key)
            self._store.note("create", record)
            self._timeline.begin(record, "Provisioning", Outcome(phase=wanted.power_state), now)
            return record.machine

    def get(self, machine_id: str) -> Machine:
        with self._timeline.present() as now:
            return self._timeline.visible(machine_id, now).machine

    def page(self, *, after: int, limit: int, tags: Sequence[Tag], ids: Sequence[str]) -> Page:
        lapse = self._lapse.current()
        if lapse and lapse.ids is None:
            return Page([], None)
        omit = lapse.ids if lapse and lapse.ids else ()
        with self._timeline.present() as now:
            return self._store.page(
                now=now, after=after, limit=limit, tags=tags, ids=ids, omit=omit
            )

    def update(self, machine_id: str, wanted: Update) -> Machine:
        require(needs(wanted), self._offered)
        with self._timeline.present() as now:
            record = self._timeline.find(machine_id)
            live = "liveResize" in self._offered
            outcome = updates.outcome_of(wanted, record.machine, live_resize=live)
            tags = updates.merged(record.machine["tags"], wanted.tags)
            retagged = tags != record.machine["tags"]
            if outcome or retagged:
                self._store.note("update", record)
            if retagged:
                record.machine["tags"] = tags
                self._store.save(record)
                self._store.index_tags(record)
            check_size(record.machine, outcome or record.outcome)
            if outcome:
                cut_off = wanted.stop_timeout_seconds if wanted.power_state == "Stopped" else None
                within = math.inf if cut_off is None else cut_off
                self._timeline.begin(record, "Updating", outcome, now, within)
            return record.machine

    def delete(self, machine_id: str) -> Machine:
        with self._timeline.present() as now:
            return self._delete(self._timeline.find(machine_id), "delete", now)

    def cancel(self, key: str, tags: Sequence[Tag]) -> Machine | None:
        with self._timeline.present() as now:
            known = self._store.key(key)
            self._store.cancel_key(key)
            record = self._store.get(known.machine_id) if known and known.machine_id else None
            if record is None or not record.machine["tags"].items() >= set(tags):
                return None
            if self._lapse.hides(record.machine["id"], change=True):
                return None
            return self._delete(record, "cancel", now)

    def fail(self, machine_id: str, message: str) -> Machine:
        """Break a machine. The operation under way, even a deletion, never ends."""
        with self._timeline.present():
            record = self._timeline.find(machine_id)
            self._store.note("fail", record)
            record.machine.update({"phase": "Failed", "message": message})
            record.outcome, record.due_at = {}, None
            self._store.save(record)
            return record.machine

    def _check(self, wanted: Create) -> None:
        require(needs(wanted), self._offered)
        check_size(_new(wanted), {})

    def _delete(self, record: Record, operation: str, now: float) -> Machine:
        # A repeat must not push the deadline back, or a client that polls this way never ends.
        if record.machine["phase"] != "Deleting":
            self._store.note(operation, record)
            record.machine.pop("message", None)
            self._timeline.begin(record, "Deleting", {}, now)
        return record.machine


def _new(wanted: Create) -> Machine:
    machine = Machine(
        id=f"vm-{secrets.token_hex(8)}",
        phase="Provisioning",
        image=wanted.image,
        cpu=wanted.cpu,
        memoryMiB=wanted.memory_mib,
        addresses=[],
        tags=wanted.tags,
        diskMiB=wanted.disk_mib or ROOT_DISK_MIB,
        dataDisks=updates.disks(wanted.data_disks),
        networks=updates.nics(wanted.networks),
        snapshots=[],
        restores=[],
    )
    if wanted.name is not None:
        machine["name"] = wanted.name
    if wanted.zone is not None:
        machine["zone"] = wanted.zone
    return machine
