"""Everything that users may depend on, as a flat table of items and their facts.

An item's name is its parent's, then " / " and its own.
"""

import json
import tomllib
from collections.abc import Iterator
from enum import Enum
from importlib.resources import files
from pathlib import Path
from typing import Any, get_type_hints

import typer
import yaml

from compat import library
from compat.rules import Item, Surface
from vmoperator.api.base import Json
from vmoperator.api.crds import crds
from vmoperator.cli.main import app
from vmoperator.metrics.scrape import DECLARED

ROOT = Path(__file__).parent.parent
CHART = ROOT / "config/chart"
LIBRARIES = ("vmoperator.driver", "vmoperator.conformance")

_METHODS = ("get", "post", "put", "patch", "delete")
_NOT_FACTS = {"description", "examples", "title", "$schema", "$defs", "definitions"}


def current() -> Surface:
    protocol = yaml.safe_load((files("mockprovider") / "openapi.yaml").read_text(encoding="utf-8"))
    values = json.loads((CHART / "values.schema.json").read_text(encoding="utf-8"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    items = [
        *((f"program {name}", {}) for name in project["scripts"]),
        *(item for crd in crds() for item in of_crd(crd)),
        *of_command("command vmoperator", typer.main.get_command(app)),
        *((f"metric {n}", {"kind": m.type, "labels": list(m.labels)}) for n, m in DECLARED.items()),
        *of_protocol(protocol),
        *_schema("chart values", _resolved(values, values)),
        *(item for module in LIBRARIES for item in library.of_module(module)),
    ]
    return dict(items)


def of_crd(crd: Json) -> Iterator[Item]:
    spec = crd["spec"]
    name = f"kind {spec['names']['kind']}"
    yield name, {"group": spec["group"], "scope": spec["scope"], **spec["names"]}
    for version in filter(lambda version: version["served"], spec["versions"]):
        where = f"{name} / {version['name']}"
        yield from _schema(where, version["schema"]["openAPIV3Schema"])
        for subresource, facts in version.get("subresources", {}).items():
            yield f"{where} / subresource {subresource}", facts


def of_command(name: str, command: Any) -> Iterator[Item]:
    yield name, {}
    hints = get_type_hints(command.callback) if command.callback else {}
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    for parameter in command.params:
        hint = hints.get(parameter.name)
        variables = parameter.envvar or []
        facts = {
            "required": parameter.required,
            "variables": [variables] if isinstance(variables, str) else list(variables),
            "default": library.plain(parameter.default),
            "minimum": parameter.min,
            "maximum": parameter.max,
        }
        if isinstance(hint, type) and issubclass(hint, Enum):
            facts["enum"] = [member.value for member in hint]
        elif hint:
            facts["type"] = library.types(hint)
        facts = {key: value for key, value in facts.items() if value is not None}
        if parameter in arguments:
            yield f"{name} / argument {arguments.index(parameter) + 1}", facts
        else:
            yield from ((f"{name} / {o}", facts) for o in parameter.opts + parameter.secondary_opts)
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from of_command(f"{name} / {word}", subcommand)


def of_protocol(document: Json) -> Iterator[Item]:
    for path, route in _resolved(document["paths"], document).items():
        for method in filter(route.__contains__, _METHODS):
            name, operation = f"route {method.upper()} {path}", route[method]
            yield name, {}
            for each in (*route.get("parameters", ()), *operation.get("parameters", ())):
                where = f"{name} / {each['in']} {each['name']}"
                yield from _schema(where, each["schema"], each.get("required", False))
            bodies = {f"reply {code}": body for code, body in operation["responses"].items()}
            for part, body in ({"request": operation.get("requestBody")} | bodies).items():
                if body is not None:
                    content: Json = next(iter(body.get("content", {}).values()), {})
                    schema = content.get("schema", {})
                    yield from _schema(f"{name} / {part}", schema, body.get("required", False))


def _schema(name: str, node: Json, required: bool = False) -> Iterator[Item]:
    facts = {key: value for key, value in node.items() if key not in _NOT_FACTS}
    types: list[str] = []
    for option in (*facts.pop("oneOf", ()), *facts.pop("anyOf", ()), dict(facts)):
        given = option.get("type", [])
        types += [given] if isinstance(given, str) else given
        facts = {key: value for key, value in option.items() if key not in _NOT_FACTS} | facts
    if types:
        facts["type"] = sorted(set(types))
    if "const" in facts:
        facts["enum"] = [facts.pop("const")]
    if rules := facts.pop("x-kubernetes-validations", None):
        facts["rules"] = [rule["rule"] for rule in rules]

    needed = facts.pop("required", ())
    children = dict(facts.pop("properties", {}))
    for keyword, child in (("items", "[]"), ("additionalProperties", "*")):
        if isinstance(facts.get(keyword), dict):
            children[child] = facts.pop(keyword)
    yield name, facts | {"required": required}
    for child, schema in children.items():
        yield from _schema(f"{name} / {child}", schema, child in needed)


def _resolved(node: Any, document: Json) -> Any:
    """With every $ref replaced, so that renaming a component changes nothing."""
    if isinstance(node, list):
        return [_resolved(each, document) for each in node]
    if not isinstance(node, dict):
        return node
    own = {key: _resolved(value, document) for key, value in node.items() if key != "$ref"}
    if "$ref" not in node:
        return own
    target = document
    for step in node["$ref"].split("/")[1:]:
        target = target[step]
    return _merged(_resolved(target, document), own)


def _merged(base: Any, more: Any) -> Any:
    if isinstance(base, dict) and isinstance(more, dict):
        return base | {key: _merged(base.get(key), value) for key, value in more.items()}
    return more
