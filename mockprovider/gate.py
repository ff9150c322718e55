"""What a request passes on its way to a route: the count, the token, the faults and the site."""

import hmac
from collections import Counter
from functools import partial
from urllib.parse import unquote

from aiohttp import web
from aiohttp.typedefs import Handler

from mockprovider.faults import REDIRECT_TARGET, Faults
from mockprovider.problems import Problem
from mockprovider.wire import refusal

_OPEN_PATHS = ("/healthz", "/openapi.json")


class Gate:
    def __init__(self, faults: Faults, site: str, token: str | None) -> None:
        self._faults = faults
        self._site = site
        self.token = token
        self.requests: Counter[str] = Counter()
        self.redirects_followed = 0

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        operation = request.match_info.route.name
        if operation:
            self.requests[operation] += 1
        elif request.path == REDIRECT_TARGET:
            self.redirects_followed += 1
        act = partial(self._act, request, handler)
        try:
            self._check_token(request)
            return await (self._faults.handle(request, operation, act) if operation else act())
        except (Problem, web.HTTPError) as error:
            return self._refuse(request, error)

    async def _act(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._check_site(request)
            return await handler(request)
        except (Problem, web.HTTPError) as error:
            return self._refuse(request, error)

    def _check_token(self, request: web.Request) -> None:
        if not self.token or request.path in _OPEN_PATHS:
            return
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        matches = hmac.compare_digest(_raw(given), _raw(self.token))
        if scheme.lower() != "bearer" or not matches:
            detail = "The bearer token is missing or wrong."
            raise Problem(401, "Unauthorized", detail, {"WWW-Authenticate": "Bearer"})

    def _check_site(self, request: web.Request) -> None:
        header = request.headers.get("Expected-Site")
        if header is not None and (expected := unquote(header)) != self._site:
            raise Problem(409, "SiteMismatch", f'This is site "{self._site}", not "{expected}".')

    def _refuse(self, request: web.Request, error: Problem | web.HTTPError) -> web.Response:
        return refusal(
            error if isinstance(error, Problem) else _explain(request, error), self._site
        )


def _raw(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _explain(request: web.Request, error: web.HTTPError) -> Problem:
    """Turn one of aiohttp's own refusals into a problem document."""
    no_route = f"There is no route {request.method} {request.path}. See /openapi.json."
    match error:
        case web.HTTPNotFound():
            return Problem(404, "RouteNotFound", no_route)
        case web.HTTPMethodNotAllowed():
            return Problem(405, "MethodNotAllowed", no_route, {"Allow": error.headers["Allow"]})
        case _:
            return Problem(error.status, "BadRequest", error.text or error.reason)
