"""Each case changes a source of the surface, and reads what the check makes of that."""

import copy
import sys
from importlib.machinery import ModuleSpec
from importlib.resources import files
from types import ModuleType

import pytest
import typer
import yaml

from compat import library, surface
from compat.rules import breaks
from vmoperator.api.crds import crds

GONE = object()
CRD = next(crd for crd in crds() if crd["spec"]["names"]["kind"] == "VirtualMachine")
SPEC = "spec.versions.0.schema.openAPIV3Schema.properties.spec"
PROTOCOL = yaml.safe_load((files("mockprovider") / "openapi.yaml").read_text(encoding="utf-8"))


def edited(document, path, value):
    node = document = copy.deepcopy(document)
    *steps, last = path.split(".")
    for step in steps:
        node = node[int(step) if isinstance(node, list) else step]
    if value is GONE:
        del node[last]
    else:
        node[last] = value(node[last]) if callable(value) else value
    return document


def expect(finding, old, new):
    found = list(breaks(dict(old), dict(new)))
    if finding is None:
        assert found == []
    else:
        assert found
        assert all(finding in each for each in found), found


@pytest.mark.parametrize(
    ("path", "value", "finding"),
    [
        ("properties.ports", GONE, "v1 / spec / ports: is gone"),
        ("properties.cpu.type", "string", "cpu: type lost integer"),
        ("properties.powerState.enum", ["Running"], "enum lost Stopped"),
        ("properties.image.enum", ["a"], "enum was None"),
        ("properties.powerState.default", "Stopped", "default was 'Running'"),
        ("properties.powerState.default", GONE, "default was 'Running'"),
        ("properties.image.maxLength", 10, "maxLength was 1024 and is 10"),
        ("properties.image.minLength", 3, "minLength was None"),
        ("properties.image.pattern", "^a", "pattern was None"),
        ("properties.tags.additionalProperties.maxLength", 1, "tags / *: maxLength"),
        ("properties.ports.items.properties.protocol", GONE, "[] / protocol: is gone"),
        ("properties.ports.x-kubernetes-list-type", "atomic", "list-type was 'map'"),
        ("properties.cpu.x-kubernetes-validations.0.rule", "self < 9", "new rule self < 9"),
        ("required", lambda names: [*names, "tags"], "tags: required was False"),
        ("required", [], None),
        ("properties.colour", {"type": "string", "maxLength": 1}, None),
        ("properties.gpu", {"type": "object", "required": ["a"], "properties": {"a": {}}}, None),
        ("properties.powerState.enum", lambda values: [*values, "Paused"], None),
        ("properties.image.maxLength", 2000, None),
        ("properties.image.maxLength", GONE, None),
        ("properties.image.description", "Other words.", None),
        ("properties.cpu.x-kubernetes-validations", GONE, None),
        ("properties.cpu.x-kubernetes-validations.0.message", "Other words.", None),
    ],
)
def test_a_change_to_a_field(path, value, finding):
    expect(finding, surface.of_crd(CRD), surface.of_crd(edited(CRD, f"{SPEC}.{path}", value)))


@pytest.mark.parametrize(
    ("path", "value", "finding"),
    [
        ("spec.names.shortNames", ["vm"], "shortNames lost xvm"),
        ("spec.scope", "Cluster", "scope was"),
        ("spec.versions.0.served", False, "VirtualMachine / v1: is gone"),
        ("spec.versions.0.subresources", {}, "subresource status: is gone"),
    ],
)
def test_a_change_to_a_kind(path, value, finding):
    expect(finding, surface.of_crd(CRD), surface.of_crd(edited(CRD, path, value)))


def with_member(required):
    def change(schema):
        needed = schema["required"] + ["rack"] * required
        return schema | {"required": needed, "properties": schema["properties"] | {"rack": {}}}

    return change


