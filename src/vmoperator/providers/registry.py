"""Picks the driver for a ProviderConfig."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import assert_never

from vmoperator.api.providerconfig import ProviderConfigSpec
from vmoperator.providers.allowlist import AllowList
from vmoperator.providers.driver import Driver
from vmoperator.providers.errors import Rejected
from vmoperator.providers.http.driver import HttpDriver


@dataclass(frozen=True, slots=True)
class Registry:
    """A DriverFactory, with the administrator's limits."""

    allowed: AllowList
    allow_ambient_identity: bool = False

    def __call__(
        self,
        spec: ProviderConfigSpec,
        credentials: Mapping[str, str] | None,
        fence: Callable[[], None],
    ) -> Driver:
        match spec.type:
            case "http":
                return HttpDriver(
                    spec.endpoint,
                    credentials,
                    self.allowed,
                    stop_timeout=spec.stop_seconds,
                    fence=fence,
                )
            case "libvirt":
                try:
                    from vmoperator.providers.libvirt.driver import LibvirtDriver
                except ImportError as error:
                    raise _not_installed("libvirt", error) from None
                return LibvirtDriver(
                    spec,
                    credentials,
                    fence,
                    self.allowed,
                    allow_ambient_identity=self.allow_ambient_identity,
                )
            case _:
                assert_never(spec.type)


def _not_installed(extra: str, error: ImportError) -> Rejected:
    return Rejected(
        f"This operator was installed without the {extra} driver. Ask its administrator to"
        f" install vmoperator[{extra}] and restart it.",
        str(error),
    )
