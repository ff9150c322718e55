"""The real replica against the fakes, in virtual time."""

from unit.controllers.conftest import (  # noqa: F401
    bare,
    logs,
    pytest_asyncio_loop_factories,
    running,
    world,
)
