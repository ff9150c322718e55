"""Compares an owned object with the one that is wanted, and says whose it is."""

from typing import Any

from vmoperator.api import names
from vmoperator.api.base import Json
from vmoperator.api.virtualmachine import VirtualMachine


def belongs_to(found: Json, vm: VirtualMachine) -> bool:
    controller = _controller(found)
    if controller and controller["uid"] == vm.metadata.uid:
        return True
    # Backup tools strip the reference, or keep one to the object as it was before the restore.
    free = controller is None or _names_a_vm(controller) == vm.metadata.name
    return free and _annotations(found).get(names.OWNER_ANNOTATION) == str(vm.key)


def claimants(found: Json) -> set[str]:
    """The names of the objects that may care about a change to this one."""
    annotated = _annotations(found).get(names.OWNER_ANNOTATION, "").partition("/")[2]
    controller = _controller(found)
    return {name for name in (annotated, controller and _names_a_vm(controller)) if name}


def matches(found: Json, wanted: Json) -> bool:
    """Others may add labels, annotations and owners; the server adds defaults to a spec."""
    has, wants = found["metadata"], wanted["metadata"]
    content = (
        _same(found.get(key), value)
        if key != "spec"
        else all(_same(found.get("spec", {}).get(k), v) for k, v in value.items())
        for key, value in wanted.items()
        if key != "metadata"
    )
    return (
        all(content)
        and all(wants[k].items() <= has.get(k, {}).items() for k in ("labels", "annotations"))
        and wants["ownerReferences"][0] in has.get("ownerReferences", [])
    )


def repaired(found: Json, wanted: Json) -> Json:
    """The wanted object, to PUT over the found one. It keeps what others added to the metadata."""
    has, wants = found["metadata"], wanted["metadata"]
    (owner,) = wants["ownerReferences"]
    others = [
        reference
        for reference in has.get("ownerReferences", [])
        if not reference.get("controller") and reference["uid"] != owner["uid"]
    ]
    merged = {k: has.get(k, {}) | wants[k] for k in ("labels", "annotations")}
    return wanted | {"metadata": has | merged | {"ownerReferences": [owner, *others]}}


def _same(found: Any, wanted: Any) -> bool:
    # The server leaves out what is empty.
    return bool((found or None) == (wanted or None))


def _annotations(found: Json) -> dict[str, str]:
    return found["metadata"].get("annotations") or {}


def _controller(found: Json) -> Json | None:
    references = found["metadata"].get("ownerReferences", [])
    return next((r for r in references if r.get("controller")), None)


def _names_a_vm(reference: Json) -> str | None:
    is_vm = (reference["apiVersion"], reference["kind"]) == (names.API_VERSION, "VirtualMachine")
    return reference["name"] if is_vm else None
