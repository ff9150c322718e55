"""kopf's part: login, watches and the process's lifecycle.

Its handlers only feed the cache. Its change handlers, timers, daemons and peering are not used:
they keep their progress in the objects, which costs writes and does not survive a crash.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

import kopf

from vmoperator.api.base import Json
from vmoperator.kube.api import WATCHED, Kind
from vmoperator.kube.login import Login
from vmoperator.runtime.replica import Replica

LOGIN_RETRY = 1.0


async def watch(
    login: Login,
    namespaces: Sequence[str],
    replica: Replica,
    *,
    on_start: Callable[[], None],
    on_stop: Callable[[], Awaitable[None]],
    stop_flag: asyncio.Event,
) -> None:
    """Returns after SIGTERM or SIGINT. Raises if kopf gives up on a watch."""
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        if replica.synced:  # kopf comes back here after each 401, without a pause
            await asyncio.sleep(LOGIN_RETRY)
        return kopf.AiohttpSession(server=login.server, aiohttp_session=login.session())

    @kopf.on.startup(registry=registry)
    async def start(**_: Any) -> None:
        on_start()

    @kopf.on.cleanup(registry=registry)
    async def stop(**_: Any) -> None:
        await on_stop()

    for kind in WATCHED:
        kopf.on.event(kind.api_version, kind.plural, id=kind.plural, registry=registry)(
            _feed(replica, kind)
        )

    await kopf.operator(
        registry=registry,
        settings=_settings(),
        standalone=True,
        clusterwide=not namespaces,
        namespaces=namespaces,
        stop_flag=stop_flag,
    )


def _feed(replica: Replica, kind: Kind) -> Callable[..., Awaitable[None]]:
    store = replica.cache[kind]

    async def on_event(event: kopf.RawEvent, **_: Any) -> None:
        if event["type"] is None and replica.synced:
            replica.watch_restarted(kind)
        store.observe(cast(Json, event["object"]), deleted=event["type"] == "DELETED")

    return on_event


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    # These two shrink the permissions that kopf needs to list and watch.
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.queueing.idle_timeout = 0.5
    settings.queueing.exit_timeout = 0.2
    settings.networking.connect_timeout = 5
    # Short waits, so that watches are back soon after an API server restart.
    settings.networking.error_backoffs = (0.5, 1, 1, *[2] * 30)
    settings.watching.reconnect_backoff = 0.5
    settings.watching.chunk_size = 500
    for kind in WATCHED:
        if kind.selector:
            settings.watching.label_selectors[kind.api_version, kind.plural] = kind.selector
    return settings
