"""The admission webhook: gives plan's verdict as a warning. It refuses nothing and writes nothing.

It reads only the replica's cache, which a standby has too.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

import kopf
import structlog

from vmoperator.api import names
from vmoperator.api.base import Json, Key
from vmoperator.controllers.preview import gather
from vmoperator.core.plan import plan
from vmoperator.core.plan_facts import Action, Edit
from vmoperator.kube.api import (
    POOLS,
    RESTORES,
    VIRTUAL_MACHINES,
    WATCHED,
    ApiError,
    Kind,
    Listing,
    within_reach,
)
from vmoperator.runtime.replica import Replica
from vmoperator.runtime.settings import Webhook

log = structlog.get_logger()

KINDS = (VIRTUAL_MACHINES, POOLS, RESTORES)
CHECK_FILES_EVERY = 2.0
PATIENCE = 2.5
"""Under the timeout that the chart gives the API server."""


def install(
    webhook: Webhook,
    namespaces: Sequence[str],
    replica: Replica,
    registry: kopf.OperatorRegistry,
    settings: kopf.OperatorSettings,
) -> None:
    adviser = _Adviser(replica, namespaces)

    async def warn(body: kopf.Body, warnings: list[str], **more: Any) -> None:
        old = more["old"]
        try:
            async with asyncio.timeout(PATIENCE):
                warnings += await adviser.warnings(dict(old) if old else None, dict(body))
        except Exception as error:  # kopf would turn it into a refusal
            log.warning("the webhook has no verdict", error=type(error).__name__)

    for kind in KINDS:
        kopf.on.validate(
            kind.api_version, kind.plural, id="plan", subresource="*", registry=registry
        )(warn)
    settings.admission.server = _Server(webhook)


class _Server:
    """kopf's server, whose failure would otherwise take the whole operator down with it."""

    def __init__(self, webhook: Webhook) -> None:
        self._webhook = webhook

    async def __call__(self, fn: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        async def review(request: Any, **more: Any) -> Any:
            asked = request["request"]
            if (asked.get("options") or {}).get("fieldManager") == names.MANAGER:
                head = {field: request[field] for field in ("apiVersion", "kind")}
                return head | {"response": {"uid": asked["uid"], "allowed": True}}
            # For any other operation, kopf keeps a record of the object until its own watch sees
            # it deleted, and it does not watch VirtualMachines.
            return await fn(request | {"request": asked | {"operation": "CREATE"}}, **more)

        webhook, told = self._webhook, None
        while True:
            try:
                async with kopf.WebhookServer(
                    addr=webhook.host,
                    port=webhook.port,
                    certfile=webhook.certificate,
                    pkeyfile=webhook.key,
                    password="",  # or OpenSSL would ask at the terminal
                    file_check_interval=CHECK_FILES_EVERY,
                ) as server:
                    async for config in server(review):
                        told = None
                        log.info("serving the webhook", url=config["url"])
                        yield config
            except OSError as error:  # a certificate that is not issued yet, or half rotated
                if told != (told := str(error)):
                    log.warning(
                        "cannot serve the webhook; check its address and files",
                        error=told,
                        files=[webhook.certificate, webhook.key],
                    )
                await asyncio.sleep(CHECK_FILES_EVERY)


class _Adviser:
    def __init__(self, replica: Replica, namespaces: Sequence[str]) -> None:
        self._replica = replica
        self._namespaces = namespaces
        # A large pool takes seconds, and the loop has a Lease to renew. One thread of its own, so
        # that plans which outlast their requests cannot pile up, nor hold up a name lookup.
        self._thread = ThreadPoolExecutor(1, "webhook")

    async def warnings(self, old: Json | None, new: Json) -> list[str]:
        key = Key.of(new)
        if not self._replica.synced or key.namespace not in (self._namespaces or [key.namespace]):
            return []
        if new["kind"] == "Scale":
            if (old := await self.get(POOLS, key)) is None:
                return []
            replicas = {"replicas": new["spec"].get("replicas", 0)}
            new = old | POOLS.type_meta | {"spec": old["spec"] | replicas}
        if old and old["spec"] == new["spec"]:
            return []
        edit = Edit(old, new)
        facts = await gather(self, [edit], datetime.now(UTC))
        if facts.members:
            loop = asyncio.get_running_loop()
            outcome = await loop.run_in_executor(self._thread, plan, edit, facts)
        else:  # one machine is quick, and its apply must not wait behind a pool's plan
            outcome = plan(edit, facts)
        if outcome.action in (Action.NONE, Action.CREATE):
            return []
        # The API server drops a warning that has a control character.
        texts = (f'{new["kind"]} "{key.name}": {t}' for t in (outcome.summary, *outcome.notes))
        return ["".join(c if c.isprintable() else " " for c in text) for text in texts]

    async def get(self, kind: Kind, key: Key) -> Json | None:
        if kind not in within_reach(WATCHED, self._namespaces):
            raise ApiError(403, "An operator that is given its namespaces does not read this kind.")
        return self._replica.cache[kind].get(key)

    async def list(self, kind: Kind, namespace: str | None) -> Listing:
        return Listing((body for _, body in self._replica.cache[kind].items(namespace)), "")
