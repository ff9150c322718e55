"""Generates the CustomResourceDefinitions from the models."""

import yaml

from vmoperator.api import names
from vmoperator.api.base import Json, Resource
from vmoperator.api.clusterproviderconfig import ClusterProviderConfig
from vmoperator.api.pool import VirtualMachinePool
from vmoperator.api.providerconfig import ProviderConfig
from vmoperator.api.snapshots import (
    VirtualMachineRestore,
    VirtualMachineSnapshot,
    VirtualMachineSnapshotSchedule,
)
from vmoperator.api.virtualmachine import VirtualMachine

OLDEST_KUBERNETES = "1.31"
"""The validation rules use CEL's functions for IP addresses, which an older API server refuses."""


def _column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


_READY = '.status.conditions[?(@.type=="Ready")]'
_CONDITION = [_column("Ready", f"{_READY}.status"), _column("Reason", f"{_READY}.reason")]
_PHASE = _column("Phase", ".status.phase")
_ID = _column("Id", ".status.id", wide=True)
_MACHINE = _column("VirtualMachine", ".spec.virtualMachineRef")
_AGE = _column("Age", ".metadata.creationTimestamp", "date")
_MESSAGE = _column("Message", f"{_READY}.message", wide=True)
_PROVIDER = [
    _column("Type", ".spec.type"),
    _column("Endpoint", ".spec.endpoint"),
    *_CONDITION,
    _column("Orphans", ".status.orphanCount", "integer"),
    _AGE,
    _column("Site", ".status.site", wide=True),
    _MESSAGE,
]


def crds() -> list[Json]:
    return [
        _crd(ProviderConfig, short_names=["vmpc"], columns=_PROVIDER),
        _crd(ClusterProviderConfig, short_names=["vmcpc"], columns=_PROVIDER),
        _crd(
            VirtualMachine,
            short_names=["vm", "xvm"],
            columns=[
                _PHASE,
                *_CONDITION,
                _column("Address", ".status.addresses[0].address"),
                _column("CPU", ".spec.cpu", "integer"),
                _column("Memory", ".spec.memory"),
                _AGE,
                _column("Type", ".status.instanceType", wide=True),
                _column("Image", ".spec.image", wide=True),
                _column("Provider", ".spec.providerRef", wide=True),
                _ID,
                _MESSAGE,
            ],
        ),
        _crd(
            VirtualMachineSnapshot,
            short_names=["xvmsnap"],
            columns=[_MACHINE, _PHASE, *_CONDITION, _AGE, _ID, _MESSAGE],
        ),
        _crd(
            VirtualMachineSnapshotSchedule,
            short_names=["xvmschedule"],
            columns=[
                _MACHINE,
                _column("Schedule", ".spec.schedule"),
                _column("Keep", ".status.keep", "integer"),
                *_CONDITION,
                _column("Last", ".status.lastSnapshot"),
                _AGE,
                _column("Next", ".status.nextScheduleTime", wide=True),
                _MESSAGE,
            ],
        ),
        _crd(
            VirtualMachineRestore,
            short_names=["xvmrestore"],
            columns=[_column("Snapshot", ".spec.snapshotRef"), _PHASE, *_CONDITION, _AGE, _MESSAGE],
        ),
        _scalable(
            _crd(
                VirtualMachinePool,
                short_names=["xvmpool"],
                columns=[
                    _column("Desired", ".spec.replicas", "integer"),
                    _column("Available", ".status.readyReplicas", "integer"),
                    _column("Updated", ".status.updatedReplicas", "integer"),
                    *_CONDITION,
                    _AGE,
                    _column("Service", ".status.serviceName", wide=True),
                    _MESSAGE,
                ],
            )
        ),
    ]


def to_yaml(*documents: Json) -> str:
    return yaml.dump_all(
        documents, Dumper=_NoAliases, sort_keys=False, explicit_start=True, width=100
    )


class _NoAliases(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _crd(model: type[Resource], short_names: list[str], columns: list[Json]) -> Json:
    kind = model.__name__
    plural = f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{names.GROUP}"},
        "spec": {
            "group": names.GROUP,
            "scope": "Cluster" if model is ClusterProviderConfig else "Namespaced",
            "names": {
                "kind": kind,
                "listKind": f"{kind}List",
                "plural": plural,
                "singular": kind.lower(),
                "shortNames": short_names,
                "categories": [names.MANAGER],
            },
            "versions": [
                {
                    "name": names.VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": _root_schema(model)},
                }
            ],
        },
    }


def _scalable(crd: Json) -> Json:
    crd["spec"]["versions"][0]["subresources"]["scale"] = {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.selector",
    }
    return crd


def _root_schema(model: type[Resource]) -> Json:
    source = model.model_json_schema()
    root = _structural(source, source.pop("$defs"))
    spec, status = root["properties"]["spec"], root["properties"]["status"]
    # Without this, tools take an object that the operator has not seen yet for a healthy one.
    status["default"] = {"observedGeneration": -1}
    # It has one writer, and the API server spends much of a write on each field's manager.
    status["x-kubernetes-map-type"] = "atomic"
    root["required"] = ["spec"]
    root["properties"] = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
        "spec": spec,
        "status": status,
    }
    return root


def _structural(node: Json, definitions: Json) -> Json:
    """Reduce pydantic's JSON Schema to the subset that Kubernetes accepts."""
    node = {key: value for key, value in node.items() if key != "title"}
    if "anyOf" in node:  # `X | None`: Kubernetes leaves the field out instead
        (option,) = (o for o in node.pop("anyOf") if o != {"type": "null"})
        return _structural(option | node, definitions)
    if "$ref" in node:
        target = definitions[node.pop("$ref").rpartition("/")[2]]
        return _structural(target | node, definitions)
    if node.get("additionalProperties") is True:
        node["x-kubernetes-preserve-unknown-fields"] = node.pop("additionalProperties")
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if node.get("default") in (None, [], {}):
        node.pop("default", None)
    if "description" in node:
        node["description"] = " ".join(node["description"].split())
    if "properties" in node:
        node["properties"] = {k: _structural(v, definitions) for k, v in node["properties"].items()}
    for child in ("items", "additionalProperties"):
        if child in node:
            node[child] = _structural(node[child], definitions)
    return node
