import asyncio
from urllib.parse import quote

import pytest

from unit.mock.rig import SMALL


async def test_a_known_key_returns_its_machine_whatever_the_body(mock):
    machine = await mock.get(await mock.create("key"))
    for body in (b'{"image": "other", "cpu": 8, "memoryMiB": 1}', b"not JSON"):
        reply = await mock.call("POST", "/v1/vms", data=body, headers={"Idempotency-Key": "key"})
        assert (reply.status, reply.body) == (200, machine)


async def test_creates_that_race_make_one_machine(mock):
    replies = await asyncio.gather(*(mock.post("key") for _ in range(10)))
    assert sorted(reply.status for reply in replies) == [200] * 9 + [201]


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "k" * 256}, {"Idempotency-Key": "ü"}])
async def test_a_create_needs_a_usable_key(mock, headers):
    reply = await mock.call("POST", "/v1/vms", SMALL, headers=headers)
    assert reply.error == (400, "BadRequest")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"cpu": 257}, "256"),
        ({"memoryMiB": 2**20 + 1}, "1 TiB"),
        ({"cpu": 0}, "cpu"),
        ({"cpu": "2"}, "cpu"),
        ({"image": ""}, "image"),
        ({"powerState": "Off"}, "'Running' or 'Stopped'"),
        ({"tags": {"a": 1}}, "tags.a"),
        ({"colour": "red"}, "colour"),
    ],
)
async def test_a_rejection_says_why_and_uses_up_no_key(mock, fields, words):
    reply = await mock.post("key", **fields)
    assert reply.error == (422, "Invalid")
    assert words in reply.body["detail"]
    assert (await mock.post("key", cpu=256, memoryMiB=2**20)).status == 201


async def test_a_key_is_spent_once_its_machine_is_gone(mock, clock):
    await mock.delete(await mock.create("key"))
    assert (await mock.post("key")).body["phase"] == "Deleting"
    clock.advance(1)
    assert (await mock.post("key")).error == (410, "KeySpent")


@pytest.mark.parametrize("key", ["plain", "a/b {c}?%2F"])
async def test_cancelling_spends_a_key_that_was_never_seen(start, key):
    mock = await start(site="lab")
    cancelled = await mock.ok("DELETE", f"/v1/creates/{quote(key, safe='')}")
    assert cancelled == {"site": "lab", "machine": None}
    assert (await mock.post(key)).error == (410, "KeySpent")


async def test_cancelling_returns_the_machine_until_it_is_gone(mock, clock):
    machine = await mock.create("key", tags={"a": "1", "b": "2"})
    for _ in range(2):
        found = (await mock.ok("DELETE", "/v1/creates/key", params={"tag": "a=1"}))["machine"]
        assert (found["id"], found["phase"]) == (machine, "Deleting")
        assert (await mock.post("key")).error == (410, "KeySpent")
        clock.advance(0.5)
    assert (await mock.ok("DELETE", "/v1/creates/key"))["machine"] is None
    assert await mock.listed() == []


@pytest.mark.parametrize("tags", [["a=1", "b=2"], ["a=2"], ["a=2", "a=1"]])
async def test_cancelling_spares_a_machine_that_lacks_a_tag(instant, tags):
    machine = await instant.create("key", tags={"a": "1"})
    assert (await instant.ok("DELETE", "/v1/creates/key", params={"tag": tags}))["machine"] is None
    assert await instant.listed() == [machine]
    assert (await instant.post("key")).error == (410, "KeySpent")
