"""Credentials Secrets: reading one, and keeping it while a ProviderConfig in use names it."""

import base64

from vmoperator.api import names
from vmoperator.api.base import Json, Key
from vmoperator.controllers.result import Done, Result
from vmoperator.core import messages
from vmoperator.core.verdict import Verdict
from vmoperator.kube.api import PROVIDER_CONFIGS, SECRETS
from vmoperator.kube.cluster import Cluster


def secret_named(config: Json | None) -> Key | None:
    if config is None or "credentialsSecretRef" not in config["spec"]:
        return None
    return Key(config["metadata"]["namespace"], config["spec"]["credentialsSecretRef"]["name"])


def is_held(body: Json) -> bool:
    return names.IN_USE_FINALIZER in body["metadata"].get("finalizers", ())


def is_deleting(body: Json) -> bool:
    return "deletionTimestamp" in body["metadata"]


def _opted_in(secret: Json) -> bool:
    return bool(secret["metadata"].get("labels", {}).get(names.SECRET_LABEL) == "credentials")


async def find_secret(cluster: Cluster, key: Key) -> Json | Verdict | None:
    """The Secret, or why it cannot be used. None means that its watch event is on the way."""
    if (secret := cluster.cache[SECRETS].get(key)) and _opted_in(secret):
        return secret
    if (found := await cluster.read_metadata(SECRETS, key)) is None:
        return messages.credentials_not_found(key)
    return None if _opted_in(found) else messages.credentials_not_labelled(key)


def decode(secret: Json) -> dict[str, str]:
    data: dict[str, str] = secret.get("data") or {}
    return {k: base64.b64decode(v).decode("utf-8-sig", "replace") for k, v in data.items()}


async def release_if_unused(cluster: Cluster, key: Key) -> Result:
    """Take the in-use finalizer off a Secret. A ProviderConfig's controller is what puts it on."""
    if _needed(cluster, key):
        return Done()
    # A Secret that lost its label is out of the cache, but may still have the finalizer.
    secret = cluster.cache[SECRETS].get(key) or await cluster.read_metadata(SECRETS, key)
    if secret and is_held(secret):
        await cluster.relist(PROVIDER_CONFIGS, key.namespace)
        if not _needed(cluster, key):
            await cluster.set_finalizer(SECRETS, secret, names.IN_USE_FINALIZER, present=False)
    return Done()


def _needed(cluster: Cluster, key: Key) -> bool:
    configs = cluster.cache[PROVIDER_CONFIGS].items(key.namespace)
    return any(is_held(config) and secret_named(config) == key for _, config in configs)
