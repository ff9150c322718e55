"""Sending requests to one site, and telling its own replies from anyone else's."""

from typing import TypeVar
from urllib.parse import quote

import orjson
from pydantic import ValidationError

from vmoperator import driver
from vmoperator.driver.transport import Reply, Transport, WebSocket
from vmoperator.drivers.http import wire
from vmoperator.drivers.http.failures import failure
from vmoperator.drivers.http.requests import Request

M = TypeVar("M", bound=driver.Model)


class Connection:
    def __init__(self, transport: Transport, token: str, redact: wire.Redact) -> None:
        self._transport = transport
        self._token = token
        self.redact = redact
        self._site: str | None = None
        self._lacking: frozenset[driver.Capability] = frozenset()

    async def info(self) -> driver.Info:
        info = self.parse(wire.WireInfo, await self.send(Request("GET", "/v1/info")))
        self._site = self._site or info.site
        self.check_site(info.site)
        known = frozenset(c for c in driver.Capability if c in info.capabilities)
        self._lacking = frozenset(driver.Capability) - known
        return driver.Info(
            info.site,
            info.consistency_window_seconds,
            known,
            volumes_need_zone=info.volumes_need_zone,
            boots_at_create=info.boots_at_create,
        )

    async def close(self) -> None:
        await self._transport.close()

    def lacks(self, capability: driver.Capability) -> bool:
        return capability in self._lacking

    async def send(self, request: Request) -> Reply:
        headers, body = self._headers(request), b""
        if request.body is not None:
            headers["Content-Type"], body = "application/json", orjson.dumps(request.body)
        return await self._transport.exchange_encoded(request.method, request.path, headers, body)

    async def upgrade(self, request: Request) -> WebSocket | Reply:
        return await self._transport.websocket(request.path, self._headers(request))

    def _headers(self, request: Request) -> dict[str, str]:
        """Raises Rejected for a request that this provider must not be sent."""
        if lacking := self._lacking.intersection(request.needs):
            raise driver.Rejected(
                "The provider has not announced a capability that the request needs.",
                ", ".join(sorted(lacking)),
            )
        headers = {
            "Accept": "application/json, application/problem+json",
            "Authorization": self._token and f"Bearer {self._token}",
            "Expected-Site": quote(self._site or "", safe=""),
            "Idempotency-Key": request.key,
        }
        return {name: value for name, value in headers.items() if value}

    def site_says(self, reply: Reply, status: int, code: str) -> bool:
        """Whether the provider itself sent this error. A proxy would not know its code and site."""
        if reply.status != status:
            return False
        problem = _problem(reply)
        if problem.code != code or problem.site is None:
            return False
        self.check_site(problem.site)
        return True

    def check_site(self, site: str) -> None:
        if self._site not in (None, site):
            raise driver.SiteChanged

    def parse(self, model: type[M], reply: Reply, user_data: str | None = None) -> M:
        if not 200 <= reply.status < 300:
            raise self.failure(reply, user_data)
        return self.read(model, reply, user_data)

    def failure(self, reply: Reply, user_data: str | None = None) -> driver.ProviderError:
        problem = _problem(reply)
        if problem.code == "SiteMismatch":
            return driver.SiteChanged()
        detail = self.redact(problem.detail or problem.title or "")
        return failure(reply, driver.without_user_data(detail, user_data), problem.code)

    def read(self, model: type[M], reply: Reply, user_data: str | None = None) -> M:
        try:
            return model.model_validate_json(reply.body)
        except ValidationError as invalid:
            error = invalid.errors(include_input=False)[0]
            if error["type"] == "json_invalid":
                raise driver.InvalidReply(
                    "The provider's reply is not JSON.", error["msg"]
                ) from None
            where = ".".join(map(str, error["loc"])) or "the body"
            detail = self.redact(f"{where}: {error['msg']}")
            raise driver.InvalidReply(
                "The provider's reply does not have the protocol's shape.",
                driver.without_user_data(detail, user_data),
            ) from None


def _problem(reply: Reply) -> wire.WireProblem:
    try:
        return wire.WireProblem.model_validate_json(reply.body)
    except ValidationError:
        return wire.WireProblem()
