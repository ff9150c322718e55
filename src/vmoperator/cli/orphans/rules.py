"""What must hold before an orphan is deleted, beyond its having no object.

It reads objects as they are stored, so that one which this version cannot parse still counts.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from vmoperator.api import names
from vmoperator.api.external import Intent
from vmoperator.api.providerconfig import ProviderConfig
from vmoperator.api.resources import ProviderResource
from vmoperator.cli.objects import machine_ids
from vmoperator.external import identity
from vmoperator.framework.objects import Json, Key, timestamp

RESTORE_TAKES = timedelta(minutes=10)


def ids_in_objects(bodies: Iterable[Json]) -> Iterator[str]:
    """The cluster ids that the operator has used here. Annotations can be forged; status cannot."""
    for body in bodies:
        if stored := body.get("status", {}).get("intent"):
            intent = Intent.model_validate(stored)
            if _made_for(body, intent):
                yield intent.cluster


def has_report(config: ProviderConfig) -> bool:
    """A status that is older than its object came with a backup, maybe from elsewhere."""
    ready = config.status.ready
    return (
        ready is not None
        and ready.last_transition_time >= config.metadata.creation_timestamp
        and config.status.orphan_count is not None
    )


def ids_in_report(config: ProviderConfig, resources: Iterable[ProviderResource]) -> Iterator[str]:
    """The cluster id on what the operator itself calls its orphans, or kept."""
    if not has_report(config):
        return
    reported = {(each.id, each.name.rpartition("/")[2]) for each in config.status.orphans}
    reported |= {(each.id, each.name.rpartition("/")[2]) for each in config.status.kept}
    for resource in resources:
        if (owner := resource.owner) and (resource.id, owner.name) in reported:
            yield owner.cluster


def problem_with_id(given: str | None, recorded: set[str], *, reported: bool) -> str | None:
    """Why it is not certain which machines are this cluster's.

    `reported`: the operator has looked for orphans where the given id finds some.
    """
    known = ", ".join(sorted(recorded))
    if given and recorded and given not in recorded:
        return f"The operator's cluster id is {known}, so the machines of {given} are not its own."
    if given and reported and not recorded:
        return (
            f"The operator reports none of the machines of {given} as orphans, so they may be"
            " another cluster's. If they are its own, wait until it has listed them."
        )
    if given or len(recorded) == 1:
        return None
    found = f"several cluster ids: {known}" if recorded else "no cluster id"
    return f"The operator has recorded {found}. Give --cluster-id with the one that it runs with."


def sign_of_restore(
    configs: Iterable[ProviderConfig], bodies: Iterable[Json], now: datetime
) -> str | None:
    """While a backup is restored, a machine whose object is not back yet looks like an orphan."""
    since = timestamp(now - RESTORE_TAKES)
    for config in configs:
        if config.metadata.creation_timestamp > since:
            return f'{type(config).__name__} "{config.key}" was created'
    for body in bodies:
        metadata = body["metadata"]
        intent = identity.read_intent(metadata.get("annotations", {}).get(names.INTENT_ANNOTATION))
        if metadata["creationTimestamp"] > since and intent and not _made_for(body, intent):
            return f'{body.get("kind", "VirtualMachine")} "{Key.of(body)}" came back'
    return None


def may_still_claim(body: Json, resource: ProviderResource) -> bool:
    """Of the object that the resource's tags name, though it seems to be at another site.

    One host can be two sites, as with two libvirt pools, and a config may not be connected yet.
    """
    return "id" not in body.get("status", {}) or resource.id in machine_ids(body)


def _made_for(body: Json, intent: Intent) -> bool:
    """A token holds its object's UID, which a restored or copied object no longer has."""
    return not identity.came_from_elsewhere(intent, body["metadata"]["uid"])
