"""The commands of the tutorial, as they stand there, with real guests."""

import os
import re
import shlex
import signal

from ci.config_files import ROOT
from e2e.harness.guests import PATIENCE
from e2e.harness.guides import shell, steps
from e2e.harness.process import Process


def test_a_newcomer_loses_a_file_and_gets_it_back_from_a_backup(tmp_path, supervise):
    left = list(steps(ROOT / "docs/tutorial.md"))

    def step(title):
        heading, commands = left.pop(0)
        assert heading.endswith(title)
        return commands

    def typed(commands):
        """In the second terminal, where the demo's line was pasted."""
        return shell(f"{export}\n{commands}", tmp_path)

    shell(step("Install the tools"), ROOT)
    (temporary := tmp_path / "tmp").mkdir()
    command, env = shlex.split(step("Start the demo")), {"TMPDIR": str(temporary)}
    demo = supervise(Process("demo", command, tmp_path / "log", env, cwd=ROOT))
    demo.wait_until(lambda: "Ctrl-C ends the demo" in demo.logs(), "invite commands", PATIENCE)
    export = re.search(r"^export .*", demo.logs(), re.MULTILINE)[0]

    assert "SSH HOST KEY" in typed(step("Look around"))
    typed(step("Make a machine with a volume"))
    typed(step("Write a file"))
    assert '"monday" is a backup of "db"' in typed(step("Back it up"))
    assert {"notes", "monday"} <= set(typed(step("Lose it")).split())
    assert typed(step("Get it back")).endswith("\nprecious\n")
    assert left == []

    os.kill(demo.pid, signal.SIGINT)
    assert demo.wait() == 0
    assert list(temporary.iterdir()) == []
