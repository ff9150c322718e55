"""Waiting by the event loop's clock."""

import asyncio
from typing import Self

from vmoperator.conformance.outcomes import expect


class Looks:
    """Goes round until the loop is left, and fails after a round that began past the deadline."""

    def __init__(self, deadline: float, poll: float, complaint: str) -> None:
        self._deadline = deadline
        self._poll = poll
        self._complaint = complaint
        self._last: float | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> None:
        if self._last is not None:
            expect(self._last < self._deadline, self._complaint)
            await asyncio.sleep(self._poll)
        self._last = now()


def now() -> float:
    return asyncio.get_running_loop().time()
