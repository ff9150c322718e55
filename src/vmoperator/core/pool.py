"""The decision for a VirtualMachinePool: which members to make, change and delete.

A member is taken down only under a *claim* in the pool's status, which names the one version of it
that may be written. The claim is stored first, and ends only when that version is past and the
member is Ready. So neither a stale cache, nor a crash, nor a request that arrives late can take
down more members than there are claims.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from vmoperator.api import names
from vmoperator.api.base import Json
from vmoperator.api.pool import Claim, OutOfDate, PoolStatus, VirtualMachinePool
from vmoperator.core import pool_messages as messages
from vmoperator.core import pool_service
from vmoperator.core.member import Member, member_of, name_of, new_member, place
from vmoperator.core.member_update import Update, update_for
from vmoperator.core.verdict import Reason, Verdict, conditions


@dataclass(frozen=True, slots=True)
class Add:
    name: str
    body: Json


@dataclass(frozen=True, slots=True)
class Edit:
    name: str
    patch: Json


@dataclass(frozen=True, slots=True)
class Remove:
    name: str


Write = Add | Edit | Remove


@dataclass(frozen=True, slots=True)
class Plan:
    status: PoolStatus
    """With the claims, which must be stored before any write is sent."""
    verdict: Verdict
    writes: Sequence[Write]
    serving: Sequence[Member]
    """The members for the Service. One that is about to go down is not among them."""
    recheck_after: float | None


def plan(pool: VirtualMachinePool, found: Mapping[str, Json], now: datetime) -> Plan:
    """`found` has the members, and whatever else has a wanted member's name."""
    survey = _Survey(pool, found, now)
    if pool.deleting:
        return Plan(survey.status({}), survey.farewell(), (), (), None)
    claims = survey.open_claims() or survey.next_turn()
    writes: list[Write] = [*survey.edits(claims), *survey.removals(claims), *survey.additions()]
    for member in survey.wanted:
        if member.name in claims and survey.is_due(member):
            claims[member.name] = member.version
    serving = [m for m in reversed(survey.wanted) if survey.serves(m, claims)]
    waits = (survey.too_young_for(m) for m in survey.wanted if m.name in claims)
    recheck_after = min(filter(None, waits), default=None)
    return Plan(survey.status(claims), survey.verdict(claims), writes, serving, recheck_after)


def with_verdict(
    pool: VirtualMachinePool, status: PoolStatus, verdict: Verdict, now: datetime
) -> PoolStatus:
    generation = pool.metadata.generation
    found = conditions(verdict, pool.status.conditions, generation, now)
    return status.model_copy(update={"observed_generation": generation, "conditions": found})


