"""The status of a VirtualMachine, and the Events that a change of status deserves."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from vmoperator.api.base import Status
from vmoperator.api.virtualmachine import Phase, Refusal, VirtualMachine, VirtualMachineStatus
from vmoperator.core import converge
from vmoperator.core.observation import Observation, Proof, Provider
from vmoperator.core.verdict import OUTAGES, PROGRESS, READY, Reason, Verdict, conditions


def machine_status(vm: VirtualMachine, seen: Observation) -> VirtualMachineStatus:
    """What the provider reports. While it reports nothing, the last report stands."""
    status = vm.status
    if status.id != seen.recorded:
        status = VirtualMachineStatus(conditions=status.conditions)

    facts: dict[str, Any] = {"refusals": seen.refusals}
    if (machine := seen.bound) and isinstance(seen.provider, Provider):
        facts |= {
            "phase": machine.phase,
            "id": machine.id,
            "addresses": machine.addresses,
            "image": converge.image_used(vm, seen.provider, machine),
            "managed_tags": converge.managed_tags(vm, machine),
        }
    elif any(s.id == seen.recorded and s.proof is Proof.GONE for s in seen.sightings):
        facts |= {"phase": "Missing", "addresses": ()}
    if facts.get("id", status.id):
        facts["intent"] = seen.intent
    return status.model_copy(update=facts)


def with_verdict(
    vm: VirtualMachine, status: VirtualMachineStatus, verdict: Verdict, now: datetime
) -> VirtualMachineStatus:
    generation = vm.metadata.generation
    # During an outage nobody knows whether an existing machine is as declared.
    unknown = verdict.reason in OUTAGES and status.phase in ("Running", "Stopped")
    return status.model_copy(
        update={
            "observed_generation": generation,
            "phase": _phase(vm, status, verdict),
            "conditions": conditions(verdict, status.conditions, generation, now, unknown=unknown),
        }
    )


def _phase(vm: VirtualMachine, status: VirtualMachineStatus, verdict: Verdict) -> Phase:
    if vm.deleting:
        return "Deleting"
    if status.id and status.phase:
        return status.phase
    return "Failed" if verdict.reason is Reason.PROVIDER_REJECTED else "Pending"


def standing_refusals(vm: VirtualMachine, revision: str | None) -> tuple[Refusal, ...]:
    """The refusals that nothing has answered since. `revision` is None while it is not known."""
    return tuple(
        refusal
        for refusal in vm.status.refusals
        if refusal.generation == vm.metadata.generation
        # Each try at a resize costs a restart, which rotated credentials must not cause.
        and (revision in (None, refusal.provider_revision) or refusal.operation == "Resize")
    )


@dataclass(frozen=True, slots=True)
class Notice:
    reason: str
    message: str
    warning: bool = False


def notices(old: Status, new: Status) -> list[Notice]:
    """One for each transition; none when only details changed."""
    found = []
    before, after = (getattr(status, "id", None) for status in (old, new))
    if before and after and before != after:
        message = f'Machine "{after}" takes the place of "{before}".'
        found.append(Notice("MachineReplaced", message, warning=True))
    if new.ready and (not old.ready or old.ready.reason != new.ready.reason):
        trouble = new.ready.reason not in READY | PROGRESS
        found.append(Notice(new.ready.reason, new.ready.message, warning=trouble))
    return found
