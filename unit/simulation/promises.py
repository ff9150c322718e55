"""The promises, checked against the fakes' own records each time that anything changes."""

from collections import defaultdict

from unit.fakes.apiserver import intent_of
from unit.fakes.loop import now
from unit.fakes.provider import TIMEOUT
from unit.fakes.world import CLUSTER, NAMESPACE, ready
from vmoperator.api import names, units
from vmoperator.api.machine import Owner
from vmoperator.kube.api import LEASES, OURS, VIRTUAL_MACHINES
from vmoperator.kube.lease import NotLeader

STRANGER = {"labels": {"stranger": "true"}}

# The documented limits of the promises, and the one deliberate way to leave a stamped machine.
UNLISTED = "annotation lost while the machine was unlisted"
REMOVED = "finalizer removed by a user"
LATE = "a request that cannot be cancelled landed after its timeout"
OBSERVED = "deleted while only observed"


def owner(name):
    return Owner(CLUSTER, NAMESPACE, name)


def as_declared(spec, machine):
    disks = {disk.name: disk.size_mib for disk in machine.data_disks}
    networks = [network["name"] for network in spec.get("networks", ())]
    return (
        (spec["cpu"], spec["powerState"]) == (machine.cpu, machine.phase)
        and units.mebibytes(spec["memory"]) == machine.memory_mib
        and spec.get("image", machine.image) == machine.image
        and spec.get("tags", {}).items() <= machine.tags.items()
        and units.mebibytes(spec.get("disk", "1Mi")) <= machine.disk_mib
        and all(
            units.mebibytes(d["size"]) <= disks.get(d["name"], 0) for d in spec.get("dataDisks", ())
        )
        and networks in ([], [nic.network for nic in machine.networks])
    )


def is_deleting(body):
    return "deletionTimestamp" in body["metadata"]


def is_late(call):
    return now() - call.time > TIMEOUT


def may_send(process):
    try:
        process.elector.fence()
    except NotLeader:
        return False
    return process.replica.leading


