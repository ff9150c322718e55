import io
from urllib.parse import quote

import pytest
from openapi_spec_validator import OpenAPIV31SpecValidator

from unit.mock.rig import OPENAPI, SMALL


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


async def test_the_served_openapi_document_is_valid(mock):
    served = await mock.ok("GET", "/openapi.json")
    OpenAPIV31SpecValidator(served).validate()
    assert served == OPENAPI


@pytest.mark.parametrize("path", ["/v1/info", "/v1/vms", "/_mock/stats"])
async def test_the_token_guards_the_protocol_and_the_controls(start, path):
    mock = await start(token="right")
    for headers in ({}, bearer("wrong"), bearer("ü"), {"Authorization": "Basic right"}):
        assert (await mock.call("GET", path, headers=headers)).error == (401, "Unauthorized")
    assert (await mock.call("GET", path, headers=bearer("right"))).status == 200


@pytest.mark.parametrize("path", ["/healthz", "/openapi.json"])
async def test_health_and_the_document_need_no_token(start, path):
    mock = await start(token="right")
    assert (await mock.call("GET", path)).status == 200


async def test_the_token_can_be_changed_and_removed_while_running(start):
    mock = await start(token="old")
    await mock.ok("PUT", "/_mock/token", {"token": "new"}, headers=bearer("old"))
    assert (await mock.call("GET", "/v1/info", headers=bearer("old"))).status == 401
    await mock.ok("PUT", "/_mock/token", {"token": None}, headers=bearer("new"))
    assert (await mock.call("GET", "/v1/info")).status == 200


async def test_a_request_for_another_site_does_nothing(start):
    mock = await start(site="Zürich 100%+")
    wrong = {"Expected-Site": "lab", "Idempotency-Key": "key"}
    for method, path in [("POST", "/v1/vms"), ("DELETE", "/v1/creates/key"), ("GET", "/v1/vms/x")]:
        reply = await mock.call(method, path, SMALL, headers=wrong)
        assert (*reply.error, reply.body["site"]) == (409, "SiteMismatch", "Zürich 100%+")
    right = wrong | {"Expected-Site": quote("Zürich 100%+")}
    assert (await mock.call("POST", "/v1/vms", SMALL, headers=right)).status == 201


async def test_an_unknown_route_cannot_be_taken_for_a_missing_machine(mock):
    assert (await mock.call("GET", "/v2/vms/x")).error == (404, "RouteNotFound")
    assert (await mock.call("PUT", "/v1/vms/x")).error == (405, "MethodNotAllowed")


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", rb'{"tags": {"a": "\ud800"}}'])
async def test_a_body_that_is_not_json_is_a_bad_request(mock, body):
    assert (await mock.call("PATCH", "/v1/vms/x", data=body)).error == (400, "BadRequest")


async def test_a_body_over_one_mebibyte_is_refused(mock):
    async with mock.session.patch("/v1/vms/x", data=io.BytesIO(b" " * (2**20 + 1))) as response:
        assert (response.status, response.content_type) == (413, "application/problem+json")
