"""What the provider knows of a machine."""

from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

Phase = Literal["Provisioning", "Running", "Stopped", "Updating", "Deleting", "Failed"]


class Address(TypedDict):
    type: str
    address: str


class Disk(TypedDict):
    name: str
    sizeMiB: int


class Nic(TypedDict):
    network: str
    address: NotRequired[str]
    gateway: NotRequired[str]


class Snapshot(TypedDict):
    id: str
    phase: Literal["Creating", "Ready", "Deleting", "Failed"]
    tags: dict[str, str]
    message: NotRequired[str]


class Machine(TypedDict):
    """A machine as the protocol shows it and as it is stored. Required fields need migrating."""

    id: str
    phase: Phase
    image: str
    cpu: int
    memoryMiB: int
    addresses: list[Address]
    tags: dict[str, str]
    diskMiB: int
    dataDisks: list[Disk]
    networks: list[Nic]
    snapshots: list[Snapshot]
    restores: list[str]
    name: NotRequired[str]
    zone: NotRequired[str]
    message: NotRequired[str]


class Outcome(TypedDict, total=False):
    """The fields that change when the operation under way ends."""

    phase: Phase
    cpu: int
    memoryMiB: int
    diskMiB: int
    dataDisks: list[Disk]
    networks: list[Nic]
    restores: list[str]


class Guest(TypedDict):
    """What the protocol never shows, and /_mock/machines does."""

    starts: int
    restores: int
    firstBoot: dict[str, object]


@dataclass(slots=True)
class Record:
    machine: Machine
    outcome: Outcome
    guest: Guest
    address: str
    """Reserved from the start, though shown only once provisioning has ended."""
    visible_at: float
    due_at: float | None = None
    """When the operation under way ends."""


def hardware(machine: Machine) -> Outcome:
    """What a snapshot keeps, and a restore brings back."""
    return Outcome(
        cpu=machine["cpu"],
        memoryMiB=machine["memoryMiB"],
        diskMiB=machine["diskMiB"],
        dataDisks=machine["dataDisks"],
        networks=machine["networks"],
    )
