"""Measures every call to a driver, under the name of its method."""

from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import Any, cast

from vmoperator.metrics.providers import CALL_TIME, CALLS, ERRORS
from vmoperator.providers.driver import Driver
from vmoperator.providers.errors import ProviderError


def metered(driver: Driver) -> Driver:
    return cast(Driver, _Metered(driver))


class _Metered:
    """Forwards by name, so that a method added to `Driver` cannot go unmeasured."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def __getattr__(self, operation: str) -> Any:
        return partial(_measure, operation, getattr(self._driver, operation))

    async def close(self) -> None:
        await self._driver.close()


async def _measure(
    operation: str, method: Callable[..., Awaitable[Any]], /, *args: Any, **options: Any
) -> Any:
    began = monotonic()
    try:
        return await method(*args, **options)
    except ProviderError as error:
        ERRORS.labels(operation, error.verdict.reason).inc()
        raise
    finally:
        CALLS.labels(operation).inc()
        CALL_TIME.labels(operation).observe(monotonic() - began)
