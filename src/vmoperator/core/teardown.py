"""The way to let an object go: only when nothing of it is left, and nothing can still arrive."""

from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.core import guards, identity, messages
from vmoperator.core.observation import Observation
from vmoperator.core.steps import Cancel, Delete, Release, Rest, Step


def tear_down(vm: VirtualMachine, seen: Observation) -> Step:
    if not vm.finalized:
        return Rest()
    provider = guards.usable_provider(seen)
    if isinstance(provider, Rest):
        return Release() if provider.verdict and _is_a_copy(vm, seen) else provider
    if step := guards.resolve_doubt(seen):
        return step

    if seen.alive:
        machine = seen.alive[0]
        return guards.before_touching(seen, machine) or Delete(machine.id)
    if seen.own:
        return Rest(messages.progress(seen.own[0]))
    lost, token = seen.lost, _token(vm, seen)
    if lost and (step := guards.read_directly(seen, lost)):
        return step
    # A machine with another owner's stamp is accounted for. One with none would be a silent leak.
    if lost and lost.owner is None:
        return guards.ownership_lost(seen, lost)
    # If it kept the token, a cancel would delete it, and a late create can make no other.
    if not seen.token_spent and not (lost and lost.token == token):
        return guards.confirm_object(seen) or Cancel(token)
    return guards.wait_out_window(seen) or Release()


def _is_a_copy(vm: VirtualMachine, seen: Observation) -> bool:
    """The finalizer came with another object's annotation, so it guards nothing of this one."""
    return seen.intent is None and identity.annotated_intent(vm) is not None


def _token(vm: VirtualMachine, seen: Observation) -> str:
    if seen.intent:
        return seen.intent.token
    return identity.first_token(seen.owner, vm.metadata.uid, None)
