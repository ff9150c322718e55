"""`python -m harness.sweep.launcher TRACE POINT ARGS...`: `vmoperator ARGS...`, with taps on it.

Each point that the process passes is a line in the file TRACE. At POINT, which may be empty, it
sends itself SIGKILL. "After" is once the answer has arrived, and before the operator sees it.
"""

import functools
import os
import signal
import sys
from pathlib import Path

from harness.sweep.calls import Namer
from harness.sweep.taps import TAPS
from vmoperator.cli.main import app


class Tracer:
    def __init__(self, trace, fatal):
        self._trace = trace
        self._fatal = fatal
        self._namer = Namer()

    def tap(self, send, describe):
        @functools.wraps(send)
        async def tapped(instance, *args, **options):
            if (call := describe(*args, **options)) is None:
                return await send(instance, *args, **options)
            key = self._namer.key(call)
            self._reach("before", self._namer.name(key))
            answer = await send(instance, *args, **options)
            self._reach("after", self._namer.answered(key))
            return answer

        return tapped

    def _reach(self, moment, name):
        if name is None:
            return
        point = f"{moment} {name}"
        self._trace.write(f"{point}\n".encode())
        if point == self._fatal:
            os.kill(os.getpid(), signal.SIGKILL)


def main(trace, fatal, *args):
    with Path(trace).open("ab", buffering=0) as file:
        tracer = Tracer(file, fatal)
        for owner, method, describe in TAPS:
            setattr(owner, method, tracer.tap(getattr(owner, method), describe))
        app(args, prog_name="vmoperator")


if __name__ == "__main__":
    main(*sys.argv[1:])
