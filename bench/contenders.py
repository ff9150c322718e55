"""The programs that are compared, and how each is started."""

import os
import subprocess
import sys
from pathlib import Path

from vmoperator.sandbox.tools import cache_dir

HERE = Path(__file__).parent
OURS, KOPF, GO, FLOOR = "VMOperator", "kopf", "Go", "floor"
ALL = (OURS, KOPF, GO, FLOOR)


def command(contender):
    python = (sys.executable, "-m")
    if contender == OURS:
        return [*python, "vmoperator", "run", "--http-address=127.0.0.1:0"]
    if contender == KOPF:
        return [*python, "kopf", "run", "-A", "--standalone", "-m", "bench.kopf_operator"]
    return [_build_go()] if contender == GO else [*python, "bench.floor"]


def _build_go():
    program = cache_dir() / "bench-baseline"
    env = os.environ | {"CGO_ENABLED": "0"}
    try:
        subprocess.run(["go", "build", "-o", program, "."], cwd=HERE / "go", env=env, check=True)
    except FileNotFoundError:
        sys.exit("The Go baseline needs go on PATH. Install it, or leave Go out with --only.")
    return program
