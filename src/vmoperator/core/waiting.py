"""The differences that cannot be mended now: for how long, and which of them status tells of."""

from collections.abc import Sequence
from dataclasses import dataclass

from vmoperator.api.changes import Change, Restore
from vmoperator.api.machine import Machine
from vmoperator.core import guards, messages
from vmoperator.core.differences import Difference
from vmoperator.core.observation import Observation
from vmoperator.core.quota import OverQuota
from vmoperator.core.steps import Rest
from vmoperator.core.verdict import Reason, Verdict


@dataclass(frozen=True, slots=True)
class Wait:
    fields: list[str]
    verdict: Verdict
    seconds: float
    keeps_stopped: bool


def wait_for(seen: Observation, machine: Machine, found: Difference, move: Change) -> Wait | None:
    """`move` is the difference's own change, or one that must come before it."""
    if (postponed := next((p for p in seen.postponed if p.change == move), None)) is None:
        return None
    restarts = found.needs_stop and machine.phase == "Running" and move == found.change
    if not (seconds := max(postponed.retry_in, postponed.stop_in if restarts else 0)):
        return None
    # A restore that failed may have rolled back some of the disks, and no guest may run on those.
    half_done = isinstance(move, Restore) and not is_busy(postponed.verdict)
    verdict = messages.postponed(postponed.verdict, found.fields, restarts=restarts)
    return Wait(found.fields, verdict, seconds, found.needs_stop and (postponed.brief or half_done))


def rest(held: Sequence[Verdict], waits: Sequence[Wait]) -> Rest:
    """The quota's verdict wins, as it keeps the object's place in the line. Next is a failure, of
    the power first; then what needs a person; and last what ends by itself."""
    over_quota = [verdict for verdict in reversed(held) if isinstance(verdict, OverQuota)]
    failed = [wait.verdict for wait in reversed(waits) if not is_busy(wait.verdict)]
    verdict = [*over_quota, *failed, *held, *(wait.verdict for wait in waits)][0]
    if others := [field for wait in waits if wait.verdict is not verdict for field in wait.fields]:
        verdict = messages.also_postponed(verdict, others)
    # No watch reports that a neighbour has given an address back.
    rechecks = [guards.RECHECK for each in held if each.reason is Reason.NOT_OFFERED]
    return Rest(verdict, min([*rechecks, *(wait.seconds for wait in waits)], default=None))


def is_busy(verdict: Verdict) -> bool:
    return verdict.reason is Reason.WAITING_FOR_PROVIDER
