"""One bounded HTTP exchange with a provider that may be slow, broken or hostile."""

import asyncio
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from vmoperator.api import names
from vmoperator.api.base import Json
from vmoperator.providers.allowlist import AllowList
from vmoperator.providers.errors import CredentialsInvalid, InvalidReply, Unreachable

TIMEOUT = 10.0
MAX_REPLY = 8 * 2**20


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes


class Transport:
    """Verifies TLS, follows no redirect, and uses no proxy from the environment."""

    def __init__(self, endpoint: str, allowed: AllowList, authorities: str | None) -> None:
        try:
            self._base = httpx.URL(endpoint)
        except httpx.InvalidURL as error:
            raise Unreachable("spec.endpoint is not a valid URL.", str(error)) from None
        self._allowed = allowed
        tls = _trusting(authorities) if authorities else _system_trust()
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0, socket_factory=self._socket),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self._transport = AiohttpTransport(verify=tls, client=session)

    async def send(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        query: httpx.QueryParams | None = None,
        body: Json | None = None,
    ) -> Reply:
        request = httpx.Request(
            method,
            f"{str(self._base).rstrip('/')}{path}",
            params=query,
            json=body,
            # No compression, so that the limit on a reply is a limit on memory.
            headers={"User-Agent": names.MANAGER, "Accept-Encoding": "identity", **headers},
        )
        try:
            async with asyncio.timeout(TIMEOUT):
                response = await self._transport.handle_async_request(request)
                try:
                    return Reply(response.status_code, response.headers, await _read(response))
                finally:
                    await response.aclose()
        except TimeoutError:
            raise self._unreachable(f"no complete reply within {TIMEOUT:g} s") from None
        except aiohttp.ClientResponseError:  # its text would quote whatever listens there
            raise InvalidReply("The provider's reply is not HTTP. Check spec.endpoint.") from None
        except (httpx.TransportError, aiohttp.ClientError) as error:
            raise self._unreachable(str(error) or type(error).__name__) from None

    async def close(self) -> None:
        await self._transport.aclose()

    def _socket(self, address: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, (ip, *_) = address
        self._allowed.check(self._base.host, ip)
        return socket.socket(family, kind, protocol)

    def _unreachable(self, detail: str) -> Unreachable:
        return Unreachable(
            f"The provider at {self._base} does not answer. Check that it runs, and spec.endpoint.",
            detail,
        )


async def _read(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_REPLY:
            raise InvalidReply(f"The provider's reply is larger than {MAX_REPLY // 2**20} MiB.")
    return bytes(body)


@cache
def _system_trust() -> ssl.SSLContext:
    return ssl.create_default_context()


def _trusting(authorities: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cadata=authorities)
    except (ssl.SSLError, TypeError):
        raise CredentialsInvalid(
            "The key ca.crt of the credentials Secret holds no PEM certificate."
        ) from None
