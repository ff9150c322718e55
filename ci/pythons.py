"""Runs the unit suite and the login tests on the oldest and the newest Python that we support."""

import argparse
import subprocess
import sys
from pathlib import Path

from vmoperator.sandbox.tools import Tool, find

ROOT = Path(__file__).parent.parent
PYTHONS = {
    "oldest": Tool("python3.11", "python", "3.11.17"),
    "newest": Tool("python3.14", "python", "3.14.8"),
}
LOGIN = ["unit/login", "unit/network", "e2e/test_login.py"]
"""With their slow tests, which hold the real kubectl to the same results."""


def environment(python):
    """A virtual environment with the locked dependencies. Returns its interpreter."""
    uv, venv = Path(sys.executable).with_name("uv"), ROOT / ".venv" / f"python-{python.version}"
    if not (interpreter := venv / "bin" / "python").exists():
        subprocess.run([uv, "venv", "--quiet", "--python", find(python), venv], check=True)
    wanted = [["-r", "requirements/dev.txt"], ["uv"], ["--no-deps", "--editable", "."]]
    if (ROOT / ".venv" / ".libvirt").exists():
        wanted.append(["--constraint", "requirements/runtime.txt", "libvirt-python"])
    for each in wanted:
        install = [uv, "pip", "install", "--quiet", "--python", interpreter, *each]
        subprocess.run(install, cwd=ROOT, check=True)
    return interpreter


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PYTHONS)
    parser.add_argument("unit_options", nargs="*", help="for pytest, in the unit suite")
    options, failed = parser.parse_args(), []
    suites = {"login": LOGIN, "unit": ["unit", "-m", "not slow", *options.unit_options]}
    for python in [PYTHONS[options.only]] if options.only else PYTHONS.values():
        interpreter = environment(python)
        for suite, arguments in suites.items():
            print(name := f"The {suite} tests on Python {python.version}", flush=True)
            command = [interpreter, "-m", "pytest", "--quiet", *arguments]
            if subprocess.run(command, cwd=ROOT).returncode:
                failed.append(f"{name} failed.")
    sys.exit("\n".join(failed) or None)


if __name__ == "__main__":
    main()
