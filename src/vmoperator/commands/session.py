"""One command's connection to the cluster, and the way that a command fails."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NoReturn

import structlog

from vmoperator.kube.api import ApiError
from vmoperator.kube.client import Client
from vmoperator.kube.login import Login, LoginError

FAILED = 2


class Failure(Exception):
    """The message names the cause and the way out."""


@dataclass(frozen=True, slots=True)
class Session:
    api: Client
    namespace: str
    """From -n, else from the kubeconfig's context."""


def run(
    command: Callable[[Session], Awaitable[int]],
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None,
) -> NoReturn:
    """Exits with the command's result, or with FAILED and a message."""
    # Standard output is the command's result, which a program may be reading.
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger("ERROR"),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )

    async def connected(login: Login) -> int:
        async with login.session() as http:
            return await command(Session(Client(http, login.server), namespace or login.namespace))

    try:
        login = Login(kubeconfig, context)
        sys.exit(asyncio.run(connected(login)))
    except (Failure, LoginError) as error:
        fail(str(error))
    except ApiError as error:
        fail(f"{login.server} {'says' if error.status else 'cannot be reached'}: {error}")


def fail(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(FAILED)
