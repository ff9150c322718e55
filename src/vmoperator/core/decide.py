"""The decision for a VirtualMachine. The controller asks again after each step, until Rest."""

from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.core import guards, identity, messages, tenancy
from vmoperator.core.converge import converge
from vmoperator.core.observation import Observation, Proof, Provider
from vmoperator.core.provision import provision, record_intent
from vmoperator.core.steps import Read, Record, Rest, Step
from vmoperator.core.teardown import tear_down


def next_step(vm: VirtualMachine, seen: Observation) -> Step:
    if vm.deleting:
        return tear_down(vm, seen)
    if record := guards.keep_intent(vm, seen) or _update_intent(vm, seen):
        return record

    provider = guards.usable_provider(seen)
    if isinstance(provider, Rest):
        return provider
    step = _pursue(vm, seen, provider)
    return tenancy.settle_claim(seen, step) if isinstance(step, Rest) else step


def _update_intent(vm: VirtualMachine, seen: Observation) -> Record | None:
    if (intent := seen.intent) is None:
        return None
    if intent.format is None and vm.spec.missing_policy == "Report":
        # From here on, a Recreate in the spec is somebody's choice.
        return Record(intent.model_copy(update={"format": identity.FORMAT}))
    aliases = vm.status.network_aliases
    replacing = seen.recorded == intent.replaces
    if seen.recorded and not replacing and not {*aliases} <= {*intent.network_aliases}:
        return Record(intent.model_copy(update={"network_aliases": aliases}))
    return None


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
            return converge(vm, seen, provider, machine)
        case several:
            return guards.read_directly(seen, *several) or Rest(
                messages.duplicate(several, seen.recorded)
            )
