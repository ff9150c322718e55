"""The mock's only source of time, so that a test can bring its own."""

import asyncio
import time


class Clock:
    def now(self) -> float:
        # Not monotonic: deadlines in the state file must keep their meaning after a reboot.
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
