"""Waiting on a condition, in place of a sleep."""

import time


def wait_for(condition, what, timeout=60):
    """The first true value of `condition()`. `what` completes "timed out waiting for ..."."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out after {timeout:g} s waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value
