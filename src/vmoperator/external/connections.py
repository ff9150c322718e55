"""The state of each ProviderConfig: set by its controller, read by those of its objects."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from vmoperator.api.providerconfig import ProviderConfig, ProviderConfigSpec
from vmoperator.driver.errors import ProviderError
from vmoperator.driver.interface import Driver, Info
from vmoperator.external.gateway import Gateway
from vmoperator.external.inventory import Inventory
from vmoperator.external.observation import Provider
from vmoperator.external.poller import Poller
from vmoperator.framework.conditions import Condition
from vmoperator.framework.objects import Key
from vmoperator.framework.tasks import Spawn, now

Credentials = Mapping[str, str] | None
DriverFactory = Callable[[ProviderConfigSpec, Credentials, Callable[[], None]], Driver]
"""The last argument raises once this replica has lost the Lease. See `Setup.fence`."""


class Listener(Protocol):
    def inventories(
        self, config: ProviderConfig, is_whole: Callable[[], bool]
    ) -> Callable[[Info], Mapping[str, Inventory[Any]]]: ...
    def is_needed(self, config: ProviderConfig, noun: str) -> bool: ...
    def health_changed(self, config: Key) -> None: ...
    def provider_changed(self, config: Key) -> None: ...


@dataclass(frozen=True, slots=True)
class ConfigState:
    """What the ProviderConfig's controller has established."""

    revision: str = ""
    protected: bool = False
    deleting: bool = False
    refusal: Condition | None = None


@dataclass(slots=True)
class Connection:
    config: ProviderConfig
    credentials: Credentials = field(repr=False)
    gateway: Gateway
    poller: Poller
    polling: asyncio.Task[None]
    state: ConfigState = ConfigState()
    _provider: Provider | None = field(default=None, init=False, compare=False)
    """Kept, since each step of each reconcile asks for it."""

    @property
    def provider(self) -> Provider | Condition | None:
        info = self.gateway.info
        if info is None or not self.poller.recent:
            return None if self.gateway.obsolete else self.poller.problem
        inventories = (each.inventory for each in self.gateway.collections.values())
        many_missing = any(each.absences.holds_up_creates(now()) for each in inventories)
        if self._provider is None or self._provider.many_missing != many_missing:
            self._provider = self._describe(info, many_missing)
        return self._provider

    def provider_for(self, noun: str) -> Provider | Condition | None:
        """For an object that decides on the inventory of that collection."""
        return self.poller.problem if self.poller.catch_up(noun) else self.provider

    def set_state(self, state: ConfigState) -> None:
        self.state, self._provider = state, None

    def _describe(self, info: Info, many_missing: bool) -> Provider:
        return Provider(
            site=info.site,
            name=self.config.metadata.name,
            revision=self.state.revision,
            images=self.config.spec.images,
            networks=self.config.spec.networks,
            subnets=self.config.spec.subnets,
            profiles=self.config.spec.profiles,
            capabilities=info.capabilities,
            zonal_tokens=info.zonal_tokens,
            volumes_need_zone=info.volumes_need_zone,
            boots_at_create=info.boots_at_create,
            refuses_used_tokens=not info.request_timeout,
            grace_period=self.config.spec.grace_seconds,
            boot_timeout=self.config.spec.boot_seconds,
            many_missing=many_missing,
            protected=self.state.protected,
            deleting=self.state.deleting,
            hold_refusal=self.state.refusal,
        )


class Connections:
    def __init__(
        self, drivers: DriverFactory, fence: Callable[[], None], spawn: Spawn, listener: Listener
    ) -> None:
        self._drivers = drivers
        self._fence = fence
        self._spawn = spawn
        self._listener = listener
        self._states: dict[Key, Connection | Condition] = {}

    def get(self, config: Key) -> Connection | Condition | None:
        """A condition says why there is no connection. None means that it is not known yet."""
        return self._states.get(config)

    async def connect(self, config: ProviderConfig, credentials: Credentials) -> None:
        key, old = config.key, self.get(config.key)
        if (
            isinstance(old, Connection)
            and (old.config.spec.for_driver, old.credentials)
            == (config.spec.for_driver, credentials)
            and not old.gateway.obsolete
        ):
            return
        try:
            driver = self._drivers(config.spec, credentials, self._fence)
        except ProviderError as error:
            await self.put(key, error.condition)
            return

        inventories = self._listener.inventories(config, lambda: poller.recent)
        gateway = Gateway(driver, config.spec, self._fence, inventories)
        if isinstance(old, Connection) and old.config.spec.endpoint == config.spec.endpoint:
            gateway.keep_waiting_like(old.gateway)
        poller: Poller = Poller(
            gateway,
            config.spec.poll_seconds,
            on_health=partial(self._listener.health_changed, key),
            on_usable=partial(self._listener.provider_changed, key),
            is_needed=partial(self._listener.is_needed, config),
        )
        polling = self._spawn(poller.run())
        await self.put(key, Connection(config, credentials, gateway, poller, polling))

    def set_state(self, config: Key, state: ConfigState) -> None:
        if isinstance(connection := self.get(config), Connection) and connection.state != state:
            connection.set_state(state)
            self._listener.provider_changed(config)

    async def put(self, config: Key, state: Connection | Condition | None) -> None:
        old = self._states.pop(config, None)
        if state is not None:
            self._states[config] = state
        if state != old:
            self._listener.provider_changed(config)
        if isinstance(old, Connection):
            old.polling.cancel()
            await old.gateway.close()

    async def close(self) -> None:
        for config in list(self._states):
            await self.put(config, None)
