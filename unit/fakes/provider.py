"""A provider in memory, whose own record is the truth that promises are checked against.

unit/providers/test_contract.py holds it and the mock provider to the same tests.
"""

from dataclasses import dataclass, field, replace

from unit.fakes.loop import now, outside
from vmoperator.api import names
from vmoperator.api.changes import Resize, Retag, Start
from vmoperator.api.machine import Address, Capability, Machine
from vmoperator.providers import errors
from vmoperator.providers.driver import Info, Page

MAX_CPU = 256


@dataclass
class Record:
    history: list = field(default_factory=list)
    """(time, machine), oldest first. The machine is None once it is gone."""

    @property
    def machine(self):
        return self.history[-1][1]

    def at(self, time):
        return next((m for since, m in reversed(self.history) if since <= time), None)


class FakeProvider:
    """The methods of `Driver`, but synchronous. Watchers get (operation, old, new)."""

    def __init__(self, site="site-a", delay=1.0, window=0.0, page=500, live_resize=False):
        self.site = site
        self.delay = delay
        self.window = window
        self.lag = 0.0
        """How far listings are behind. The protocol allows up to the window."""
        self.page = page
        self.live_resize = live_resize
        self.token = None
        self.records = {}
        self.keys = {}
        self.cancelled = set()
        self.watchers = []

    @property
    def machines(self):
        return [record.machine for record in self.records.values() if record.machine]

    def info(self):
        return Info(self.site, self.window, frozenset([Capability.LIVE_RESIZE] * self.live_resize))

    def list(self, tags, ids, cursor):
        rest = [
            (position, machine)
            for position, record in enumerate(self.records.values())
            if position >= int(cursor or 0)
            and self._visible(record)
            and (machine := record.at(now() - self.lag))
            and tags.items() <= machine.tags.items()
            and (not ids or machine.id in ids)
        ]
        more = rest[self.page :]
        return Page([m for _, m in rest[: self.page]], str(more[0][0]) if more else None)

    def get(self, machine_id):
        record = self.records.get(machine_id)
        return record.machine if record and self._visible(record) else None

    def create(self, blueprint):
        if blueprint.token in self.cancelled:
            return None
        if blueprint.token in self.keys:
            return self.records[self.keys[blueprint.token]].machine
        _check_size(blueprint.cpu)
        number = len(self.records) + 1
        machine = Machine(
            id=f"{self.site}-{number}",
            phase="Provisioning",
            image=blueprint.image,
            cpu=blueprint.cpu,
            memory_mib=blueprint.memory_mib,
            addresses=(),
            tags=dict(blueprint.tags),
        )
        self.keys[blueprint.token] = machine.id
        self.records[machine.id] = Record()
        address = Address(type="InternalIP", address=f"198.18.{number // 250}.{number % 250 + 1}")
        return self._begin("create", machine, phase=blueprint.power_state, addresses=(address,))

    def update(self, machine_id, change):
        if (machine := self._current(machine_id)) is None:
            return None
        if isinstance(change, Resize):
            _check_size(change.cpu)
        if isinstance(change, Retag) and machine.phase != "Deleting":
            tags = {k: v for k, v in {**machine.tags, **change.tags}.items() if v is not None}
            return self._set("update", machine_id, replace(machine, tags=tags))
        if machine.phase in ("Provisioning", "Updating", "Deleting"):
            raise errors.ProviderError("The provider failed a request.", "Busy")
        if isinstance(change, Resize):
            if machine.phase == "Running" and not self.live_resize:
                raise errors.ProviderError("The provider failed a request.", "MustBeStopped")
            goal = {"phase": machine.phase, "cpu": change.cpu, "memory_mib": change.memory_mib}
        else:
            goal = {"phase": "Running" if isinstance(change, Start) else "Stopped"}
        if replace(machine, **goal) == machine:
            return machine
        return self._begin("update", replace(machine, phase="Updating"), **goal)

    def delete(self, machine_id):
        machine = self._current(machine_id)
        if machine is None or machine.phase == "Deleting":
            return machine
        dying = self._set("delete", machine_id, replace(machine, phase="Deleting"))
        outside(self.delay, self._set, "finish", machine_id, None)
        return dying

    def cancel(self, token, stamp):
        self.cancelled.add(token)
        machine = self.machine_for(token)
        stamped = machine and stamp.items() <= machine.tags.items()
        return self.delete(machine.id) if stamped else None

    def machine_for(self, token):
        return self._current(self.keys.get(token))

    def tamper(self, machine_id, **fields):
        """Change a machine as someone at the provider's console would."""
        self._set("tamper", machine_id, replace(self._current(machine_id), **fields))

    def strip_stamp(self, machine_id):
        tags = self._current(machine_id).tags
        kept = {k: v for k, v in tags.items() if not k.startswith(names.STAMP_PREFIX)}
        self.tamper(machine_id, tags=kept)

    def _current(self, machine_id):
        record = self.records.get(machine_id)
        return record and record.machine

    def _visible(self, record):
        return now() >= record.history[0][0] + self.window

    def _begin(self, operation, machine, **goal):
        def finish():
            current = self._current(machine.id)
            if current and current.phase == machine.phase:
                self._set("finish", machine.id, replace(current, **goal))

        outside(self.delay, finish)
        return self._set(operation, machine.id, machine)

    def _set(self, operation, machine_id, machine):
        history = self.records[machine_id].history
        old = history[-1][1] if history else None
        history.append((now(), machine))
        for watcher in self.watchers:
            watcher(operation, old, machine)
        return machine


def _check_size(cpu):
    if cpu > MAX_CPU:
        raise errors.Rejected("The provider refused the request.", f"at most {MAX_CPU} CPUs")