class Promises:
    def __init__(self, world, providers):
        self._world = world
        self._providers = providers
        self.broken = []
        self.excused = {}
        """Names for which the user has hit a documented limit, and which limit."""
        self.intents = defaultdict(list)
        """Every intent that was ever recorded for a name."""
        self.restoring = False
        self._versions = defaultdict(list)
        self._read_at = {}
        self._released = {}
        world.server.watchers.append(self._on_object)
        world.faults.append(self._on_send)
        for provider in providers:
            provider.watchers.append(self._on_machine)

    def require(self, holds, what):
        if not holds:
            self.broken.append(what)

    def machines_of(self, name):
        return [m for p in self._providers for m in p.machines if m.owner == owner(name)]

    def open_intents(self, name):
        """Those whose token has a machine, or could still get one."""
        sites = {provider.site: provider for provider in self._providers}
        return [
            intent
            for intent in self.intents[name]
            if intent["token"] not in (provider := sites[intent["site"]]).cancelled
            and (
                intent["token"] not in provider.keys
                or provider.machine_for(intent["token"])
                or not provider.cancels
            )
        ]

    def sites_of(self, name):
        holding = (
            p.site for p in self._providers if any(m.owner == owner(name) for m in p.machines)
        )
        return {*holding, *(intent["site"] for intent in self.open_intents(name))}

    def as_last_read(self, call, kind, name):
        """The object's versions from the caller's last live read of it until it sent this call."""
        # A read that left in the same instant, for another reconcile, had no answer yet.
        since = max(
            (t for t in self._read_at.get((call.process, kind.kind, name), ()) if t < call.time),
            default=0,
        )
        since = max(since, call.time - 60)
        versions = self._versions[kind, name]
        ends = [time for time, _ in versions[1:]] + [now()]
        pairs = zip(versions, ends, strict=False)
        return [
            body for (start, body), end in pairs if body and start <= call.time and end >= since
        ]

    def _on_send(self, call):
        if call.verb in ("get", "patch") and not call.to_provider:
            self._read_at.setdefault((call.process, call.target, call.args[0].name), []).append(
                now()
            )
        if not call.process.elector or call.target == "Lease":
            return
        if call.writes or call.to_provider:
            lease = self._world.server.objects[LEASES, call.process.elector.key]["spec"]
            held = lease["holderIdentity"] == call.process.name
            self.require(held, f"{call}, without holding the Lease")
            able = [process.name for process in self._world.running if may_send(process)]
            self.require(len(able) <= 1, f"{call}, while {able} lead")

    def _on_machine(self, operation, old, new):
        if (call := self._world.acting) is None:
            return
        if operation == "create" or (old.owner is None and new.owner is not None):
            self._check_new_machine(call, new, adopted=operation != "create")
        elif old.owner is None or old.owner[:2] != (CLUSTER, NAMESPACE):
            # A request cannot be recalled, so one that left before the release may land after it.
            self.require(call.time <= self._released.get(old.id, -1), f"only what it owns: {call}")
        elif operation != "snapshot":
            self._check_change(call, old, new)

    def _check_new_machine(self, call, machine, adopted):
        name = machine.owner.name
        cancels = all(p.cancels for p in self._providers if machine.id in p.records)
        if is_late(call) and (adopted or not cancels):
            self.excused.setdefault(name, LATE)
        specs = [vm["spec"] for vm in self.as_last_read(call, VIRTUAL_MACHINES, name)]
        wish = {"id": machine.id} if adopted else None
        asked = any(spec["management"] == "Full" and spec.get("adopt") == wish for spec in specs)
        self.require(asked, f"only what it owns: nobody asked for {call}")
        if name in self.excused:
            return
        alive = [m.id for m in self.machines_of(name) if m.phase != "Deleting"]
        self.require(len(alive) == 1, f"one object, one machine: {name} has {alive}")
        self.require(self._world.get(name), f"no leak: {machine.id} was made for no object")
        recorded = any(intent["token"] == machine.token for intent in self.intents[name])
        self.require(recorded, f"no leak: {machine.id} was made before its intent was recorded")

    def _check_change(self, call, old, new):
        def allows(vm):
            spec = vm["spec"]
            policy = "Delete" if call.verb == "delete" else "Orphan" if new.owner is None else None
            going = is_deleting(vm) and not spec["deletionProtection"]
            return spec["management"] == "Full" and (
                policy is None or (going and spec["deletionPolicy"] == policy)
            )

        versions = self.as_last_read(call, VIRTUAL_MACHINES, old.owner.name)
        self.require(any(map(allows, versions)), f"only what it owns: no spec allowed {call}")
        if new.owner is None:
            # If this itself came late, it may fall between another read and its change.
            self._released[old.id] = now() + (60 if now() - call.time > 0.05 else 0)

    def _on_object(self, kind, key, old, new):
        call = self._world.acting
        if call and old and old["metadata"].get("labels") == STRANGER["labels"]:
            self.broken.append(f"only what it owns: {call} touched a stranger's {kind.kind}")
        if kind in OURS:
            self._versions[kind, key.name].append((now(), new))
            if call and old and new and "ownerReferences" not in new["metadata"]:  # not a member
                self.require(old["spec"] == new["spec"], f"quiet: {call} wrote the spec")
        if kind != VIRTUAL_MACHINES:
            return
        if new is None:
            self._check_departure(key.name, old, call)
        elif call and old:
            self._note_intent(key.name, old, new)
            if old["status"] != new["status"]:
                self._check_status(key.name, new)

    def _check_departure(self, name, vm, call):
        spec = vm["spec"]
        held = spec["deletionProtection"] or spec["management"] == "Paused"
        self.require(not (call and held), f"{name} was let go though its deletion is held")
        if spec["management"] == "Observe" and self.has_traces(name):
            self.excused.setdefault(name, OBSERVED)
        configs = {intent["providerRef"] for intent in self.open_intents(name)}
        if configs and spec["providerRef"] not in configs and not has_own_intent(vm, name):
            self.excused.setdefault(name, UNLISTED)  # It was sent to another provider, too.
        if not self.restoring and name not in self.excused:
            left = [m.id for m in self.machines_of(name) if call or m.phase != "Deleting"]
            used = {token for provider in self._providers for token in provider.keys}
            left += [i["token"] for i in self.open_intents(name) if i["token"] not in used]
            self.require(not left, f"no leak: {name} is gone but leaves {left}")

    def has_traces(self, name):
        """Whether a machine has its stamp, or a request on its way could give one that."""
        adopting = any("machine" in intent for intent in self.intents[name])
        return bool(self.open_intents(name) or self.machines_of(name) or adopting)

    def _note_intent(self, name, old, new):
        intent = intent_of(new)
        if not intent or intent == intent_of(old) or intent in self.intents[name]:
            return
        held = names.CLEANUP_FINALIZER in new["metadata"].get("finalizers", ())
        self.require(held, f"no leak: {name} has an intent but no finalizer")
        elsewhere = any(site != intent["site"] for site in self.sites_of(name))
        if elsewhere and intent["name"] == name and not has_own_intent(old, name):
            # Its provider was changed too, so no listing that it looks at has the machine.
            self.excused.setdefault(name, UNLISTED)
        self.intents[name].append(intent)

    def _check_status(self, name, vm):
        status = vm["status"]
        if "id" not in status:
            self.require(ready(vm)["status"] != "True", f"status is true: {name} has no machine")
            return
        records = [p.records[status["id"]] for p in self._providers if status["id"] in p.records]
        owners = (owner(name), None)  # an observed machine needs no stamp
        past = [m for record in records for _, m in record.history if m and m.owner in owners]
        self.require(past, f"status is true: {status['id']} never was the machine of {name}")
        if ready(vm)["status"] == "True":
            was = any(as_declared(vm["spec"], machine) for machine in past)
            self.require(was, f"status is true: {name} is Ready but never was as declared")


def has_own_intent(vm, name):
    intents = (intent_of(vm), vm["status"].get("intent"))
    return any(intent and intent["name"] == name for intent in intents)