class _Survey:
    """The pool's members, highest first, and what each needs."""

    def __init__(self, pool: VirtualMachinePool, found: Mapping[str, Json], now: datetime) -> None:
        self._pool = pool
        self._now = now
        self._replicas = replicas = pool.spec.replicas
        ours = filter(None, (member_of(pool, body) for body in found.values()))
        self.members = {m.name: m for m in sorted(ours, key=lambda m: -m.index)}
        self.wanted = [m for m in self.members.values() if m.index < replicas]
        self.surplus = [m for m in self.members.values() if m.index >= replicas]
        self.updates = {
            name: Update({}, {}, ()) if member.vm.deleting else update_for(pool, member)
            for name, member in self.members.items()
        }
        slots = [name_of(pool, index) for index in range(replicas)]
        self._absent = [index for index, name in enumerate(slots) if name not in found]
        self._taken = [name for name in slots if name in found and name not in self.members]

    def status(self, claims: Mapping[str, str]) -> PoolStatus:
        return PoolStatus(
            replicas=len(self.members),
            ready_replicas=sum(member.ready for member in self.wanted),
            updated_replicas=sum(map(self._is_updated, self.wanted)),
            updating=tuple(Claim(name=name, resource_version=v) for name, v in claims.items()),
            out_of_date=tuple(
                OutOfDate(name=member.name, fields=self.updates[member.name].fixed)
                for member in self._out_of_date()
            ),
            selector=f"{names.POOL_LABEL}={self._pool.metadata.name}",
            service_name=pool_service.service_name(self._pool),
        )

    def _is_updated(self, member: Member) -> bool:
        update = self.updates[member.name]
        return not (member.vm.deleting or update.in_turn or update.fixed)

    def _out_of_date(self) -> list[Member]:
        return [member for member in reversed(self.wanted) if self.updates[member.name].fixed]

    def is_due(self, member: Member) -> bool:
        """Whether it needs a turn. One with no machine has nothing to take down."""
        update = self.updates[member.name]
        return self._is_to_be_replaced(member) or (update.disruptive and not member.bare)

    def _is_to_be_replaced(self, member: Member) -> bool:
        update = self.updates[member.name]
        allowed = self._pool.spec.replace_policy == "Replace" and not member.held
        return allowed and bool(update.fixed)

    def serves(self, member: Member, claims: Mapping[str, str]) -> bool:
        """A turn that waits for room may last for days, and has taken nothing down yet."""
        waits = member.held_back and not self.is_due(member)
        return member.serving and (member.name not in claims or waits)

    def open_claims(self) -> dict[str, str]:
        claims = self._pool.status.updating
        return {claim.name: claim.resource_version for claim in claims if self._is_open(claim)}

    def _is_open(self, claim: Claim) -> bool:
        member = self.members.get(claim.name)
        if member and member.version == claim.resource_version:
            return True  # a write may still be on its way
        pool, index = place(claim.name) or ("", 0)
        is_wanted = pool == self._pool.metadata.name and index < self._replicas
        return is_wanted and (not member or not member.ready or self.too_young_for(member) > 0)

    def too_young_for(self, member: Member) -> float:
        """The seconds that a Ready member still lacks of minReadySeconds."""
        least, since = self._pool.spec.min_ready_seconds, member.ready_since
        return max(0, least - (self._now - since).total_seconds()) if least and since else 0

    def next_turn(self) -> dict[str, str]:
        """First those that are down anyway. Whatever is not Ready uses up the budget."""
        budget = self._pool.spec.budget
        spare = max(0, budget - self._replicas + sum(member.ready for member in self.wanted))
        due = [member for member in self.wanted if self.is_due(member)]
        chosen = [m for m in due if m.down][:budget] + [m for m in due if m.ready][:spare]
        return {member.name: member.version for member in chosen}

    def edits(self, claims: Mapping[str, str]) -> Iterator[Edit]:
        for name, member in self.members.items():
            update, is_wanted = self.updates[name], member.index < self._replicas
            replaced = is_wanted and self._is_to_be_replaced(member)
            may = is_wanted and not replaced and (name in claims or member.bare)
            if patch := update.in_turn if may else update.at_once:
                yield Edit(name, patch)
            elif claims.get(name) == member.version and not replaced:
                # No longer due. A new version makes sure that no earlier write can still land.
                fence = {names.FENCE_ANNOTATION: member.version}
                yield Edit(name, {"metadata": {"annotations": fence}})

    def removals(self, claims: Mapping[str, str]) -> Iterator[Remove]:
        """A member first gets the template's holds, so that they count for its deletion."""
        for member in self.wanted:
            its_turn = member.name in claims and not self.updates[member.name].at_once
            if its_turn and self._is_to_be_replaced(member):
                yield Remove(member.name)
        for member in self.surplus:
            if member.vm.deleting:
                continue
            fenced = claims.get(member.name) == member.version
            if member.held or fenced or self.updates[member.name].at_once:
                return
            yield Remove(member.name)

    def additions(self) -> Iterator[Add]:
        return (Add(name_of(self._pool, i), new_member(self._pool, i)) for i in self._absent)

    def verdict(self, claims: Mapping[str, str]) -> Verdict:
        return self._obstacle(claims) or self._progress(claims) or self._remainder()

    def farewell(self) -> Verdict:
        for member in self.members.values():
            # The admission policy may keep the member from saying so itself.
            if member.vm.spec.deletion_protection:
                return messages.member_held(member, "deleted")
            if member.vm.deleting and member.stalled:
                return messages.member_stalled(member, halts=False)
        return messages.deleting()

    def _obstacle(self, claims: Mapping[str, str]) -> Verdict | None:
        if self._taken:
            return messages.name_taken(self._taken[0])
        for member in sorted(self.members.values(), key=lambda m: m.name not in claims):
            update, name = self.updates[member.name], member.name
            mended = update.at_once or (member.bare and update.in_turn)
            if mended or (name in claims and self.is_due(member)):
                continue
            if member.stalled and (member.index < self._replicas or member.vm.deleting):
                return self._stalled_at(member, claims)
        staying = next((member for member in self.surplus if not member.vm.deleting), None)
        if staying and staying.held and not self.updates[staying.name].at_once:
            return messages.member_held(staying, "removed")
        return None

    def _stalled_at(self, member: Member, claims: Mapping[str, str]) -> Verdict:
        assert member.condition, "a stalled member has a condition"
        if member.condition.reason != Reason.QUOTA_EXCEEDED:
            return messages.member_stalled(member, halts=member.name in claims)
        if member.name in claims:
            return messages.no_room_for_turn(member)
        if not claims and any(map(self.is_due, self.wanted)):
            return messages.no_turn_without_room(member)
        return messages.no_room(member)

    def _progress(self, claims: Mapping[str, str]) -> Verdict | None:
        if claims:
            return messages.rolling_out(list(claims))
        if self._absent or self.surplus:
            return messages.scaling(self._replicas)
        if waiting := [member.name for member in reversed(self.wanted) if not member.ready]:
            return messages.waiting_for_members(waiting)
        edited = [member.name for member in self.wanted if self.updates[member.name].in_turn]
        return messages.rolling_out(edited) if edited else None

    def _remainder(self) -> Verdict:
        if not (behind := self._out_of_date()):
            return messages.members_ready(self._replicas)
        if self._pool.spec.replace_policy == "Replace":
            return messages.member_held(behind[0], "replaced")
        fields = {field for member in behind for field in self.updates[member.name].fixed}
        return messages.replacement_needed([member.name for member in behind], sorted(fields))
