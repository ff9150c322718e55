"""What a pool promises, checked at each change without a look at the pool's own status."""

from unit.fakes.apiserver import intent_of
from unit.fakes.world import ready
from unit.simulation.promises import is_deleting
from vmoperator.kube.api import POOLS, VIRTUAL_MACHINES

POOL = "pool"
HOLDS = ("management", "deletionPolicy", "deletionProtection")


def index_of(name):
    stem, _, index = name.rpartition("-")
    return int(index) if stem == POOL else None


def is_ready(vm):
    return ready(vm).get("status") == "True" and not is_deleting(vm)


def is_held_back(vm):
    return ready(vm).get("reason") in ("QuotaExceeded", "NamespaceNotAllowed")


def is_held(vm):
    return vm["spec"]["deletionProtection"] or vm["spec"]["management"] != "Full"


class PoolPromises:
    """A member is down by our doing from our write to it until its name is Ready again."""

    def __init__(self, world, promises):
        self._world = world
        self._promises = promises
        self.down = set()
        self.most_down = 0
        world.server.watchers.append(self._on_object)

    def _on_object(self, kind, key, old, new):
        if kind == POOLS:
            # A pool that is lost or shrinks no longer answers for those members.
            replicas = new["spec"]["replicas"] if new else 0
            self.down = {name for name in self.down if index_of(name) < replicas}
        if kind != VIRTUAL_MACHINES or index_of(key.name) is None:
            return
        call = self._world.acting
        if call and call.verb == "delete":
            self._check_removal(call, key.name, old)
        elif call and old and new and _shape(old) != _shape(new):
            self._check_change(call, key.name, old)
        elif new and is_ready(new):
            self.down.discard(key.name)

    def _asked(self, call):
        return [body["spec"] for body in self._promises.as_last_read(call, POOLS, POOL)]

    def _check_removal(self, call, name, vm):
        require, specs = self._promises.require, self._asked(call)
        self._check_owner(call, vm)
        require(not is_held(vm), f"a held member stays: {call}")
        if any(index_of(name) >= spec["replicas"] for spec in specs):
            return
        allowed = any(
            spec["replacePolicy"] == "Replace" and _needs_replacing(vm, spec["template"]["spec"])
            for spec in specs
        )
        require(allowed, f"a disk is destroyed only when asked: {call}")
        self._take_down(call, name)

    def _check_change(self, call, name, vm):
        self._check_owner(call, vm)
        refused = ready(vm).get("reason") == "ProviderRejected"
        waits = is_held_back(vm) and not self._promises.machines_of(name)
        if "id" in vm["status"] or (intent_of(vm) and not (refused or waits)):
            self._take_down(call, name)

    def _check_owner(self, call, vm):
        self._promises.require("stranger" not in vm["spec"].get("tags", {}), f"a stranger: {call}")

    def _take_down(self, call, name):
        pool = self._world.get(POOL, POOLS)
        if not pool or index_of(name) >= pool["spec"]["replicas"] or name in self.down:
            return
        self.down.add(name)
        self.most_down = max(self.most_down, len(self.down))
        self._promises.require(
            len(self.down) <= pool["spec"]["maxUnavailable"],
            f"never more than maxUnavailable down: {sorted(self.down)} after {call}",
        )


def _shape(vm):
    return {field: value for field, value in vm["spec"].items() if field not in HOLDS}


def _needs_replacing(vm, template):
    # The sizes in use have one digit, and so compare as text.
    shrunk = template.get("disk", "9Gi") < vm["spec"].get("disk", "")
    return shrunk or template["image"] != vm["spec"]["image"]
