"""The promises, checked against the fakes' own records each time that anything changes."""

from collections import defaultdict

from unit.fakes.apiserver import intent_of
from unit.fakes.process import LEASE
from unit.fakes.world import CLUSTER, NAMESPACE, ready
from vmoperator.api import names, units
from vmoperator.api.machine import Owner
from vmoperator.kube.api import LEASES, VIRTUAL_MACHINES

STRANGER = {"labels": {"stranger": "true"}}


def owner(name):
    return Owner(CLUSTER, NAMESPACE, name)


def as_declared(spec, machine):
    declared = (spec["cpu"], units.mebibytes(spec["memory"]), spec["powerState"], spec["image"])
    actual = (machine.cpu, machine.memory_mib, machine.phase, machine.image)
    return declared == actual and spec.get("tags", {}).items() <= machine.tags.items()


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
            and (intent["token"] not in provider.keys or provider.machine_for(intent["token"]))
        ]

    def _on_send(self, call):
        if not call.process.elector or call.target == "Lease":
            return
        if call.writes or call.to_provider:
            holder = self._world.server.objects[LEASES, LEASE]["spec"]["holderIdentity"]
            self.require(holder == call.process.name, f"{call}, without holding the Lease")

    def _on_machine(self, operation, old, new):
        call = self._world.acting
        if call is None:
            return
        if operation != "create":
            ours = old.owner is not None and old.owner[:2] == (CLUSTER, NAMESPACE)
            self.require(ours, f"only what it owns: {call} touched {old}")
            if ours and call.verb == "delete" and old.owner.name not in self.excused:
                vm = self._world.get(old.owner.name)
                deleting = vm is not None and "deletionTimestamp" in vm["metadata"]
                self.require(deleting, f"only what it owns: {call}, though the object lives")
        elif (name := new.owner.name) not in self.excused:
            alive = [m.id for m in self.machines_of(name) if m.phase != "Deleting"]
            self.require(len(alive) == 1, f"one object, one machine: {name} has {alive}")
            self.require(self._world.get(name), f"no leak: {new.id} was made for no object")
            recorded = any(intent["token"] == new.token for intent in self.intents[name])
            self.require(recorded, f"no leak: {new.id} was made before its intent was recorded")

    def _on_object(self, kind, key, old, new):
        call = self._world.acting
        if call and old and old["metadata"].get("labels") == STRANGER["labels"]:
            self.broken.append(f"only what it owns: {call} touched a stranger's {kind.kind}")
        if kind != VIRTUAL_MACHINES:
            return
        if new is None:
            if not self.restoring and key.name not in self.excused:
                left = [m for m in self.machines_of(key.name) if call or m.phase != "Deleting"]
                left += self._unanswered(key.name)
                self.require(not left, f"no leak: {key.name} is gone but leaves {left}")
        elif call:
            self.require(old["spec"] == new["spec"], f"quiet: {call} wrote the spec")
            self._note_intent(key.name, old, new)
            if old["status"] != new["status"]:
                self._check_status(key.name, new)

    def _unanswered(self, name):
        used = {token for provider in self._providers for token in provider.keys}
        return [intent for intent in self.open_intents(name) if intent["token"] not in used]

    def _note_intent(self, name, old, new):
        intent = intent_of(new)
        if not intent or intent == intent_of(old) or intent in self.intents[name]:
            return
        held = names.CLEANUP_FINALIZER in new["metadata"].get("finalizers", ())
        self.require(held, f"no leak: {name} has an intent but no finalizer")
        elsewhere = any(other["site"] != intent["site"] for other in self.open_intents(name))
        if elsewhere and intent["name"] == name and not _has_own_intent(old, name):
            # Its provider was changed too, so no listing that it looks at has the machine.
            self.excused.setdefault(name, "annotation lost while the machine was unlisted")
        self.intents[name].append(intent)

    def _check_status(self, name, vm):
        status = vm["status"]
        if "id" not in status:
            self.require(ready(vm)["status"] != "True", f"status is true: {name} has no machine")
            return
        records = [p.records[status["id"]] for p in self._providers if status["id"] in p.records]
        past = [m for record in records for _, m in record.history if m and m.owner == owner(name)]
        self.require(past, f"status is true: {status['id']} never was the machine of {name}")
        if ready(vm)["status"] == "True":
            was = any(as_declared(vm["spec"], machine) for machine in past)
            self.require(was, f"status is true: {name} is Ready but never was as declared")


def _has_own_intent(vm, name):
    intents = (intent_of(vm), vm["status"].get("intent"))
    return any(intent and intent["name"] == name for intent in intents)
