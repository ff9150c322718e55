import pytest

NOT_FOUND = (404, "MachineNotFound")


async def lapse(mock, **spec):
    await mock.ok("PUT", "/_mock/lapse", spec)


async def read(mock, machine, below=""):
    return await mock.call("GET", f"/v1/vms/{machine}{below}")


async def test_all_machines_are_denied_until_the_lapse_is_ended(instant, clock):
    old = await instant.create("old")
    before = await instant.get(old)
    await lapse(instant)
    new = await instant.create()
    clock.advance(10_000)

    assert await instant.listed() == []
    for reply in [
        await read(instant, m, below) for m in (old, new) for below in ("", "/snapshots")
    ]:
        assert reply.error == NOT_FOUND
    assert (await instant.post("old")).body == before
    assert len((await instant.ok("GET", "/_mock/machines"))["items"]) == 2

    assert await instant.ok("DELETE", "/_mock/lapse") == {"lapse": None}
    assert await instant.listed() == [old, new]
    assert await instant.get(old) == before


async def test_a_lapse_of_some_machines_ends_by_itself(instant, clock):
    first, second, third = [await instant.create(tags={"team": "web"}) for _ in range(3)]
    await lapse(instant, ids=[second], seconds=5)
    clock.advance(4.9)
    shown = {"ids": [second], "seconds": 5, "changes": False}
    assert await instant.ok("GET", "/_mock/lapse") == {"lapse": shown}
    assert await instant.listed(limit=1) == await instant.listed(tag="team=web") == [first, third]
    assert await instant.listed(id=second) == []
    assert [(await read(instant, m)).status for m in (first, second)] == [200, 404]

    clock.advance(0.2)
    assert await instant.listed() == [first, second, third]
    assert await instant.ok("GET", "/_mock/lapse") == {"lapse": None}


async def test_changes_reach_a_hidden_machine_by_default(instant):
    machine = await instant.create()
    await lapse(instant)
    assert (await instant.patch(machine, tags={"a": "b"})).body["tags"] == {"a": "b"}
    assert (await instant.delete(machine)).status == 202
    assert (await instant.stats())["machines"] == 0


async def test_changes_can_miss_it_too_and_then_do_nothing(instant):
    machine = await instant.create("key", powerState="Stopped")
    snapshot = await instant.snapshot(machine, "taken")
    journal = await instant.journal()
    await lapse(instant, changes=True)

    replies = [
        await instant.patch(machine, powerState="Running"),
        await instant.take(machine),
        await instant.restore(machine, snapshot, "undo"),
        await instant.call("DELETE", f"/v1/vms/{machine}/snapshots/{snapshot}"),
        await instant.call("DELETE", f"/v1/vms/{machine}/creates/taken"),
        await instant.delete(machine),
    ]
    assert {reply.error for reply in replies} == {NOT_FOUND}
    assert (await instant.ok("DELETE", "/v1/creates/key"))["machine"] is None
    assert await instant.journal() == journal


@pytest.mark.parametrize("spec", [{"ids": []}, {"seconds": -1}, {"machines": ["vm-1"]}])
async def test_a_bad_lapse_is_refused(instant, spec):
    machine = await instant.create()
    assert (await instant.call("PUT", "/_mock/lapse", spec)).status == 422
    assert await instant.listed() == [machine]
