"""Create tokens, and the intent that records one.

A token reads `<owner>-<lineage>-<attempt>`. The first part ties it to one owner, so a forged
annotation cannot replay or cancel someone else's create. The second depends on the object's UID and
the machine being replaced, so a lost annotation can be worked out again.
"""

import hashlib
from functools import lru_cache

from pydantic import ValidationError

from vmoperator.api import names
from vmoperator.api.base import Key, Resource
from vmoperator.api.machine import Owner
from vmoperator.api.snapshots import VirtualMachineSnapshot
from vmoperator.api.virtualmachine import Intent, VirtualMachine

MAX_TOKEN = 64
_REMEMBERED = 64
"""Each step of a reconcile asks the same again. Few, since an annotation can be large."""


def digest(*parts: str, length: int) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:length]


def first_intent(
    obj: Resource, owner: Owner, config: Key, site: str, machine: str | None
) -> Intent:
    token = first_token(owner, obj.metadata.uid)
    return Intent(
        **owner._asdict(),
        token=token,
        provider_ref=config.name,
        provider_kind="ProviderConfig" if config.namespace else "ClusterProviderConfig",
        site=site,
        machine=machine,
    )


def first_token(owner: Owner, uid: str, replacing: str | None = None) -> str:
    return f"{_prefix(owner)}{digest(*owner, uid, replacing or '', length=24)}-0"


def next_token(spent: str, owner: Owner, uid: str, replacing: str | None) -> str:
    first = first_token(owner, uid, replacing)
    lineage, _, attempt = spent.rpartition("-")
    if first == f"{lineage}-0" and attempt.isdecimal():
        return f"{lineage}-{int(attempt) + 1}"
    return first


@lru_cache(_REMEMBERED)
def _prefix(owner: Owner) -> str:
    return f"{digest(*owner, length=24)}-"


@lru_cache(_REMEMBERED)
def read_intent(annotation: str | None) -> Intent | None:
    """The intent in an annotation, whoever it names. Users can write anything there."""
    if annotation is None:
        return None
    try:
        return Intent.model_validate_json(annotation)
    except ValidationError:
        return None


def annotated_intent(obj: Resource) -> Intent | None:
    return read_intent(obj.metadata.annotations.get(names.INTENT_ANNOTATION))


def is_own(intent: Intent | None, owner: Owner) -> bool:
    if intent is None or intent.owner != owner:
        return False
    token = intent.token
    well_formed = len(token) <= MAX_TOKEN and token.isascii() and token.replace("-", "").isalnum()
    return well_formed and token.startswith(_prefix(owner))


def own_intent(
    obj: VirtualMachine | VirtualMachineSnapshot, owner: Owner, dropped: Intent | None = None
) -> Intent | None:
    """The annotation's intent, else the one just dropped from it, else its copy in status."""
    known = (annotated_intent(obj), dropped, obj.status.intent)
    return next((intent for intent in known if is_own(intent, owner)), None)


def recorded_id(vm: VirtualMachine, owner: Owner) -> str | None:
    """The machine that status names, unless that status came with a copy of another object."""
    copied = vm.status.intent is not None and vm.status.intent.owner != owner
    return None if copied else vm.status.id


def provider_in_use(vm: VirtualMachine, owner: Owner, dropped: Intent | None = None) -> Key:
    """The ProviderConfig that may hold a machine, which an edit of the spec does not move."""
    intent = own_intent(vm, owner, dropped)
    return intent.config if intent else vm.config
