"""The surface of a Python module: the names in `__all__`, with their members and signatures."""

import inspect
import re
from collections.abc import Iterator
from enum import Enum
from importlib import import_module
from importlib.util import find_spec
from types import UnionType
from typing import Any, Literal, Protocol, Union, get_args, get_origin

from compat.rules import Facts, Item


def of_module(name: str) -> Iterator[Item]:
    if find_spec(name) is None:
        return
    module = import_module(name)
    for export in module.__all__:
        yield from _item(f"name {name}.{export}", getattr(module, export))


def types(annotation: Any) -> list[str]:
    """The members of a union or Literal, without their modules, so that code may move."""
    if get_origin(annotation) in (Union, UnionType):
        return sorted(name for member in get_args(annotation) for name in types(member))
    if get_origin(annotation) is Literal:
        return sorted(map(repr, get_args(annotation)))
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return [re.sub(r"\b(\w+\.)+(?=[A-Za-z])", "", text).replace("NoneType", "None")]


def plain(value: Any) -> Any:
    """The value, if JSON can hold it as a scalar; else None."""
    value = value.value if isinstance(value, Enum) else value
    return value if isinstance(value, str | int | float) else None


def _item(name: str, value: Any, required: bool = False) -> Iterator[Item]:
    if get_origin(value):
        yield name, {"type": types(value)}
    elif isinstance(value, type):
        yield from _class(name, value)
    elif inspect.isroutine(value):
        facts: Facts = {"required": required, "async": inspect.iscoroutinefunction(value)}
        signature = inspect.signature(value)
        if signature.return_annotation is not signature.empty:
            facts["returns"] = types(signature.return_annotation)
        yield name, facts
        yield from _parameters(name, signature, required)
    else:
        yield name, {} if plain(value) is None else {"value": plain(value)}


def _class(name: str, cls: type) -> Iterator[Item]:
    package = cls.__module__.partition(".")[0]
    bases = [base for base in cls.__mro__[1:] if not base.__name__.startswith("_")]
    yield name, {"bases": [base.__name__ for base in bases]}
    # Users implement a protocol, so whatever is added to one is demanded of them.
    protocol = Protocol in cls.__bases__
    ours = [base for base in cls.__mro__ if base.__module__.partition(".")[0] == package]
    for member in sorted({key for base in ours for key in vars(base) if key[0] != "_"}):
        value = getattr(cls, member, None)
        if inspect.isroutine(value) or isinstance(value, Enum):
            yield from _item(f"{name} / {member}", value, protocol)
        else:
            yield f"{name} / {member}", {"required": protocol}
    if protocol or issubclass(cls, Enum):
        return
    try:
        signature = inspect.signature(cls)
    except ValueError:  # It has only the constructor of a built-in class.
        return
    yield from _parameters(name, signature, required=False)


def _parameters(name: str, signature: inspect.Signature, required: bool) -> Iterator[Item]:
    for position, parameter in enumerate(signature.parameters.values()):
        many = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ways = [f"position {position}"] if parameter.kind < parameter.KEYWORD_ONLY else []
        ways += ["keyword"] if parameter.kind is not parameter.POSITIONAL_ONLY else []
        facts: Facts = {
            "required": required or (parameter.default is parameter.empty and not many),
            "passedBy": ways,
        }
        if plain(parameter.default) is not None:
            facts["default"] = plain(parameter.default)
        if parameter.annotation is not parameter.empty:
            facts["type"] = types(parameter.annotation)
        yield f"{name} / ({parameter.name})", facts
