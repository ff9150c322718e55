"""What the provider knows of a machine."""

from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

Phase = Literal["Provisioning", "Running", "Stopped", "Updating", "Deleting", "Failed"]


class Address(TypedDict):
    type: str
    address: str


class Machine(TypedDict):
    """A machine as the protocol shows it and as it is stored. New fields must be NotRequired."""

    id: str
    phase: Phase
    image: str
    cpu: int
    memoryMiB: int
    addresses: list[Address]
    tags: dict[str, str]
    name: NotRequired[str]
    message: NotRequired[str]


class Outcome(TypedDict, total=False):
    """The fields that change when the operation under way ends."""

    phase: Phase
    cpu: int
    memoryMiB: int


@dataclass(slots=True)
class Record:
    machine: Machine
    outcome: Outcome
    address: str
    """Reserved from the start, though shown only once provisioning has ended."""
    visible_at: float
    due_at: float | None = None
    """When the operation under way ends."""
