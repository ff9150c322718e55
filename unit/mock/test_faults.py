import asyncio
import json

import aiohttp
import pytest
from jsonschema import ValidationError

from mockprovider import faults, store
from unit.mock.rig import SMALL


def raw_create(mock, **options):
    return mock.session.post("/v1/vms", json=SMALL, headers={"Idempotency-Key": "key"}, **options)


async def leave(request):
    request.cancel()
    await asyncio.wait([request])


async def test_a_status_strikes_its_operation_the_given_number_of_times(mock):
    rule = {"operation": "create", "times": 2, "status": 429, "retryAfter": 7, "detail": "Slow."}
    await mock.inject(rule)
    assert await mock.listed() == []
    for _ in range(2):
        reply = await mock.post("key")
        assert (reply.status, reply.headers["Retry-After"], reply.body["detail"]) == (
            429,
            "7",
            "Slow.",
        )
    assert (await mock.post("key")).status == 201
    assert (await mock.ok("GET", "/_mock/faults"))["rules"] == [rule | {"hits": 2}]
    requests = (await mock.stats())["requests"]
    assert {name: count for name, count in requests.items() if count} == {"list": 1, "create": 3}


async def test_a_seed_repeats_its_faults(mock):
    async def statuses(seed):
        await mock.inject({"probability": 0.5, "status": 500}, seed=seed)
        return [(await mock.call("GET", "/v1/info")).status for _ in range(20)]

    assert await statuses(1) == await statuses(1) != await statuses(2)


@pytest.mark.parametrize(
    "rule",
    [
        {},
        {"hang": True, "status": 500},
        {"status": 200},
        {"hang": True, "retryAfter": 1},
        {"operation": "get", "loopCursor": True},
        {"operation": "reboot", "hang": True},
    ],
)
async def test_a_bad_rule_is_refused_and_the_old_ones_stay(mock, rule):
    await mock.inject({"status": 503})
    assert (await mock.call("PUT", "/_mock/faults", {"rules": [rule]})).status == 422
    assert (await mock.call("GET", "/v1/info")).status == 503


async def test_a_bare_404_is_html_and_does_not_act(mock):
    await mock.inject({"bare404": True})
    async with raw_create(mock) as response:
        assert (response.status, response.content_type) == (404, "text/html")
    assert (await mock.stats())["created"] == 0


async def test_clearing_the_rules_releases_a_hung_request_undone(mock):
    await mock.inject({"hang": True})
    request = asyncio.create_task(mock.post("key"))
    await mock.until_held(1)
    await mock.ok("DELETE", "/_mock/faults")
    assert (await request).status == 503
    assert (await mock.post("key")).status == 201


@pytest.mark.parametrize("action", ["hang", "endless"])
async def test_a_held_request_ends_when_its_client_leaves(mock, action):
    await mock.inject({action: True})
    request = asyncio.create_task(mock.post("key"))
    await mock.until_held(1)
    await leave(request)
    await mock.until_held(0)


@pytest.mark.parametrize("rule", [{"hang": True}, {"delay": 5}])
async def test_a_held_request_does_not_keep_the_mock_from_stopping(start, rule):
    mock = await start()
    await mock.inject(rule)
    async with aiohttp.ClientSession() as outsider:
        async with mock.session.get("/healthz") as health:
            request = asyncio.ensure_future(outsider.get(health.url.with_path("/v1/info")))
        await mock.until_held(1)
        await start()
        with pytest.raises(aiohttp.ClientConnectionError):
            await request


@pytest.mark.parametrize(("cancelled", "created"), [(False, 1), (True, 0)])
async def test_a_late_create_lands_after_its_client_has_gone(mock, clock, cancelled, created):
    await mock.inject({"operation": "create", "delay": 30})
    request = asyncio.create_task(mock.post("key"))
    await mock.until_held(1)
    await leave(request)
    assert (await mock.stats())["created"] == 0
    if cancelled:
        await mock.ok("DELETE", "/v1/creates/key")
    clock.advance(30)
    await mock.until_held(0)
    assert (await mock.stats())["created"] == created


