"""An event loop whose clock jumps to the next timer, and that can freeze one process's callbacks.

A library for virtual time would do for the first, but a frozen leader needs the second.
"""

import asyncio
import contextvars
from datetime import UTC, datetime, timedelta

PROCESS = contextvars.ContextVar("process", default=None)
"""The simulated process that the running code belongs to: anything with `frozen` and `parked`."""


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._now = 0.0
        self._selector = self
        self.set_task_factory(_task_of_this_process)

    def time(self):
        return self._now

    def select(self, timeout):
        assert timeout is not None, "deadlock: every task waits, and no timer is set"
        self._now += timeout
        return ()

    def call_soon(self, callback, *args, context=None):
        process = context.get(PROCESS) if context is not None else PROCESS.get()
        if process is None or not process.frozen:
            return super().call_soon(callback, *args, context=context)
        handle = asyncio.Handle(callback, args, self, context)
        process.parked.append(handle)
        return handle

    def call_at(self, when, callback, *args, context=None):
        # Time must pass, or code that waits out a rounding error would spin.
        when = max(when, self._now + 1e-6)
        if (process := PROCESS.get()) is None:
            return super().call_at(when, callback, *args, context=context)

        def fire():
            if process.frozen:
                process.parked.append(timer)
            else:
                callback(*args)

        timer = super().call_at(when, fire, context=context)
        return timer

    def thaw(self, process):
        process.frozen = False
        self._ready.extend(process.parked)
        process.parked.clear()

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass


def _task_of_this_process(loop, coroutine, context=None, **options):
    if context is not None and PROCESS not in context:
        context.run(PROCESS.set, PROCESS.get())
    return asyncio.Task(coroutine, loop=loop, context=context, **options)


def now():
    return asyncio.get_running_loop().time()


def wall_clock():
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=now())


def outside(delay, callback, *args):
    """Schedule something that goes on whatever happens to the calling process."""
    loop = asyncio.get_running_loop()
    return contextvars.Context().run(loop.call_later, delay, callback, *args)
