"""Which changes to a surface break its users. What is not known to be safe counts as a break."""

from collections.abc import Iterator
from typing import Any

Facts = dict[str, Any]
Item = tuple[str, Facts]
Surface = dict[str, Facts]

# Lists that may grow.
OFFERS = {"bases", "categories", "labels", "passedBy", "shortNames", "variables"}
# Lists that may grow, or go: with none, anything is allowed.
CHOICES = {"enum", "type"}
CEILINGS = {"maximum", "maxItems", "maxLength", "maxProperties"}
FLOORS = {"minimum", "minItems", "minLength", "minProperties"}
# What may be dropped, but neither added nor changed.
DEMANDS = {"format", "pattern", "required"}


def breaks(old: Surface, new: Surface) -> Iterator[str]:
    for name, facts in old.items():
        if name in new:
            for fact in sorted(facts.keys() | new[name].keys()):
                for problem in _problems(fact, facts.get(fact), new[name].get(fact)):
                    yield f"{name}: {problem}"
        elif _parent(name) in new or _parent(name) not in old:
            yield f"{name}: is gone"
    for name, facts in new.items():
        if name not in old and _parent(name) in old and facts.get("required"):
            yield f"{name}: is new and required"


def _parent(name: str) -> str:
    return name.rpartition(" / ")[0]


def _problems(fact: str, old: Any, new: Any) -> list[str]:
    if fact == "rules":
        return [f"has the new rule {rule}" for rule in new or () if rule not in (old or ())]
    if fact in OFFERS or (fact in CHOICES and old is not None and new is not None):
        return [f"{fact} lost {each}" for each in old or () if each not in (new or ())]
    if old == new or _widened(fact, old, new):
        return []
    return [f"{fact} was {old!r} and is {new!r}"]


def _widened(fact: str, old: Any, new: Any) -> bool:
    if fact in DEMANDS | CHOICES:
        return not new
    if fact in CEILINGS:
        return new is None or (old is not None and new > old)
    if fact in FLOORS:
        return new is None or (old is not None and new < old)
    return False
