"""Reading queries and writing replies."""

import re

import orjson
from aiohttp import web

from mockprovider.problems import Problem


def reply(document: object, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(document), status=status, content_type="application/json")


def refusal(problem: Problem, site: str) -> web.Response:
    # A detail may quote a URL, whose bytes need not be UTF-8.
    document = problem.document(site) | {"detail": problem.detail.encode(errors="replace").decode()}
    return web.Response(
        body=orjson.dumps(document),
        status=problem.status,
        headers=problem.headers,
        content_type="application/problem+json",
    )


def number(request: web.Request, name: str, *, default: int, least: int = 0) -> int:
    text = request.query.get(name) or str(default)
    if not re.fullmatch("[0-9]{1,18}", text) or int(text) < least:
        raise Problem(400, "BadRequest", f"{name} must be a whole number, {least} or more.")
    return int(text)