async def test_a_delayed_reply_comes_after_the_act(mock, clock):
    await mock.inject({"delayReply": 30})
    request = asyncio.create_task(mock.post("key"))
    await mock.until_held(1)
    assert ((await mock.stats())["created"], request.done()) == (1, False)
    clock.advance(30)
    assert (await request).status == 201


@pytest.mark.parametrize(
    ("action", "error"),
    [
        ("loseReply", aiohttp.ClientConnectionError),
        ("malformed", json.JSONDecodeError),
        ("wrongShape", ValidationError),
    ],
)
async def test_a_spoilt_reply_hides_a_create_that_happened(mock, action, error):
    await mock.inject({action: True, "times": 1})
    with pytest.raises(error):
        await mock.post("key")
    assert (await mock.post("key")).status == 200


async def test_an_oversized_reply_is_wrong_only_in_size(mock, monkeypatch):
    monkeypatch.setattr(faults, "OVERSIZED_BYTES", 2**20)
    await mock.inject({"oversized": True})
    async with raw_create(mock) as response:
        assert len(await response.read()) > 2**20
        assert (await response.json())["phase"] == "Provisioning"


async def test_an_endless_reply_is_bounded_in_time(mock, clock):
    await mock.inject({"endless": True})
    async with raw_create(mock) as response:
        for _ in range(3):
            assert (await response.content.readexactly(16)).isspace()
            clock.advance(1)
        clock.advance(faults.ENDLESS_SECONDS)
        assert (await response.json())["phase"] == "Provisioning"


async def test_a_looping_cursor_leads_back_to_the_same_page(mock):
    await mock.inject({"loopCursor": True})
    machine = await mock.create()
    found, cursor = await mock.page()
    assert found == [machine]
    assert await mock.page(cursor=cursor) == (found, cursor)


@pytest.mark.parametrize(("follow", "status"), [(False, 307), (True, 200)])
async def test_a_followed_redirect_is_counted(mock, follow, status):
    await mock.inject({"redirect": True})
    async with raw_create(mock, allow_redirects=follow) as response:
        assert response.status == status
    assert (await mock.stats())["redirectsFollowed"] == int(follow)


async def test_the_journal_has_each_change_with_the_tags_before_it(mock, clock):
    machine = await mock.create(tags={"owner": "a"})
    clock.advance(1)
    await mock.patch(machine, tags={"owner": "b"})
    await mock.ok("POST", f"/_mock/machines/{machine}/fail")
    await mock.delete(machine)
    clock.advance(1)
    changes = [
        ("create", "a"),
        ("finish", "a"),
        ("update", "a"),
        ("fail", "b"),
        ("delete", "b"),
        ("gone", "b"),
    ]
    assert await mock.journal() == [
        {"sequence": sequence, "operation": operation, "id": machine, "tags": {"owner": owner}}
        for sequence, (operation, owner) in enumerate(changes, start=1)
    ]
    stats = await mock.stats()
    assert (stats["created"], stats["deleted"], stats["machines"]) == (1, 1, 0)


@pytest.mark.parametrize(
    ("after", "kept", "dropped"), [(0, [3, 4, 5], 2), (2, [3, 4, 5], 0), (4, [5], 0)]
)
async def test_the_journal_says_how_many_entries_a_reader_missed(
    mock, monkeypatch, after, kept, dropped
):
    monkeypatch.setattr(store, "JOURNAL_LENGTH", 3)
    for _ in range(5):
        await mock.create()
    journal = await mock.ok("GET", "/_mock/journal", params={"after": after})
    assert ([entry["sequence"] for entry in journal["entries"]], journal["dropped"]) == (
        kept,
        dropped,
    )
