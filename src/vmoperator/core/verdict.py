"""Why an object is as it is. The three conditions are derived from a verdict, in one place."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import TypeVar

from vmoperator.api.base import Condition, Resource, Status, timestamp

S = TypeVar("S", bound=Status)


class Reason(StrEnum):
    RUNNING = "Running"
    STOPPED = "Stopped"
    REACHABLE = "Reachable"
    SNAPSHOT_READY = "SnapshotReady"
    RESTORED = "Restored"
    SCHEDULED = "Scheduled"
    MEMBERS_READY = "MembersReady"

    PROVISIONING = "Provisioning"
    WAITING_FOR_ADDRESS = "WaitingForAddress"
    UPDATING = "Updating"
    DELETING = "Deleting"
    SNAPSHOT_CREATING = "SnapshotCreating"
    RESTORING = "Restoring"
    WAITING_FOR_MACHINE = "WaitingForMachine"
    WAITING_FOR_SNAPSHOT = "WaitingForSnapshot"
    SCALING = "Scaling"
    ROLLING_OUT = "RollingOut"
    WAITING_FOR_MEMBERS = "WaitingForMembers"
    WAITING_FOR_REQUESTS = "WaitingForRequests"
    WAITING_FOR_PROVIDER = "WaitingForProvider"
    MACHINE_NOT_VISIBLE = "MachineNotVisible"
    MACHINE_MISSING = "MachineMissing"
    SNAPSHOT_MISSING = "SnapshotMissing"
    WRITE_REFUSED = "WriteRefused"
    PROVIDER_UNREACHABLE = "ProviderUnreachable"
    PROVIDER_ERROR = "ProviderError"
    PROVIDER_THROTTLED = "ProviderThrottled"
    INVALID_REPLY = "InvalidReply"

    INVALID_SPEC = "InvalidSpec"
    PROVIDER_CONFIG_NOT_FOUND = "ProviderConfigNotFound"
    PROVIDER_CONFIG_DELETING = "ProviderConfigDeleting"
    CLUSTER_PROVIDER_NOT_SERVED = "ClusterProviderNotServed"
    NAMESPACE_NOT_ALLOWED = "NamespaceNotAllowed"
    NOT_OFFERED = "NotOffered"
    QUOTA_EXCEEDED = "QuotaExceeded"
    CREDENTIALS_NOT_FOUND = "CredentialsNotFound"
    CREDENTIALS_NOT_LABELLED = "CredentialsNotLabelled"
    CREDENTIALS_DELETING = "CredentialsDeleting"
    CREDENTIALS_INVALID = "CredentialsInvalid"
    CREDENTIALS_REJECTED = "CredentialsRejected"
    ENDPOINT_NOT_ALLOWED = "EndpointNotAllowed"
    PROVIDER_REJECTED = "ProviderRejected"
    PROVIDER_CHANGED = "ProviderChanged"
    OWNED_ELSEWHERE = "OwnedElsewhere"
    OWNERSHIP_LOST = "OwnershipLost"
    DUPLICATE = "Duplicate"
    MACHINE_FAILED = "MachineFailed"
    LAUNCH_FAILED = "LaunchFailed"
    START_FAILED = "StartFailed"
    SPEC_MISMATCH = "SpecMismatch"
    NAME_CONFLICT = "NameConflict"
    UNSUPPORTED = "Unsupported"
    PROFILE_NOT_FOUND = "ProfileNotFound"
    USER_DATA_NOT_FOUND = "UserDataNotFound"
    USER_DATA_INVALID = "UserDataInvalid"
    SSH_KEY_INVALID = "SshKeyInvalid"
    WAITING_FOR_STOP = "WaitingForStop"
    NOT_MANAGED = "NotManaged"
    MANY_MACHINES_MISSING = "ManyMachinesMissing"
    MACHINE_GONE = "MachineGone"
    ADOPT_NOT_FOUND = "AdoptNotFound"
    ADOPT_REFUSED = "AdoptRefused"
    DELETION_PROTECTED = "DeletionProtected"
    VIRTUAL_MACHINE_NOT_FOUND = "VirtualMachineNotFound"
    SNAPSHOT_FAILED = "SnapshotFailed"
    SNAPSHOT_LOST = "SnapshotLost"
    SNAPSHOT_NOT_FOUND = "SnapshotNotFound"
    SNAPSHOT_UNUSABLE = "SnapshotUnusable"
    RESTORE_NAME_USED = "RestoreNameUsed"
    RESTORE_OUTDATED = "RestoreOutdated"
    TOO_FEW_REPLICAS = "TooFewReplicas"
    MEMBER_STALLED = "MemberStalled"
    MUTATED_BY_ADMISSION = "MutatedByAdmission"
    REPLACEMENT_NEEDED = "ReplacementNeeded"
    LAST_SNAPSHOT_STALLED = "LastSnapshotStalled"


READY = frozenset(
    {
        Reason.RUNNING,
        Reason.STOPPED,
        Reason.REACHABLE,
        Reason.SNAPSHOT_READY,
        Reason.RESTORED,
        Reason.SCHEDULED,
        Reason.MEMBERS_READY,
    }
)
PROGRESS = frozenset(
    {
        Reason.PROVISIONING,
        Reason.WAITING_FOR_ADDRESS,
        Reason.UPDATING,
        Reason.DELETING,
        Reason.SNAPSHOT_CREATING,
        Reason.RESTORING,
        Reason.WAITING_FOR_MACHINE,
        Reason.WAITING_FOR_SNAPSHOT,
        Reason.SCALING,
        Reason.ROLLING_OUT,
        Reason.WAITING_FOR_MEMBERS,
        Reason.WAITING_FOR_REQUESTS,
    }
)
OUTAGES = frozenset(
    {
        Reason.PROVIDER_UNREACHABLE,
        Reason.PROVIDER_ERROR,
        Reason.PROVIDER_THROTTLED,
        Reason.INVALID_REPLY,
    }
)
RECONCILING = frozenset(
    {
        *PROGRESS,
        *OUTAGES,
        Reason.WAITING_FOR_PROVIDER,
        Reason.MACHINE_NOT_VISIBLE,
        Reason.MACHINE_MISSING,
        Reason.SNAPSHOT_MISSING,
        Reason.WRITE_REFUSED,
    }
)
STALLED = frozenset(Reason) - READY - RECONCILING
MISSING = frozenset(
    {
        Reason.MACHINE_NOT_VISIBLE,
        Reason.MACHINE_MISSING,
        Reason.MANY_MACHINES_MISSING,
        Reason.SNAPSHOT_MISSING,
    }
)
"""Reads do not show it, and it may well still exist."""
HELD_BACK = frozenset({Reason.QUOTA_EXCEEDED, Reason.NAMESPACE_NOT_ALLOWED, Reason.NOT_OFFERED})
"""A ClusterProviderConfig lets the object have no more than it has."""

_DETAIL = " Detail: "
MAX_DETAIL = 300


@dataclass(frozen=True, slots=True)
class Verdict:
    reason: Reason
    summary: str
    """Names the cause and the way out."""
    detail: str = ""
    """Text from elsewhere, which may differ on each try. A change in it alone writes nothing."""

    @property
    def short_detail(self) -> str:
        printable = "".join(c if c.isprintable() else " " for c in self.detail[:MAX_DETAIL])
        return " ".join(printable.split())

    @property
    def message(self) -> str:
        return f"{self.summary}{_DETAIL}{self.short_detail}" if self.detail else self.summary


def without_user_data(detail: str, user_data: str | None) -> str:
    """A provider may quote what it refuses or what failed, and a detail ends up in status."""
    shown = detail[:4096]
    lines = (line.strip()[:32] for line in (user_data or "").splitlines())
    quoted = any(len(line) >= 8 and line in shown for line in lines)
    return "[redacted, as it quotes the user data]" if quoted else detail


def conditions(
    verdict: Verdict,
    previous: Sequence[Condition],
    generation: int,
    now: datetime,
    *,
    unknown: bool = False,
) -> tuple[Condition, ...]:
    """Ready, Reconciling and Stalled, by the kstatus rules: exactly one of them is True."""
    before = {c.type: c for c in previous}
    message = verdict.message
    if (ready := before.get("Ready")) and (
        ready.reason == verdict.reason
        and ready.observed_generation == generation
        and _gist(ready.message) == _gist(message)
    ):
        message = ready.message

    def condition(kind: str, holds: bool) -> Condition:
        status = "True" if holds else "Unknown" if unknown and kind == "Ready" else "False"
        old = before.get(kind)
        unchanged_since = old.last_transition_time if old and old.status == status else None
        return Condition(
            type=kind,
            status=status,
            reason=verdict.reason.value,
            message=message if holds or kind == "Ready" else "",
            observed_generation=generation,
            last_transition_time=unchanged_since or timestamp(now),
        )

    return (
        condition("Ready", verdict.reason in READY),
        condition("Reconciling", verdict.reason in RECONCILING),
        condition("Stalled", verdict.reason in STALLED),
    )


def judged(status: S, verdict: Verdict, obj: Resource, now: datetime) -> S:
    """The status with this verdict, for the object's current generation."""
    generation = obj.metadata.generation
    found = conditions(verdict, status.conditions, generation, now)
    return status.model_copy(update={"observed_generation": generation, "conditions": found})


def detail_of(message: str) -> str:
    return message.partition(_DETAIL)[2]


def _gist(message: str) -> str:
    return message.partition(_DETAIL)[0]
