"""Keeps a gateway's inventory recent, and knows whether its provider answers.

Everything is listed once in each interval. Machines in transition are asked for together, by id,
twice a second, and less often once none of them has changed for a while. So the calls grow with
pages, not with resources.

Many configs never have a volume or an image. Such a collection is listed rarely while it is empty,
until an object needs it. That object then waits for a listing, as it does after a start.
"""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog

from vmoperator.driver.errors import ProviderError
from vmoperator.external.collection import Collection
from vmoperator.external.gateway import Gateway
from vmoperator.framework.conditions import Condition
from vmoperator.framework.result import Superseded
from vmoperator.framework.tasks import now

log = structlog.get_logger()

TRANSITION_INTERVAL = 0.5
EAGER_FOR = 30.0
"""After so long with no change, the pause grows by a tenth of the further time."""
LONGEST_TRANSITION_INTERVAL = 10.0
IDS_PER_CALL = 100
FIRST_RETRY = 0.5
GRACE = 1.0
"""A failure shorter than this is not reported."""
LEAST_STALE_AFTER = 30.0
UNUSED_INTERVAL = 600.0


class Poller:
    def __init__(
        self,
        gateway: Gateway,
        interval: float,
        *,
        on_health: Callable[[], None],
        on_usable: Callable[[], None],
        is_needed: Callable[[str], bool],
    ) -> None:
        """`on_health` follows a change of `problem`; `on_usable` one that objects must act on.

        `is_needed` says whether the collection with that noun is to be in each poll even if empty.
        """
        self._gateway = gateway
        self._interval = interval
        self._on_health = on_health
        self._on_usable = on_usable
        self._listed_at = -math.inf
        self._is_needed = is_needed
        self._not_empty: set[str] = set()
        self._skipped: set[str] = set()
        self._unused_due = -math.inf
        self._moving: dict[Collection[Any], dict[str, object]] = {}
        self._moved_at = self._asked_at = -math.inf
        self._failing_since: float | None = None
        self._announced: Condition | None = None
        self.problem: Condition | None = None

    @property
    def recent(self) -> bool:
        """Whether the inventory is good enough to decide on. It outlasts a short outage."""
        fresh = now() - self._listed_at < max(3 * self._interval, LEAST_STALE_AFTER)
        return fresh and not self._gateway.obsolete

    def catch_up(self, noun: str) -> bool:
        """Whether polls have left that collection out. If so, the next one comes at once."""
        if noun in self._skipped:
            self._gateway.poll_soon.set()
        return noun in self._skipped

    @property
    def _is_awaited(self) -> bool:
        return any(map(self._is_needed, self._skipped))

    async def run(self) -> None:
        """Poll until the gateway is obsolete."""
        full_due = transitions_due = now()
        with suppress(Superseded):
            while not self._gateway.obsolete:
                self._gateway.poll_soon.clear()
                inventories = (each.inventory for each in self._gateway.collections.values())
                moving = not self.problem and any(any(i.in_transition()) for i in inventories)
                if now() >= full_due or (self._is_awaited and self._failing_since is None):
                    wait = await self._list_all()
                    full_due, transitions_due = now() + wait, now() + TRANSITION_INTERVAL
                elif moving and now() >= transitions_due:
                    wait = await self._list_transitions()
                    transitions_due = now() + wait
                else:
                    await self._rest_until(min(full_due, transitions_due if moving else math.inf))
                    if not moving:
                        transitions_due = now() + TRANSITION_INTERVAL
        await asyncio.sleep(GRACE)  # an endpoint that flips between sites must not make us spin
        self._on_health()

    async def _rest_until(self, deadline: float) -> None:
        with suppress(TimeoutError):
            # Timers round, and one that fires early would make this loop spin.
            async with asyncio.timeout_at(deadline + 0.001):
                await self._gateway.poll_soon.wait()

    async def _list_all(self) -> float:
        """Returns how long to wait before the next time."""
        began, listed = now(), set()
        try:
            await self._gateway.identify()
            for noun, collection in self._gateway.collections.items():
                is_used = noun in self._not_empty or self._is_needed(noun)
                if not is_used and began < self._unused_due:
                    self._skipped.add(noun)
                    continue
                await collection.refresh()
                await _list(collection, collection.inventory.followed())
                listed.add(noun)
                if any(collection.inventory.resources()):
                    self._not_empty.add(noun)
        except ProviderError as error:
            return self._failed(error, began)
        if began >= self._unused_due:
            self._unused_due = began + UNUSED_INTERVAL
        was_awaited = self._is_awaited
        self._skipped -= listed
        was_recent, had_problem = self.recent, self.problem
        self._listed_at = self._asked_at = now()
        self._note_movement()
        self._failing_since = self.problem = self._announced = None
        if had_problem or not was_recent:
            self._on_health()
        if was_awaited or not was_recent:
            self._on_usable()
        return self._interval

    def _failed(self, error: ProviderError, began: float) -> float:
        log.debug("the inventory poll failed", error=str(error))
        if self._failing_since is None:
            self._failing_since = began
        failing_for = now() - self._failing_since
        if failing_for >= GRACE or error.retry_after >= GRACE:
            if not _alike(self.problem, error.condition):
                self.problem = error.condition
                self._on_health()
            objects_wait = self._is_awaited or not self.recent
            if objects_wait and not _alike(self._announced, error.condition):
                self._announced = error.condition
                self._on_usable()
        backoff = min(max(failing_for, FIRST_RETRY), self._interval, LEAST_STALE_AFTER)
        return max(backoff, error.retry_after)

    async def _list_transitions(self) -> float:
        """A turn may pass with no call. The turns stay short, as a new transition must not wait."""
        self._note_movement()
        pause = min((now() - self._moved_at - EAGER_FOR) / 10, LONGEST_TRANSITION_INTERVAL)
        if now() < self._asked_at + pause:
            return TRANSITION_INTERVAL
        self._asked_at = now()
        try:
            for collection, moving in self._moving.items():
                await _list(collection, list(moving))
        except ProviderError as error:  # the full poll reports it, if it lasts
            return max(2 * TRANSITION_INTERVAL, error.retry_after)
        self._note_movement()  # Its next transition may begin at once, and look the same.
        return TRANSITION_INTERVAL

    def _note_movement(self) -> None:
        for collection in self._gateway.collections.values():
            inventory, before = collection.inventory, self._moving.get(collection, {})
            moving: dict[str, object] = {
                i: inventory.last_seen(i) for i in inventory.in_transition()
            }
            self._moving[collection] = moving
            if not moving.items() <= before.items():
                self._moved_at = now()


async def _list(collection: Collection[Any], ids: list[str]) -> None:
    for start in range(0, len(ids), IDS_PER_CALL):
        await collection.refresh(ids[start : start + IDS_PER_CALL])


def _alike(old: Condition | None, new: Condition) -> bool:
    return old is not None and (old.reason, old.summary) == (new.reason, new.summary)
