"""A commit from git's history, installed with its own locked dependencies."""

import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

from ci.config_files import ROOT


@dataclass(frozen=True)
class Checkout:
    source: Path
    bin: Path
    """Has its `vmoperator` and `python`."""


def find(revision: str) -> str | None:
    """The commit's full id, or None, as in a shallow clone or a source archive."""
    if not (ROOT / ".git").exists():
        return None
    found = _git("rev-parse", "--verify", f"{revision}^{{commit}}", check=False)
    return None if found.returncode else found.stdout.decode().strip()


def version(commit: str) -> str:
    project = _git("show", f"{commit}:pyproject.toml").stdout.decode()
    return tomllib.loads(project)["project"]["version"]


def is_working_tree(commit: str) -> bool:
    return not _git("diff", "--name-only", commit, "--", "src", "mockprovider").stdout


def build(commit: str, directory: Path) -> Checkout:
    """It needs a package index."""
    source, venv = directory / "source", directory / "venv"
    source.mkdir()
    subprocess.run(["tar", "-x", "-C", source], input=_git("archive", commit).stdout, check=True)
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    install = ["pip", "install", "--python", venv, "--constraint=requirements/runtime.txt", "."]
    subprocess.run([*uv, *install], cwd=source, check=True)
    return Checkout(source, venv / "bin")


def _git(*args: str, check: bool = True) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *args], cwd=ROOT, capture_output=True, check=check)
