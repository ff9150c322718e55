"""The life of a machine.

Nothing runs in the background. An operation is a stored outcome with a deadline, and each request
first ends those that are due. So a restart loses none, and a test moves time by moving the clock.
No method awaits, which makes each one atomic.
"""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from mockprovider.bodies import Create, Update
from mockprovider.clock import Clock
from mockprovider.problems import Problem
from mockprovider.records import Machine, Outcome, Phase, Record
from mockprovider.settings import Settings
from mockprovider.store import Page, Store, Tag


class Provider:
    def __init__(self, store: Store, settings: Settings, clock: Clock) -> None:
        self._store = store
        self._settings = settings
        self._clock = clock

    def info(self) -> dict[str, object]:
        return {
            "site": self._store.site,
            "capabilities": ["liveResize"] if self._settings.live_resize else [],
            "consistencyWindowSeconds": self._settings.consistency_window,
        }

    def replay(self, key: str) -> Machine | None:
        """The machine that this key made, or None if the key is new."""
        with self._present():
            known = self._store.key(key)
            if known is None:
                return None
            record = self._store.get(known.machine_id) if known.machine_id else None
            if record is None or known.cancelled:
                cause = "was cancelled" if known.cancelled else "made a machine that is deleted"
                raise Problem(410, "KeySpent", f'The key "{key}" {cause}. Use a new key.')
            return record.machine

    def create(self, key: str, wanted: Create) -> Machine:
        with self._present() as now:
            address = self._store.reserve_address()
            if address is None:
                raise Problem(503, "NoCapacity", "Every address is in use. Delete some machines.")
            machine = Machine(
                id=f"vm-{secrets.token_hex(8)}",
                phase="Provisioning",
                image=wanted.image,
                cpu=wanted.cpu,
                memoryMiB=wanted.memory_mib,
                addresses=[],
                tags=wanted.tags,
            )
            if wanted.name is not None:
                machine["name"] = wanted.name
            # With no window, not even a clock that steps back may hide the machine.
            window = self._settings.consistency_window
            record = Record(machine, {}, address, visible_at=now + window if window else 0)
            self._store.add(record, key)
            self._store.note("create", record)
            self._begin(record, "Provisioning", Outcome(phase=wanted.power_state), now)
            return record.machine

    def get(self, machine_id: str) -> Machine:
        with self._present() as now:
            record = self._find(machine_id)
            if record.visible_at > now:
                raise _not_found(machine_id)
            return record.machine

    def page(self, *, after: int, limit: int, tags: Sequence[Tag], ids: Sequence[str]) -> Page:
        with self._present() as now:
            return self._store.page(now=now, after=after, limit=limit, tags=tags, ids=ids)

    def update(self, machine_id: str, wanted: Update) -> Machine:
        with self._present() as now:
            record = self._find(machine_id)
            outcome = self._outcome(record.machine, wanted)
            tags = _merged(record.machine["tags"], wanted.tags)
            retagged = tags != record.machine["tags"]
            if outcome or retagged:
                self._store.note("update", record)
            if retagged:
                record.machine["tags"] = tags
                self._store.save(record)
                self._store.index_tags(record)
            if outcome:
                self._begin(record, "Updating", outcome, now)
            return record.machine

    def delete(self, machine_id: str) -> Machine:
        with self._present() as now:
            return self._delete(self._find(machine_id), "delete", now)

    def cancel(self, key: str, tags: Sequence[Tag]) -> Machine | None:
        with self._present() as now:
            known = self._store.key(key)
            self._store.cancel_key(key)
            record = self._store.get(known.machine_id) if known and known.machine_id else None
            if record is None or not record.machine["tags"].items() >= set(tags):
                return None
            return self._delete(record, "cancel", now)

    def fail(self, machine_id: str, message: str) -> Machine:
        """Break a machine. The operation under way, even a deletion, never ends."""
        with self._present():
            record = self._find(machine_id)
            self._store.note("fail", record)
            record.machine.update({"phase": "Failed", "message": message})
            record.outcome, record.due_at = {}, None
            self._store.save(record)
            return record.machine

    def catch_up(self) -> float:
        """End the operations that are due, and return the time."""
        now = self._clock.now()
        with self._store.transaction():
            for record in self._store.due(now):
                self._finish(record)
        return now

    @contextmanager
    def _present(self) -> Iterator[float]:
        now = self.catch_up()
        with self._store.transaction():
            yield now

    def _find(self, machine_id: str) -> Record:
        record = self._store.get(machine_id)
        if record is None:
            raise _not_found(machine_id)
        return record

    def _outcome(self, machine: Machine, wanted: Update) -> Outcome | None:
        """What the change of power and size will end in, or None if there is none to make."""
        phase = machine["phase"]
        asked = wanted.cpu or wanted.memory_mib or wanted.power_state
        if phase == "Deleting" or (asked and phase in ("Provisioning", "Updating")):
            raise Problem(409, "Busy", f"Machine {machine['id']} is {phase}. Wait until that ends.")
        cpu, memory = wanted.cpu or machine["cpu"], wanted.memory_mib or machine["memoryMiB"]
        resized = (cpu, memory) != (machine["cpu"], machine["memoryMiB"])
        if resized and phase == "Running" and not self._settings.live_resize:
            raise Problem(409, "MustBeStopped", f"Stop machine {machine['id']} to resize it.")
        if not resized and wanted.power_state in (None, phase):
            return None
        return Outcome(phase=wanted.power_state or phase, cpu=cpu, memoryMiB=memory)

    def _delete(self, record: Record, operation: str, now: float) -> Machine:
        # A repeat must not push the deadline back, or a client that polls this way never ends.
        if record.machine["phase"] != "Deleting":
            self._store.note(operation, record)
            record.machine.pop("message", None)
            self._begin(record, "Deleting", {}, now)
        return record.machine

    def _begin(self, record: Record, phase: Phase, outcome: Outcome, now: float) -> None:
        record.machine["phase"] = phase
        record.outcome, record.due_at = outcome, now + self._settings.delay
        if self._settings.delay:
            self._store.save(record)
        else:
            self._finish(record)

    def _finish(self, record: Record) -> None:
        if record.machine["phase"] == "Deleting":
            self._store.note("gone", record)
            self._store.remove(record)
            return
        self._store.note("finish", record)
        machine: Machine = {**record.machine, **record.outcome}
        if machine["phase"] != "Failed":
            machine["addresses"] = [{"type": "InternalIP", "address": record.address}]
            machine.pop("message", None)
        record.machine, record.outcome, record.due_at = machine, {}, None
        self._store.save(record)


def _merged(tags: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in {**tags, **changes}.items() if value is not None}


def _not_found(machine_id: str) -> Problem:
    return Problem(404, "MachineNotFound", f'There is no machine "{machine_id}".')
