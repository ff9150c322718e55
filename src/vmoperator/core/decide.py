"""The decision for a VirtualMachine. The controller asks again after each step, until Rest."""

from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.core import guards, messages, tenancy
from vmoperator.core.converge import converge
from vmoperator.core.observation import Observation, Provider
from vmoperator.core.provision import provision, record_intent
from vmoperator.core.steps import Read, Rest, Step
from vmoperator.core.teardown import tear_down


def next_step(vm: VirtualMachine, seen: Observation) -> Step:
    if vm.deleting:
        return tear_down(vm, seen)
    if record := guards.keep_intent(vm, seen):
        return record

    provider = guards.usable_provider(seen)
    if isinstance(provider, Rest):
        return provider
    step = _pursue(vm, seen, provider)
    return tenancy.settle_claim(seen, step) if isinstance(step, Rest) else step


def _pursue(vm: VirtualMachine, seen: Observation, provider: Provider) -> Step:
    if step := guards.resolve_doubt(seen) or guards.wait_out_window(seen):
        return step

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
            return guards.read_directly(seen, *several) or Rest(messages.duplicate(several))
