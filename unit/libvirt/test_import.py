from vmoperator.api.base import Key
from vmoperator.core.adoption import describe
from vmoperator.core.observation import Provider


async def test_an_interface_with_no_source_can_be_named_in_a_spec(rig):
    found = await rig.driver.get(rig.stranger("theirs"))
    rig.domain(found).attachDeviceFlags("<interface type='user'/>")
    found = await rig.driver.get(found.id)
    spec = describe(found, Provider("host"), Key("team", "default"), "Observe")
    assert spec["networks"] == [{"name": "user"}]
