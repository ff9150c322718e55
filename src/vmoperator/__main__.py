"""The program's entry. It takes SIGTERM before it imports anything that is slow."""

import os
import signal
import sys


def main() -> None:
    # For PID 1, as in a Pod, the kernel drops a signal that has no handler. It is not sys.exit,
    # whose exception an import can swallow. A server puts its own in place once it has work.
    if sys.argv[1:2] in (["run"], ["mock"]):
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    elif os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda *_: os._exit(128 + signal.SIGTERM))

    from vmoperator.cli.main import app

    app(prog_name="vmoperator")


if __name__ == "__main__":
    main()
