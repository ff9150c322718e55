"""What the Python baselines write: the same as VMOperator does."""

from base64 import b64encode
from datetime import UTC, datetime

FINALIZER = "compute.example.com/vm-cleanup"


def status(meta, machine):
    phase = machine["phase"]
    ready = {
        "type": "Ready",
        "status": str(phase == "Running"),
        "reason": phase,
        "message": f"The machine is {phase}.",
        "observedGeneration": meta["generation"],
        "lastTransitionTime": _now(),
    }
    return {
        "phase": phase,
        "id": machine["id"],
        "addresses": machine["addresses"],
        "observedGeneration": meta["generation"],
        "conditions": [ready],
    }


def event(meta, phase):
    return {
        "metadata": {"name": f"{meta['name']}.{phase.lower()}"},
        "involvedObject": _reference(meta) | {"namespace": meta["namespace"]},
        "type": "Normal",
        "reason": phase,
        "message": f"The machine is {phase}.",
        "source": {"component": "baseline"},
        "firstTimestamp": _now(),
        "lastTimestamp": _now(),
        "count": 1,
    }


def secret(meta, machine):
    values = {"id": machine["id"], "host": machine["addresses"][0]["address"], "port": "22"}
    return {
        "metadata": _owned(meta, "-connection", {"compute.example.com/secret": "connection"}),
        "data": {key: b64encode(value.encode()).decode() for key, value in values.items()},
    }


def service(meta):
    return {"metadata": _owned(meta, "-vm", {}), "spec": {"clusterIP": "None"}}


def endpoint_slice(meta, machine):
    labels = {
        "kubernetes.io/service-name": f"{meta['name']}-vm",
        "endpointslice.kubernetes.io/managed-by": "vmoperator",
    }
    addresses = [address["address"] for address in machine["addresses"]]
    return {
        "metadata": _owned(meta, "-vm-ipv4", labels),
        "addressType": "IPv4",
        "endpoints": [{"addresses": addresses, "conditions": {"ready": True, "serving": True}}],
    }


def _owned(meta, suffix, labels):
    return {
        "name": meta["name"] + suffix,
        "labels": labels | {"app.kubernetes.io/managed-by": "vmoperator"},
        "annotations": {"compute.example.com/owner": f"{meta['namespace']}/{meta['name']}"},
        "ownerReferences": [_reference(meta) | {"controller": True}],
    }


def _reference(meta):
    kind = {"apiVersion": "compute.example.com/v1", "kind": "VirtualMachine"}
    return kind | {"name": meta["name"], "uid": meta["uid"]}


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
