"""The life that is swept: what the user does, and when the operator has finished with it."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.kube import condition

RESIZED = {"cpu": 4, "memory": "8Gi"}


@dataclass(frozen=True)
class Stage:
    name: str
    begin: Callable
    """Takes a Kube and a Backend."""
    done: Callable
    """Takes a snapshot."""


def _connect(kube, backend):
    for obj in backend.connection():
        kube.create(obj)


def _ready(state, kind, generation):
    return any(
        condition(obj).get("status") == "True" and obj["status"]["observedGeneration"] == generation
        for obj in state[kind].values()
    )


def _running(state, generation):
    one = len(state["machines"]) == state["machines ever created"] == 1
    return one and _ready(state, "VirtualMachine", generation)


def _nothing_left(state):
    if any(state[what] for what in ("machines", "VirtualMachine", "Service", "EndpointSlice")):
        return False
    kept = [
        obj["metadata"] for kind in ("ProviderConfig", "Secret") for obj in state[kind].values()
    ]
    return not any("finalizers" in each or "ownerReferences" in each for each in kept)


def _name(backend):
    return backend.virtual_machine()["metadata"]["name"]


STAGES = (
    Stage("connect", _connect, lambda state: _ready(state, "ProviderConfig", 1)),
    Stage(
        "create",
        lambda kube, backend: kube.create(backend.virtual_machine()),
        lambda state: _running(state, generation=1),
    ),
    Stage(
        "resize",
        lambda kube, backend: kube.patch("VirtualMachine", _name(backend), {"spec": RESIZED}),
        lambda state: _running(state, generation=2),
    ),
    Stage(
        "delete",
        lambda kube, backend: kube.delete("VirtualMachine", _name(backend)),
        _nothing_left,
    ),
)
