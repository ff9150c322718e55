"""What the decision for a VirtualMachine depends on, besides the object itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from vmoperator.api.changes import Change
from vmoperator.api.external import Intent
from vmoperator.api.machine import Machine
from vmoperator.api.probe import ProbeResult
from vmoperator.api.reasons import Reason
from vmoperator.api.resources import Owner
from vmoperator.api.snapshots import VirtualMachineRestore
from vmoperator.api.storage import Image, Volume
from vmoperator.api.virtualmachine import VirtualMachine
from vmoperator.external import identity
from vmoperator.external.dependencies import Dependency
from vmoperator.external.observation import Expected, Observation, ResourceType
from vmoperator.framework.conditions import Condition
from vmoperator.framework.objects import Json
from vmoperator.tenancy import access
from vmoperator.tenancy.address_view import AddressView

MACHINE = ResourceType(
    "machine",
    not_visible=Reason.MACHINE_NOT_VISIBLE,
    missing=Reason.MACHINE_MISSING,
    many_missing=Reason.MANY_MACHINES_MISSING,
    gone=Reason.MACHINE_GONE,
    contents="the machine with all its disks and snapshots",
    to_forget="set spec.deletionPolicy to Orphan and delete this object",
    to_give_up="set spec.management of the VirtualMachine to Observe, and delete this object",
)


@dataclass(frozen=True, slots=True)
class Postponed:
    """A change that failed, or that the provider cannot take yet."""

    change: Change
    condition: Condition
    retry_in: float
    """The seconds until it may be sent again."""
    stop_in: float = 0
    """The seconds until the machine may be stopped for it again."""
    brief: bool = False
    """The wait is not worth starting the machine for."""


def is_busy(condition: Condition) -> bool:
    return condition.reason is Reason.WAITING_FOR_PROVIDER


@dataclass(frozen=True, slots=True, kw_only=True)
class MachineObservation(Observation[Machine]):
    type: ResourceType = MACHINE
    postponed: tuple[Postponed, ...] = ()
    addresses: AddressView = field(default=AddressView(), compare=False)
    """Who else has which address at the site."""
    booting_for: float = 0
    """For how many seconds the machine has been known to run."""
    probe: ProbeResult | None = None
    """Set if the machine runs and has a readiness probe. A plan sends none, and so has none."""
    host_keys: tuple[str, ...] = ()
    """Those that a call of this reconcile has brought."""
    user_data: Json | None = field(default=None, repr=False)
    """The Secret that the spec names for it."""
    restores: tuple[VirtualMachineRestore, ...] = ()
    """The unfinished restores that concern the object, oldest first."""
    volumes: Mapping[str, Dependency[Volume]] = field(default_factory=dict)
    """What each volumeRef leads to."""
    rivals: Mapping[str, str] = field(default_factory=dict)
    """For a volumeRef, an older VirtualMachine that names it too."""
    image: Image | Condition | None = None
    """What spec.imageRef leads to."""
    backup: str | None = None
    """A VirtualMachineImage of this object that is being made."""
    requested_backup: str | None = None
    """One whose request may be on its way to the provider, or is being carried out."""
    former_backup: str | None = None
    """Likewise, of `former`."""
    former: VirtualMachine | None = None
    """The object that spec.renamedFrom names."""
    heir: str | None = None
    """A VirtualMachine that names this one in spec.renamedFrom, and has no machine yet."""


Known = Callable[[Intent | None, Mapping[str | None, Expected]], dict[str, Any]]


def observe(
    vm: VirtualMachine, owner: Owner, intent: Intent | None, known: Known, **more: Any
) -> MachineObservation:
    """`known` is the executor's method of that name, and `more` are further fields."""
    spec, allowance, recorded = vm.spec, more.get("allowance"), identity.recorded_id(vm, owner)
    # Observing a machine that has no ownership tags takes the same right as adopting it.
    may_adopt = access.adoption_barred(allowance) is None
    adopted = spec.adopt.id if spec.adopt and may_adopt else None
    others = dict.fromkeys((adopted, intent.machine if intent else None), Expected.NOTHING)
    if vm.deleting and intent and intent.machine:
        # An adoption or a rename may have made it this object's, before status could say so.
        others[intent.machine] = Expected.MAYBE_DELETED
    fields = known(intent, others | {recorded: _expectation(vm)})
    seen = MachineObservation(recorded=recorded, **fields, **more)
    if spec.management == "Full" or not may_adopt:
        return seen
    watched = recorded or adopted
    found = (machine for machine in seen.resources if machine.id == watched)
    hidden = any(access.of_another_namespace(allowance, machine) for machine in found)
    return seen if hidden else replace(seen, watched=watched)


def _expectation(vm: VirtualMachine) -> Expected:
    """Whether the machine that status names should still exist at the provider."""
    reason = vm.status.ready.reason if vm.status.ready else None
    if reason == Reason.MANY_MACHINES_MISSING:
        return Expected.EXISTS
    if not vm.deleting:
        return Expected.NOTHING if vm.status.phase in ("Missing", "Deleting") else Expected.EXISTS
    seen_going = reason in (Reason.DELETING, Reason.MACHINE_GONE)
    return Expected.NOTHING if seen_going else Expected.MAYBE_DELETED