@pytest.mark.parametrize(
    ("path", "value", "finding"),
    [
        ("paths./v1/vms/{id}.patch", GONE, "route PATCH /v1/vms/{id}: is gone"),
        ("paths./v1/vms.post.responses.410", GONE, "reply 410: is gone"),
        ("components.parameters.Tag.name", "label", "query tag: is gone"),
        ("components.parameters.ExpectedSite.required", True, "required was False"),
        ("components.schemas.Machine.properties.name", GONE, "name: is gone"),
        ("components.schemas.Machine", with_member(required=True), "rack: is new and required"),
        ("components.schemas.Page.properties.next.type", "string", "type lost null"),
        (
            "components.responses.MachineNotFound.content.application/problem+json"
            ".schema.properties.code.const",
            "NotFound",
            "enum lost MachineNotFound",
        ),
        ("components.schemas.Machine", with_member(required=False), None),
        ("paths./v1/racks", {"get": {"responses": {"204": {}}}}, None),
    ],
)
def test_a_change_to_the_protocol(path, value, finding):
    changed = edited(PROTOCOL, path, value)
    expect(finding, surface.of_protocol(PROTOCOL), surface.of_protocol(changed))


def command(default=16, flags=("--workers",), envvar="WORKERS", most=100):
    app = typer.Typer(add_completion=False)

    @app.command()
    def run(workers: int = typer.Option(default, *flags, envvar=envvar, max=most)):
        pass

    return surface.of_command("run", typer.main.get_command(app))


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"flags": ["--threads"]}, "run / --workers: is gone"),
        ({"envvar": "THREADS"}, "variables lost WORKERS"),
        ({"default": 8}, "default was 16 and is 8"),
        ({"most": 50}, "maximum was 100 and is 50"),
        (
            {"flags": ["--threads", "--workers"], "envvar": ["THREADS", "WORKERS"], "most": 200},
            None,
        ),
    ],
)
def test_a_change_to_a_flag(change, finding):
    expect(finding, command(), command(**change))


@pytest.mark.parametrize(
    ("facts", "finding"),
    [
        ({"labels": ["name"]}, "labels lost controller"),
        ({"kind": "counter"}, "kind was 'gauge'"),
        ({"labels": ["name", "controller", "priority"]}, None),
    ],
)
def test_a_change_to_a_metric(facts, finding):
    old, name = surface.current(), "metric workqueue_depth"
    expect(finding, old, old | {name: old[name] | facts})


MODULE = """
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Protocol

Phase = Literal["Up", "Down"]

class Can(StrEnum):
    RESIZE = "resize"

class Failure(Exception): ...

@dataclass
class Machine:
    id: str
    cpu: int = 1

class Driver(Protocol):
    async def get(self, id: str) -> Machine | None: ...

def check(driver: Driver, *, timeout: float = 5): ...

__all__ = ["Phase", "Can", "Failure", "Machine", "Driver", "check"]
"""


@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        (', "check"]', "]", "name sample.check: is gone"),
        ('"Up", "Down"', '"Up"', "type lost 'Down'"),
        ('"resize"', '"grow"', "value was 'resize'"),
        ("Failure(Exception)", "Failure(BaseException)", "bases lost Exception"),
        ("cpu: int = 1", "zone: str = ''\n    cpu: int = 1", "passedBy lost position 1"),
        ("timeout: float = 5", "timeout: float = 9", "default was 5"),
        ("timeout: float = 5", "timeout: float = 5, zone: str", "(zone): is new and required"),
        ("async def get", "def get", "async was True"),
        ("Machine | None", "Machine", "returns was"),
        ("self, id: str", "self, id: str, fresh: bool = False", "(fresh): is new and required"),
        ("(Protocol):", "(Protocol):\n    def close(self): ...", "close: is new and required"),
        ("cpu: int = 1", "cpu: int = 1\n    zone: str = ''", None),
        ("timeout: float = 5", "timeout: float | None = 5, zone: str = ''", None),
        ('"Up", "Down"', '"Up", "Down", "Paused"', None),
    ],
)
def test_a_change_to_a_library(old, new, finding, monkeypatch):
    def of_source(source):
        monkeypatch.setitem(sys.modules, "sample", module := ModuleType("sample"))
        module.__spec__ = ModuleSpec("sample", None)
        exec(source, vars(module))
        return dict(library.of_module("sample"))

    assert old in MODULE
    expect(finding, of_source(MODULE), of_source(MODULE.replace(old, new)))


def test_the_surface_covers_each_source():
    assert surface.current().keys() >= {
        "kind ProviderConfig / v1 / status / orphanCount",
        "command vmoperator / run / --no-leader-elect",
        "command vmoperator / mock / --state",
        "metric leader_election_master_status",
        "route DELETE /v1/creates/{key} / reply 200 / machine / memoryMiB",
        "chart values / watchNamespaces / []",
        "name vmoperator.driver.Driver / create / (blueprint)",
        "name vmoperator.conformance.Subject",
    }
