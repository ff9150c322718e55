"""What controllers share. Tests put fakes and virtual time behind the same fields."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import ValidationError

from vmoperator.api.base import Json, Key, Status
from vmoperator.core import messages
from vmoperator.core.owned import Network
from vmoperator.core.status import notices
from vmoperator.core.verdict import Verdict, conditions
from vmoperator.kube.api import Kind
from vmoperator.kube.cluster import Cluster
from vmoperator.kube.events import Events


@dataclass(frozen=True, slots=True)
class Policy:
    """The administrator's choices."""

    cluster_id: str
    default_cluster_id: bool
    denied_addresses: Sequence[Network] = ()


@dataclass(frozen=True, slots=True)
class Context:
    cluster: Cluster
    events: Events
    policy: Policy
    now: Callable[[], datetime]

    async def publish(self, kind: Kind, body: Json, old: Status, new: Status) -> None:
        """Write the status if it changed, with an Event for each transition."""
        if new != old:
            written = await self.cluster.write_status(kind, body, new)
            self.events.post(kind, written, notices(old, new))

    async def publish_invalid(self, kind: Kind, body: Json, error: ValidationError) -> Verdict:
        """Report an object that the CRD let through but this version cannot read."""
        first = error.errors(include_input=False)[0]
        why = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        verdict = messages.invalid_spec(kind.kind, Key.of(body).name, why)
        old = Status.model_validate(body.get("status", {}))
        generation = body["metadata"]["generation"]
        found = conditions(verdict, old.conditions, generation, self.now())
        await self.publish(
            kind, body, old, Status(observed_generation=generation, conditions=found)
        )
        return verdict
