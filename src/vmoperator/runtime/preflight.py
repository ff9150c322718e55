"""Checks at start, so that a missing CRD or permission is one clear line and not a silent wait."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from vmoperator.api.base import Key
from vmoperator.kube import api as kinds
from vmoperator.kube.api import Api, ApiError, Kind
from vmoperator.runtime.settings import CannotStart, Settings

_REVIEWS = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews")


class Need(NamedTuple):
    kind: Kind
    verbs: str
    subresource: str = ""


NEEDS = (
    Need(kinds.VIRTUAL_MACHINES, "get list watch create patch delete"),
    Need(kinds.VIRTUAL_MACHINES, "patch", "status"),
    Need(kinds.PROVIDER_CONFIGS, "get list watch patch"),
    Need(kinds.PROVIDER_CONFIGS, "patch", "status"),
    Need(kinds.SNAPSHOTS, "get list watch create patch delete"),
    Need(kinds.SNAPSHOTS, "patch", "status"),
    Need(kinds.RESTORES, "get list watch"),
    Need(kinds.RESTORES, "patch", "status"),
    Need(kinds.SCHEDULES, "get list watch"),
    Need(kinds.SCHEDULES, "patch", "status"),
    Need(kinds.POOLS, "get list watch"),
    Need(kinds.POOLS, "patch", "status"),
    Need(kinds.POOLS, "update", "finalizers"),  # admission asks for it with blockOwnerDeletion
    Need(kinds.SECRETS, "get list watch create update patch delete"),
    Need(kinds.SERVICES, "get list watch create update delete"),
    Need(kinds.ENDPOINT_SLICES, "get list watch create update delete"),
    Need(kinds.EVENTS, "create"),
)
SHARING_NEEDS = (
    Need(kinds.CLUSTER_PROVIDER_CONFIGS, "get list watch patch"),
    Need(kinds.CLUSTER_PROVIDER_CONFIGS, "patch", "status"),
    Need(kinds.NAMESPACES, "get list watch"),
)
"""Only for an operator of all namespaces."""
LEASE_NEED = Need(kinds.LEASES, "get list create update")
BY_NAME = ("get", "update")
"""The verbs that RBAC can limit to our own Lease."""


async def check(api: Api, server: str, settings: Settings, lease: Key) -> str:
    """Returns the cluster id."""
    try:
        await _check_permissions(api, settings, lease)
        await _check_crds(api, settings)
        return settings.cluster_id or await _default_cluster_id(api)
    except ApiError as error:
        problems = {
            0: f"cannot be reached. Check that it runs, and KUBECONFIG. Detail: {error}",
            401: "refused the credentials. Renew those in KUBECONFIG.",
        }
        problem = problems.get(error.status, f"cannot be used: {error}")
        raise CannotStart(f"The API server at {server} {problem}") from None


async def _check_permissions(api: Api, settings: Settings, lease: Key) -> None:
    def wanted() -> Iterator[tuple[Need, str, str]]:
        needs = NEEDS if settings.namespaces else NEEDS + SHARING_NEEDS
        for namespace in settings.namespaces or [""]:
            yield from ((need, verb, namespace) for need in needs for verb in need.verbs.split())
        if settings.leader_elect:
            yield from ((LEASE_NEED, verb, lease.namespace) for verb in LEASE_NEED.verbs.split())

    at_once = asyncio.Semaphore(8)

    async def denied(need: Need, verb: str, namespace: str) -> str | None:
        attributes = {
            "group": need.kind.group,
            "resource": need.kind.plural,
            "subresource": need.subresource,
            "verb": verb,
            "namespace": namespace,
            "name": lease.name if need is LEASE_NEED and verb in BY_NAME else "",
        }
        async with at_once:
            body = {"metadata": {}, "spec": {"resourceAttributes": attributes}}
            review = await api.create(_REVIEWS, body)
        if review["status"]["allowed"]:
            return None
        resource = f"{need.kind.plural}/{need.subresource}".rstrip("/")
        where = f'in namespace "{namespace}"' if namespace else "in all namespaces"
        return f"{verb} {resource} {where}"

    if missing := list(filter(None, await asyncio.gather(*(denied(*w) for w in wanted())))):
        more = f" (and {len(missing) - 1} more)" if len(missing) > 1 else ""
        raise CannotStart(
            f"The operator lacks the permission to {missing[0]}{more}. Grant it the roles in"
            " config/rbac."
        )


async def _check_crds(api: Api, settings: Settings) -> None:
    namespace = next(iter(settings.namespaces), "default")
    for kind in kinds.within_reach(kinds.OURS, settings.namespaces):
        try:
            await api.get(kind, Key("" if kind in kinds.CLUSTER_SCOPED else namespace, "any"))
        except ApiError as error:
            if error.status != 404:
                raise
            raise CannotStart(
                f"The CRD {kind.plural}.{kind.group} is not installed."
                " Run: vmoperator crds | kubectl apply -f -"
            ) from None


async def _default_cluster_id(api: Api) -> str:
    try:
        namespace = await api.get(kinds.NAMESPACES, Key("", "kube-system"))
    except ApiError as error:
        if error.status != 403:
            raise
        namespace = None
    if namespace is None:
        raise CannotStart(
            'The operator lacks the permission to get the namespace "kube-system", whose UID is the'
            " default cluster id. Grant it, or give --cluster-id."
        )
    return str(namespace["metadata"]["uid"])
