"""What deserves an Event: transitions, and changes that nobody in the cluster asked for."""

from dataclasses import dataclass

from vmoperator.api.base import Status
from vmoperator.api.snapshots import VirtualMachineSnapshot
from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.core.differences import pending_changes
from vmoperator.core.observation import DeletedBy, Observation, Provider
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
        message = f'Machine "{seen.recorded}" is gone. A new one with empty disks replaces it.'
        return Notice("MachineReplaced", message, warning=True)
    matched = vm.status.ready_generation == vm.metadata.generation and not seen.restores
    if matched and isinstance(step, Update) and seen.bound and isinstance(seen.provider, Provider):
        changes = pending_changes(vm, seen.provider, seen.bound)
        found = ", ".join(f'{change.field} is "{change.from_}"' for change in changes)
        message = f"The machine no longer matches the spec, and is being put back: {found}."
        return Notice("DriftCorrected", message, warning=True)
    return None


def kept(obj: VirtualMachine | VirtualMachineSnapshot, cause: DeletedBy) -> Notice:
    """For an object that goes as a side effect, and leaves what it had at the provider."""
    why = {
        DeletedBy.CRD: "its CRD was deleted",
        DeletedBy.NAMESPACE: "its namespace was deleted",
        DeletedBy.LOST_OWNER: "its pool is gone without having been deleted on purpose",
    }[cause]
    message = (
        f'{type(obj).__name__} "{obj.key}" goes because {why}. That leaves "{obj.status.id}" at the'
        " provider as it is. If it still has our tags, an object of the same name takes it back."
    )
    return Notice("KeptAtProvider", message, warning=True)
