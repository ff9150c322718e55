"""Shell scripts that stand in for programs, on a PATH that holds nothing else."""

import platform

import pytest


class StandIns:
    def __init__(self, directory):
        self.directory = directory
        directory.mkdir()

    def add(self, program, script=""):
        path = self.directory / program
        path.write_text(f'#!/bin/sh\nPATH=/usr/bin:/bin\necho "$*" >> "{path}.calls"\n{script}\n')
        path.chmod(0o755)
        return path

    def calls(self, program):
        log = self.directory / f"{program}.calls"
        return log.read_text().splitlines() if log.exists() else []


@pytest.fixture
def standins(tmp_path, monkeypatch):
    """On a platform with no pinned builds, so that nothing is downloaded."""
    found = StandIns(tmp_path / "bin")
    monkeypatch.setenv("PATH", str(found.directory))
    monkeypatch.setenv("VMOPERATOR_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("CI", "CLUSTER", "KUBEBUILDER_ASSETS", "KUBECONFIG", "KUTTL_RUNNER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    return found
