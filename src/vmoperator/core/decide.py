"""The decision for a VirtualMachine. The controller asks again after each step, until Rest."""

from vmoperator.api.machine import Machine
from vmoperator.api.virtualmachine import Intent, VirtualMachine
from vmoperator.core import guards, identity, messages, tenancy
from vmoperator.core.converge import converge
from vmoperator.core.differences import network_aliases
from vmoperator.core.observation import Observation, Proof, Provider
from vmoperator.core.provision import provision, record_intent
from vmoperator.core.steps import Read, Record, Rest, Step
from vmoperator.core.teardown import tear_down


def next_step(vm: VirtualMachine, seen: Observation) -> Step:
    if vm.deleting:
        return tear_down(vm, seen)
    if record := guards.keep_intent(vm, seen) or _note_choice_of_policy(vm, seen):
        return record

    provider = guards.usable_provider(seen)
    if isinstance(provider, Rest):
        return provider
    step = _pursue(vm, seen, provider)
    return tenancy.settle_claim(seen, step) if isinstance(step, Rest) else step


def _note_choice_of_policy(vm: VirtualMachine, seen: Observation) -> Record | None:
    """Version 0.1.0 stored Recreate by default. One that follows a Report is somebody's choice."""
    if seen.intent and seen.intent.format is None and vm.spec.missing_policy == "Report":
        return Record(seen.intent.model_copy(update={"format": identity.FORMAT}))
    return None


def _keep_aliases(
    vm: VirtualMachine, intent: Intent, provider: Provider, machine: Machine
) -> Record | None:
    """Without this, an object restored with no status would be rewired to what they mean now."""
    aliases = network_aliases(vm, provider, machine)
    if {*aliases} <= {*intent.network_aliases}:
        return None
    return Record(intent.model_copy(update={"network_aliases": aliases}))


def _pursue(vm: VirtualMachine, seen: Observation, provider: Provider) -> Step:
    if step := guards.resolve_doubt(seen) or guards.wait_out_window(seen):
        return step
    missing = (s for s in seen.sightings if s.proof is Proof.MISSING)
    if needed := next((s for s in missing if s.id == seen.recorded or not seen.candidates), None):
        return guards.wait_for_missing(needed)

    match seen.candidates:
        case []:
            return provision(vm, seen, provider)
        case [machine] if machine != seen.bound:
            return Read(machine.id)
        case _ if seen.intent is None:
            return record_intent(vm, seen, provider)
        case [machine]:
            record = _keep_aliases(vm, seen.intent, provider, machine)
            return record or converge(vm, seen, provider, machine)
        case several:
            return guards.read_directly(seen, *several) or Rest(
                messages.duplicate(several, seen.recorded)
            )
