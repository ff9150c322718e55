"""One bounded HTTP exchange with a provider that may be slow, broken or hostile."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp
import httpx
from aiohttp.http import HttpProcessingError
from yarl import URL

from vmoperator.api import names
from vmoperator.driver.allowlist import AllowList
from vmoperator.driver.errors import InvalidReply, ProviderError, Unreachable
from vmoperator.driver.outbound import http_session

TIMEOUT = 10.0
MAX_REPLY = 8 * 2**20
MAX_MESSAGE = 2**20
_HEARTBEAT = 30.0
_CLOSE_TIMEOUT = 2.0
_LONGEST_PATH = 2**16  # as in httpx
_TOO_LONG = "The provider's ids are too long for a URL."
# No compression, so that the limit on a reply is a limit on memory.
_HEADERS = {"User-Agent": names.MANAGER, "Accept-Encoding": "identity"}

WebSocket = aiohttp.ClientWebSocketResponse[bool]


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes
    reason: str = ""


class Transport:
    """Verifies TLS, and follows no redirect."""

    def __init__(
        self,
        endpoint: str,
        allowed: AllowList,
        authorities: str | None,
        timeout: float | None = None,
    ) -> None:
        try:
            self._base = str(httpx.URL(endpoint))
            allowed.check_scheme(endpoint)
            self._session = http_session(
                self._base,
                allowed,
                authorities,
                middlewares=[_send_changes_once, _keep_refused_upgrade],
                timeout=aiohttp.ClientTimeout(),  # `_attempt` has the limit.
                auto_decompress=False,
            )
        except (httpx.InvalidURL, ValueError) as error:
            raise Unreachable("spec.endpoint is not a valid URL.", str(error)) from None
        self._timeout = timeout

    async def exchange(
        self, method: str, path: str, headers: Mapping[str, str], **content: Any
    ) -> Reply:
        """`content` is the query and the body, as httpx.Request takes them."""
        async with self._attempt():
            request = httpx.Request(method, self._url(path), headers=headers, **content)
            encoded = {name.decode(): value.decode() for name, value in request.headers.raw}
            return await self._send(method, str(request.url), encoded, request.read())

    async def exchange_encoded(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Reply:
        """Saves httpx's CPU time. `path` is already percent-encoded, and may have a query."""
        if len(path) > _LONGEST_PATH:
            raise InvalidReply(_TOO_LONG)
        async with self._attempt():
            return await self._send(method, self._url(path), headers, body)

    async def _send(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        async with self._session.request(
            method,
            URL(url, encoded=True),
            headers={**_HEADERS, **headers},
            data=body or None,  # whole, as not every server takes chunks
            skip_auto_headers=("Accept", "Content-Type"),
            allow_redirects=False,
        ) as response:
            return await _read(response)

    async def websocket(self, path: str, headers: Mapping[str, str]) -> WebSocket | Reply:
        """Open a WebSocket, or return the server's refusal. Only the opening has a time limit.

        `path` is already percent-encoded, and may have a query.
        """
        try:
            async with self._attempt():
                return await self._session.ws_connect(
                    URL(str(httpx.URL(self._url(path))), encoded=True),
                    headers={**_HEADERS, **headers},
                    timeout=aiohttp.ClientWSTimeout(ws_close=_CLOSE_TIMEOUT),
                    heartbeat=_HEARTBEAT,
                    max_msg_size=MAX_MESSAGE,
                )
        except _NotUpgraded as refusal:
            return refusal.reply

    def _url(self, path: str) -> str:
        return f"{self._base.rstrip('/')}{path}"

    @asynccontextmanager
    async def _attempt(self) -> AsyncIterator[None]:
        timeout = self._timeout or TIMEOUT
        try:
            async with asyncio.timeout(timeout):
                yield
        except TimeoutError:
            raise self._unreachable(f"no complete reply within {timeout:g} s") from None
        except httpx.InvalidURL:
            raise InvalidReply(_TOO_LONG) from None
        except (aiohttp.ClientError, HttpProcessingError) as error:
            raise self._failure(error) from None
        except ValueError as error:  # a port or a host name that httpx lets through
            raise Unreachable("spec.endpoint is not a valid URL.", str(error)) from None

    async def close(self) -> None:
        await self._session.close()

    def _failure(self, error: BaseException) -> ProviderError:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return Unreachable(
                f"The certificate of {self._base} cannot be verified. Check spec.endpoint, or put"
                " its authority in the key ca.crt of the credentials Secret.",
                str(error.certificate_error),
            )
        if isinstance(error, aiohttp.ClientResponseError | HttpProcessingError):
            return InvalidReply("The provider's reply is not HTTP. Check spec.endpoint.")
        # Only the system's errors are quoted: aiohttp's own quote whatever the peer sent.
        return self._unreachable(str(error) if isinstance(error, OSError) else type(error).__name__)

    def _unreachable(self, detail: str) -> Unreachable:
        return Unreachable(
            f"The provider at {self._base} does not answer. Check that it runs, and spec.endpoint.",
            detail,
        )


async def _send_changes_once(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """After these errors aiohttp would repeat a DELETE, unseen by the Lease's fence."""
    try:
        return await handler(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        if request.method == "GET" or isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise aiohttp.ClientConnectionResetError("the connection was lost") from None


class _NotUpgraded(Exception):
    def __init__(self, reply: Reply) -> None:
        self.reply = reply


async def _keep_refused_upgrade(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Opening a WebSocket, aiohttp would follow a redirect, and drop the body of a refusal."""
    response = await handler(request)
    if response.status == 101 or "Upgrade" not in request.headers:
        return response
    try:
        raise _NotUpgraded(await _read(response))
    finally:
        response.close()


async def _read(response: aiohttp.ClientResponse) -> Reply:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_REPLY:
            raise InvalidReply(f"The provider's reply is larger than {MAX_REPLY // 2**20} MiB.")
    return Reply(response.status, response.headers, bytes(body), response.reason or "")
