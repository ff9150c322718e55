"""The demo: a sandbox, a provider, the operator and one machine."""

import json
import time
from collections.abc import Callable

import typer

from vmoperator.api import names
from vmoperator.sandbox.cluster import sandbox
from vmoperator.sandbox.demo_providers import DemoProvider, Opener, connection
from vmoperator.sandbox.errors import SandboxError
from vmoperator.sandbox.kubectl import Kubectl
from vmoperator.sandbox.phases import GONE, Phases, State
from vmoperator.sandbox.programs import OperatorProcess

TIMEOUT = 120

THINGS_TO_TRY = """\
  kubectl get vm
  kubectl vm status
  kubectl describe vm web
  kubectl get secret,service,endpointslice
  kubectl patch vm web --type merge -p '{"spec": {"cpu": 4}}'
  kubectl patch vm web --type merge -p '{"spec": {"powerState": "Stopped"}}'
  kubectl delete vm web"""


def run(open_provider: Opener, once: bool) -> None:
    typer.echo("Starting a Kubernetes control plane")
    with sandbox() as cluster, open_provider(cluster.directory) as provider:
        typer.echo("Starting the operator")
        kubectl = cluster.kubectl
        log = cluster.directory / "operator.log"
        with OperatorProcess(log, provider.operator_flags, kubectl.env) as operator:

            def check() -> None:
                cluster.check()
                provider.process.check()
                operator.check()

            operator.wait_started()
            phases = Phases(kubectl.kubeconfig, check)
            _apply_sample(kubectl, provider)
            _show_until(phases, lambda state: state.ready, "become Ready")
            _show_owned(kubectl)
            logins = "".join(f"  {command}\n" for command in provider.visit(kubectl))
            if once:
                _delete_sample(kubectl, phases, provider)
            else:
                typer.echo(f"\nIn another terminal:\n\n{kubectl.export_line(*provider.programs)}\n")
                typer.echo(f"{logins}{THINGS_TO_TRY}\n")
                typer.echo(f"The operator's log is {operator.log}. Ctrl-C ends the demo.\n")
                while True:
                    for state in phases.changes():
                        _show(state)


def _apply_sample(kubectl: Kubectl, provider: DemoProvider) -> None:
    endpoint = provider.spec["endpoint"]
    typer.echo(f"Applying a ProviderConfig for {endpoint}, and this:\n\n{provider.sample}")
    for obj in connection(provider):
        kubectl("apply", "--filename=-", stdin=json.dumps(obj))
    kubectl("apply", "--filename=-", stdin=provider.sample)


def _show_owned(kubectl: Kubectl) -> None:
    selector = f"--selector={names.MANAGED_BY_LABEL}={names.MANAGER}"
    typer.echo(f"\n{kubectl('get', 'virtualmachines')}")
    typer.echo(kubectl("get", "secrets,services,endpointslices", selector), nl=False)


def _delete_sample(kubectl: Kubectl, phases: Phases, provider: DemoProvider) -> None:
    typer.echo("\nDeleting web")
    kubectl("delete", "virtualmachine", "web", "--wait=false")
    _show_until(phases, lambda state: state.phase == GONE, "go away")
    if left := provider.leftovers():
        raise SandboxError(f"The object is gone, but the provider still has {', '.join(left)}.")
    typer.echo("No machine is left at the provider.")


def _show_until(phases: Phases, reached: Callable[[State], bool], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT
    while time.monotonic() < deadline:
        for state in phases.changes():
            _show(state)
            if reached(state):
                return
    raise SandboxError(f"The sample did not {what} in {TIMEOUT} s.")


def _show(state: State) -> None:
    line = f"{state.name}  {state.phase:<12}  {state.message}".rstrip()
    typer.secho(line, fg="green" if state.ready else "yellow")
