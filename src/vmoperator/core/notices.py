"""What deserves an Event: transitions, and changes that nobody in the cluster asked for."""

from dataclasses import dataclass

from vmoperator.api.base import Status
from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.core.differences import pending_changes
from vmoperator.core.observation import Observation, Provider
from vmoperator.core.steps import Action, Create, Update
from vmoperator.core.verdict import PROGRESS, READY


@dataclass(frozen=True, slots=True)
class Notice:
    reason: str
    message: str
    warning: bool = False


def transition(old: Status, new: Status) -> list[Notice]:
    """None when only details changed."""
    if new.ready and (not old.ready or old.ready.reason != new.ready.reason):
        trouble = new.ready.reason not in READY | PROGRESS
        return [Notice(new.ready.reason, new.ready.message, warning=trouble)]
    return []


def drift(vm: VirtualMachine, seen: Observation, step: Action) -> Notice | None:
    """For a step that undoes what someone did at the provider."""
    if isinstance(step, Create) and seen.recorded:
        message = f'Machine "{seen.recorded}" was deleted at the provider. A new one replaces it.'
        return Notice("MachineReplaced", message, warning=True)
    matched = vm.status.ready_generation == vm.metadata.generation and not seen.restores
    if matched and isinstance(step, Update) and seen.bound and isinstance(seen.provider, Provider):
        changes = pending_changes(vm, seen.provider, seen.bound)
        found = ", ".join(f'{change.field} is "{change.from_}"' for change in changes)
        message = f"The machine no longer matches the spec, and is being put back: {found}."
        return Notice("DriftCorrected", message, warning=True)
    return None
