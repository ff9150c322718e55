"""The type http."""

from vmoperator.api.machine import Capability
from vmoperator.providers.driver import Driver
from vmoperator.providers.http.driver import HttpDriver
from vmoperator.providers.plugin import Plugin, Setup


def _open(setup: Setup) -> Driver:
    return HttpDriver(
        setup.endpoint,
        setup.credentials,
        setup.allowed,
        stop_timeout=setup.stop_timeout,
        fence=setup.fence,
    )


PLUGIN = Plugin(open=_open, capabilities=frozenset(Capability))
