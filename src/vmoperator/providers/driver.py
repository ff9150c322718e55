"""What the operator needs from a type of provider."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from vmoperator.api.machine import Blueprint, Change, Machine


@dataclass(frozen=True, slots=True)
class Info:
    site: str
    """The stable identity of the back end."""
    consistency_window: float = 0
    """How long a new machine may be missing from reads, and how far a listing may lag."""
    live_resize: bool = False


@dataclass(frozen=True, slots=True)
class Page:
    machines: Sequence[Machine]
    cursor: str | None = None
    """Where the next page starts; None on the last."""
    size: int = 0
    """The bytes that this page took, which count towards the limit for a listing."""


class Driver(Protocol):
    """One call is one attempt: a driver never retries, and fails only with ProviderError.

    A driver stays with the site that its first `info` reported. If it finds itself talking to
    another, it changes nothing there and raises SiteChanged.
    """

    async def info(self) -> Info: ...

    async def list(self, tags: Mapping[str, str], ids: Sequence[str], cursor: str | None) -> Page:
        """Machines that carry all the tags and, if any ids are given, have one of them."""

    async def get(self, machine_id: str) -> Machine | None:
        """None only if the site itself says that it has no such machine."""

    async def create(self, blueprint: Blueprint) -> Machine | None:
        """The token's one machine, made now if need be. None if the token is spent."""

    async def update(self, machine_id: str, change: Change) -> Machine | None:
        """Begin the change. None if there is no such machine."""

    async def delete(self, machine_id: str) -> Machine | None:
        """Begin the deletion. None if there is no such machine."""

    async def cancel(self, token: str) -> Machine | None:
        """Spend the token and delete its machine, if that is still stamped with it.

        Returns that machine until it is gone.
        """

    async def close(self) -> None: ...
