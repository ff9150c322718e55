"""The real kubectl, bound to one cluster."""

import json
import os
import shlex
import subprocess
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vmoperator.sandbox.errors import SandboxError
from vmoperator.sandbox.process import capture


@dataclass(frozen=True)
class Kubectl:
    program: Path
    kubeconfig: str
    """A value for KUBECONFIG, which may list several files."""

    @property
    def env(self) -> dict[str, str]:
        """The variables with which any other program finds this kubectl and this cluster."""
        path = os.pathsep.join([str(self.program.parent), *os.get_exec_path()])
        return {"KUBECONFIG": self.kubeconfig, "PATH": path}

    def export_line(self, *programs: Path) -> str:
        """The same, for a shell. `programs` are further directories for its PATH."""
        directory = shlex.quote(os.pathsep.join(map(str, [self.program.parent, *programs])))
        # For `kubectl vm`. It comes last, so that the user's `python` stays the same.
        ours = shlex.quote(sysconfig.get_path("scripts"))
        return f'export KUBECONFIG={shlex.quote(self.kubeconfig)} PATH={directory}:"$PATH":{ours}'

    def run(self, *args: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return capture([self.program, *args], stdin, os.environ | self.env)

    def __call__(self, *args: str, stdin: str = "") -> str:
        """The output of a command that must succeed."""
        result = self.run(*args, stdin=stdin)
        if result.returncode:
            raise SandboxError(f"kubectl {shlex.join(args)} failed: {result.stderr.strip()}")
        return result.stdout

    def create_crds(self, crds: Sequence[dict[str, Any]]) -> None:
        """Create the CRDs and wait until they are served. It never replaces one."""
        if crds:
            manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": crds})
            self("create", "--validate=false", "--filename=-", stdin=manifest)
            # Unlike --for=condition, this tolerates a status that has no conditions yet.
            established = '{.status.conditions[?(@.type=="Established")].status}=True'
            names = [f"crd/{crd['metadata']['name']}" for crd in crds]
            self("wait", f"--for=jsonpath={established}", "--timeout=60s", *names)
            # kubectl has cached the kinds of before, and a category alone does not refresh them.
            self.run("api-resources")
