"""How things stand in a namespace and at its provider, in a form that two runs can compare."""

import base64
import difflib
import json
import re

import yaml

from e2e.harness.samples import PLAIN_KINDS
from vmoperator.api import names

KINDS = ("VirtualMachine", "VirtualMachineSnapshot", "VirtualMachineRestore", "ProviderConfig")
KINDS += ("VirtualMachineVolume", "VirtualMachineImage")
KINDS += ("Secret", "Service", "EndpointSlice", *(each.kind.kind for each in PLAIN_KINDS))
# These count or date the writes, and a crash may change how many there are.
_HISTORY = {
    "creationTimestamp",
    "generation",
    "lastTransitionTime",
    "managedFields",
    "resourceVersion",
}


_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
# A Secret's resourceVersion or its hash, also within the text of an intent.
_VERSION = re.compile(r'(userDataVersion\\?": ?\\?"| secret=)\w+')


def snapshot(kube, backend, earlier):
    """The state, and the ids in it. `earlier` has those that earlier stages ended with."""
    objects = {kind: kube.list(kind) for kind in KINDS}
    machines, others = backend.machines(), getattr(backend, "others", dict)()
    ids = {each["id"] for resources in (machines, *others.values()) for each in resources}
    state = normalise(kube.namespace, objects, machines, backend.created(), earlier, **others)
    return state | getattr(backend, "totals", dict)(), ids


def normalise(namespace, objects, machines, created, earlier=(), **others):
    """Each random value gives way to a name for its source, so a wrong reference still shows."""
    machines, others = _by_name(machines), {k: _by_name(found) for k, found in others.items()}
    state = {"machines": machines, "machines ever created": created} | others
    # Without this, a resource that was replaced would pass for the first.
    resources = (each for found in (machines, *others.values()) for each in found)
    state["new"] = [each["id"] for each in resources if each["id"] not in earlier]
    aliases = {namespace: "namespace"} | dict.fromkeys(earlier, "id of one that is gone")
    for plural, resources in others.items():
        for number, resource in enumerate(resources):
            aliases[resource["id"]] = f"id of {plural} {number}"
            if token := resource["tags"].get(names.TOKEN_TAG):
                aliases[token] = f"token of {plural} {number}"
    for number, machine in enumerate(machines):
        aliases[machine["id"]] = f"id of machine {number}"
        if token := machine["tags"].get(names.TOKEN_TAG):
            aliases[token] = f"token of machine {number}"
        for key in filter(None, machine.get("hostKeys", ())):
            aliases[key] = f"host key of machine {number}"
        for index, address in enumerate(machine["addresses"]):
            aliases[address["address"]] = f"address {index} of machine {number}"
        for index, taken in enumerate(machine.get("snapshots", ())):
            aliases[taken["id"]] = f"id of snapshot {index}"
            aliases[taken["tags"][names.TOKEN_TAG]] = f"token of snapshot {index}"
        for index, record in enumerate(machine.get("restores", ())):
            aliases[record] = f"restore {index}"
    for kind, found in objects.items():
        state[kind] = {obj["metadata"]["name"]: _comparable(kind, obj) for obj in found}
        for obj in found:
            aliases[obj["metadata"]["uid"]] = f"uid of {kind} {obj['metadata']['name']}"
            # One that waits has a token, which no resource has yet.
            if intent := obj["metadata"].get("annotations", {}).get(names.INTENT_ANNOTATION):
                aliases.setdefault(json.loads(intent)["token"], f"unused token of a {kind}")

    text = _VERSION.sub(r"\1<version>", _TIME.sub("<time>", json.dumps(state)))
    for value in sorted(aliases, key=len, reverse=True):
        text = text.replace(value, f"<{aliases[value]}>")
    return json.loads(text, object_hook=lambda d: {k: d[k] for k in d if k not in _HISTORY})


def _by_name(resources):
    return sorted(resources, key=lambda each: each["tags"].get(names.NAME_TAG, ""))


def _comparable(kind, obj):
    if kind == "Secret":
        return obj | {"data": {k: base64.b64decode(v).decode() for k, v in obj["data"].items()}}
    if kind == "ProviderConfig":  # Its spec is ours, and names a port that differs in each run.
        return obj | {"spec": None}
    return obj


def difference(expected, found):
    lines = (yaml.safe_dump(state).splitlines() for state in (expected, found))
    return "\n".join(difflib.unified_diff(*lines, "without a fault", "with the crash", lineterm=""))
