"""The Driver calls, as requests of the HTTP provider protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar
from urllib.parse import quote

from httpx import QueryParams
from pydantic import ValidationError

from vmoperator.api.base import Json, Model
from vmoperator.api.changes import Change, Resize, Retag, Start, Stop
from vmoperator.api.machine import Blueprint, Capability, Machine
from vmoperator.providers.allowlist import AllowList
from vmoperator.providers.driver import Info, Page
from vmoperator.providers.errors import CredentialsInvalid, InvalidReply, SiteChanged
from vmoperator.providers.http import wire
from vmoperator.providers.http.failures import failure
from vmoperator.providers.http.transport import Reply, Transport

M = TypeVar("M", bound=Model)

PAGE = 500


class HttpDriver:
    """Implements `Driver`."""

    def __init__(
        self, endpoint: str, credentials: Mapping[str, str] | None, allowed: AllowList
    ) -> None:
        keys = credentials or {}
        self._token, authorities = keys.get("token", "").strip(), keys.get("ca.crt")
        if credentials is not None and not (self._token or authorities):
            raise CredentialsInvalid("The credentials Secret needs the key token, or ca.crt.")
        if not (self._token.isascii() and self._token.isprintable()):
            raise CredentialsInvalid(
                "The key token of the credentials Secret must be one line of ASCII text."
            )
        self._site: str | None = None
        self._transport = Transport(endpoint, allowed, authorities)

    async def info(self) -> Info:
        info = self._parse(wire.WireInfo, await self._send("GET", "/v1/info"))
        self._site = self._site or info.site
        self._check_site(info.site)
        known = frozenset(c for c in Capability if c in info.capabilities)
        return Info(info.site, info.consistency_window_seconds, known)

    async def list(self, tags: Mapping[str, str], ids: Sequence[str], cursor: str | None) -> Page:
        query = QueryParams(limit=PAGE, tag=[f"{k}={v}" for k, v in tags.items()], id=ids)
        if cursor:
            query = query.set("cursor", cursor)
        reply = await self._send("GET", "/v1/vms", query)
        page = self._parse(wire.WirePage, reply)
        return Page([self._machine(item) for item in page.items], page.next, len(reply.body))

    async def get(self, machine_id: str) -> Machine | None:
        return await self._about("GET", machine_id)

    async def update(self, machine_id: str, change: Change) -> Machine | None:
        return await self._about("PATCH", machine_id, _patch(change))

    async def delete(self, machine_id: str) -> Machine | None:
        return await self._about("DELETE", machine_id)

    async def create(self, blueprint: Blueprint) -> Machine | None:
        body = {
            "name": blueprint.name,
            "image": blueprint.image,
            "cpu": blueprint.cpu,
            "memoryMiB": blueprint.memory_mib,
            "powerState": blueprint.power_state,
            "tags": dict(blueprint.tags),
        }
        reply = await self._send("POST", "/v1/vms", body=body, key=blueprint.token)
        if self._site_says(reply, 410, "KeySpent"):
            return None
        return self._machine(self._parse(wire.WireMachine, reply))

    async def cancel(self, token: str, stamp: Mapping[str, str]) -> Machine | None:
        still_ours = QueryParams(tag=[f"{k}={v}" for k, v in stamp.items()])
        reply = await self._send("DELETE", f"/v1/creates/{_segment(token)}", still_ours)
        cancellation = self._parse(wire.WireCancellation, reply)
        self._check_site(cancellation.site)
        return self._machine(cancellation.machine) if cancellation.machine else None

    async def close(self) -> None:
        await self._transport.close()

    async def _about(
        self, method: str, machine_id: str, body: Json | None = None
    ) -> Machine | None:
        reply = await self._send(method, f"/v1/vms/{_segment(machine_id)}", body=body)
        if self._site_says(reply, 404, "MachineNotFound"):
            return None
        found = self._parse(wire.WireMachine, reply)
        if found.id != machine_id:
            raise InvalidReply("The provider answered for another machine than was asked for.")
        return self._machine(found)

    async def _send(
        self,
        method: str,
        path: str,
        query: QueryParams | None = None,
        body: Json | None = None,
        key: str | None = None,
    ) -> Reply:
        headers = {
            "Accept": "application/json, application/problem+json",
            "Authorization": self._token and f"Bearer {self._token}",
            "Expected-Site": quote(self._site or "", safe=""),
            "Idempotency-Key": key,
        }
        present = {name: value for name, value in headers.items() if value}
        return await self._transport.send(method, path, present, query, body)

    def _site_says(self, reply: Reply, status: int, code: str) -> bool:
        """A proxy can send any status. Only the provider knows the code and the site."""
        if reply.status != status:
            return False
        problem = _problem(reply)
        if problem.code != code or problem.site is None:
            return False
        self._check_site(problem.site)
        return True

    def _check_site(self, site: str) -> None:
        if self._site not in (None, site):
            raise SiteChanged

    def _parse(self, model: type[M], reply: Reply) -> M:
        if not 200 <= reply.status < 300:
            problem = _problem(reply)
            if problem.code == "SiteMismatch":
                raise SiteChanged
            raise failure(reply, self._redact(problem.detail or problem.title or ""))
        try:
            return model.model_validate_json(reply.body)
        except ValidationError as invalid:
            error = invalid.errors(include_input=False)[0]
            if error["type"] == "json_invalid":
                raise InvalidReply("The provider's reply is not JSON.", error["msg"]) from None
            where = ".".join(map(str, error["loc"])) or "the body"
            raise InvalidReply(
                "The provider's reply does not have the protocol's shape.",
                self._redact(f"{where}: {error['msg']}"),
            ) from None

    def _machine(self, found: wire.WireMachine) -> Machine:
        machine = found.machine()
        return replace(machine, message=self._redact(machine.message)) if found.message else machine

    def _redact(self, text: str) -> str:
        return text.replace(self._token, "[redacted]") if self._token else text


def _problem(reply: Reply) -> wire.WireProblem:
    try:
        return wire.WireProblem.model_validate_json(reply.body)
    except ValidationError:
        return wire.WireProblem()


def _segment(text: str) -> str:
    # A segment of dots alone would climb the path.
    return quote(text, safe="") if text.strip(".") else text.replace(".", "%2E")


def _patch(change: Change) -> Json:
    match change:
        case Start():
            return {"powerState": "Running"}
        case Stop():
            return {"powerState": "Stopped"}
        case Resize(cpu, memory_mib):
            return {"cpu": cpu, "memoryMiB": memory_mib}
        case Retag(tags):
            return {"tags": dict(tags)}
        case _:
            raise NotImplementedError(change)
