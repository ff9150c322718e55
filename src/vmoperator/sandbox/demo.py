"""The demo: a sandbox, the mock provider, the operator and one machine."""

import json
import time
from collections.abc import Callable
from importlib import resources

import httpx
import typer

from vmoperator.api import names
from vmoperator.sandbox.cluster import sandbox
from vmoperator.sandbox.errors import SandboxError
from vmoperator.sandbox.kubectl import Kubectl
from vmoperator.sandbox.phases import GONE, Phases, State
from vmoperator.sandbox.programs import MockProcess, OperatorProcess

PATIENCE = 120

THINGS_TO_TRY = """\
  kubectl get vm
  kubectl describe vm web
  kubectl get secret,service,endpointslice
  kubectl patch vm web --type merge -p '{"spec": {"cpu": 4}}'
  kubectl patch vm web --type merge -p '{"spec": {"powerState": "Stopped"}}'
  kubectl delete vm web"""


def run(*, once: bool) -> None:
    typer.echo("Starting a Kubernetes control plane")
    with sandbox() as cluster:
        typer.echo("Starting the mock provider and the operator")
        kubectl = cluster.kubectl
        with (
            MockProcess(cluster.directory / "mock.log") as mock,
            OperatorProcess(cluster.directory / "operator.log", [], kubectl.env) as operator,
        ):

            def check() -> None:
                cluster.check()
                mock.check()
                operator.check()

            endpoint = mock.wait_listening()
            operator.wait_started()
            phases = Phases(kubectl.kubeconfig, check)
            _apply_sample(kubectl, endpoint)
            _show_until(phases, lambda state: state.ready, "become Ready")
            _show_owned(kubectl)
            if once:
                _delete_sample(kubectl, phases, endpoint)
            else:
                typer.echo(f"\nIn another terminal:\n\n{kubectl.export_line}\n\n{THINGS_TO_TRY}\n")
                typer.echo(f"The operator's log is {operator.log}. Ctrl-C ends the demo.\n")
                while True:
                    for state in phases.changes():
                        _show(state)


def _apply_sample(kubectl: Kubectl, endpoint: str) -> None:
    provider = {
        "apiVersion": names.API_VERSION,
        "kind": "ProviderConfig",
        "metadata": {"name": "default"},
        "spec": {"endpoint": endpoint},
    }
    sample = resources.files(__package__).joinpath("sample.yaml").read_text(encoding="utf-8")
    typer.echo(f"Applying a ProviderConfig for {endpoint}, and this:\n\n{sample}")
    kubectl("apply", "--filename=-", stdin=json.dumps(provider))
    kubectl("apply", "--filename=-", stdin=sample)


def _show_owned(kubectl: Kubectl) -> None:
    selector = f"--selector={names.MANAGED_BY_LABEL}={names.MANAGER}"
    typer.echo(f"\n{kubectl('get', 'virtualmachines')}")
    typer.echo(kubectl("get", "secrets,services,endpointslices", selector), nl=False)


def _delete_sample(kubectl: Kubectl, phases: Phases, endpoint: str) -> None:
    typer.echo("\nDeleting web")
    kubectl("delete", "virtualmachine", "web", "--wait=false")
    _show_until(phases, lambda state: state.phase == GONE, "go away")
    if left := httpx.get(f"{endpoint}/v1/vms", trust_env=False).json()["items"]:
        raise SandboxError(f"The object is gone, but the provider still has {left[0]['id']}.")
    typer.echo("No machine is left at the provider.")


def _show_until(phases: Phases, reached: Callable[[State], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        for state in phases.changes():
            _show(state)
            if reached(state):
                return
    raise SandboxError(f"The sample did not {what} in {PATIENCE} s.")


def _show(state: State) -> None:
    line = f"{state.name}  {state.phase:<12}  {state.message}".rstrip()
    typer.secho(line, fg="green" if state.ready else "yellow")
