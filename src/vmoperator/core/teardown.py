"""The way to let an object go: only when nothing of it is left, and nothing can still arrive."""

from vmoperator.api import names
from vmoperator.api.changes import Retag
from vmoperator.api.machine import Machine
from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.core import guards, identity, messages
from vmoperator.core.observation import Observation
from vmoperator.core.steps import Delete, Release, Rest, Step, Update


def tear_down(vm: VirtualMachine, seen: Observation) -> Step:
    spec = vm.spec
    if not vm.finalized:
        return Rest()
    if spec.deletion_protection or spec.management == "Paused":
        return Rest(messages.deletion_held(protected=spec.deletion_protection))
    if spec.management == "Observe":
        return Release()
    provider = guards.usable_provider(seen)
    if isinstance(provider, Rest):
        return Release() if provider.verdict and guards.is_a_copy(vm, seen) else provider
    if step := guards.resolve_doubt(seen) or guards.verify_disowned(seen):
        return step

    keep = spec.deletion_policy == "Orphan"
    if seen.alive:
        machine = seen.alive[0]
        part = _unstamp(machine) if keep else Delete(machine.id)
        return guards.before_touching(seen, machine) or part
    if seen.own:
        return Rest(messages.progress(seen.own[0]))
    # A machine with another owner's stamp is accounted for. One with none would be a silent leak,
    # unless it is to be left anyway, or was only going to be adopted.
    lost = seen.lost
    if lost and lost.owner is None and not (keep or spec.adopt):
        return guards.ownership_lost(seen, lost)

    token = seen.intent.token if seen.intent else identity.first_token(seen.owner, vm.metadata.uid)
    hidden = guards.wait_out_window(seen)
    # A cancel deletes a machine that is still hidden, which is wrong if it is to be kept.
    return (hidden if keep else None) or guards.spend_token(seen, token) or hidden or Release()


def _unstamp(machine: Machine) -> Update:
    stamp = {tag: machine.tags.get(tag) for tag in names.STAMP_TAGS}
    return Update(machine.id, Retag(dict.fromkeys(stamp), only_if=stamp))
