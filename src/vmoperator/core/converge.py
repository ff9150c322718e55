"""The way from a machine as it is to the machine as declared."""

from collections.abc import Iterator

from vmoperator.api import names
from vmoperator.api.changes import Change, Resize, Retag, Start, Stop
from vmoperator.api.machine import Machine
from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.core import guards, messages
from vmoperator.core.observation import Observation, Provider
from vmoperator.core.steps import Rest, Step, Update


def converge(vm: VirtualMachine, seen: Observation, provider: Provider, machine: Machine) -> Step:
    if machine.phase == "Failed":
        return Rest(messages.failed(machine))
    if seen.intent and seen.intent.provider_ref != vm.spec.provider_ref:
        return Rest(messages.mismatch("providerRef", seen.intent.provider_ref))
    if (used := image_used(vm, provider, machine)) != vm.spec.image:
        return Rest(messages.mismatch("image", used))
    if machine.phase in ("Provisioning", "Updating"):
        return Rest(messages.progress(machine))

    refused = None
    for change in differences(vm, machine):
        first = Stop() if _needs_stop(change, provider, machine) else change
        refusal = seen.refusal(type(change).__name__) or seen.refusal(type(first).__name__)
        if refusal is None:
            return guards.before_touching(seen, machine) or Update(machine.id, first)
        # Go on to the rest: a machine stopped for a refused resize must start again.
        refused = refused or refusal
    return Rest(messages.rejected(refused) if refused else messages.progress(machine))


def differences(vm: VirtualMachine, machine: Machine) -> Iterator[Change]:
    spec = vm.spec
    wanted = {k: spec.tags.get(k) for k in managed_tags(vm, machine)}
    if tags := {k: v for k, v in wanted.items() if machine.tags.get(k) != v}:
        yield Retag(tags)
    if (machine.cpu, machine.memory_mib) != (spec.cpu, spec.memory_mib):
        yield Resize(spec.cpu, spec.memory_mib)
    if machine.phase != spec.power_state:
        yield Start() if spec.power_state == "Running" else Stop()


def managed_tags(vm: VirtualMachine, machine: Machine) -> tuple[str, ...]:
    """The spec's keys, and those that have left it but are still on the machine."""
    lingering = (k for k in vm.status.managed_tags if k in machine.tags)
    keys = {*vm.spec.tags, *lingering}
    return tuple(sorted(k for k in keys if not k.startswith(names.STAMP_PREFIX)))


def image_used(vm: VirtualMachine, provider: Provider, machine: Machine) -> str:
    """The machine's image in the spec's words. An alias may be pointed elsewhere later."""
    if vm.status.id == machine.id and vm.status.image:
        return vm.status.image
    image = vm.spec.image
    return image if provider.images.get(image, image) == machine.image else machine.image


def _needs_stop(change: Change, provider: Provider, machine: Machine) -> bool:
    return isinstance(change, Resize) and machine.phase == "Running" and not provider.live_resize
