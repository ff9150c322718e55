"""Deletion, of an instance and of what terminating it would leave behind."""

from vmoperator.api import names
from vmoperator.providers.ec2 import reading, records, snapshots, volumes
from vmoperator.providers.ec2.account import Account
from vmoperator.providers.ec2.shapes import EbsSnapshot, Volume
from vmoperator.providers.ec2.view import View


async def terminate(view: View) -> None:
    """The instance goes last, so that a deletion that has got so far ends by itself."""
    account, instance = view.account, view.instance
    if view.state == "shutting-down":
        return
    await snapshots.delete_parts(account, view.snapshots)
    loose = await volumes.loose(view)
    await volumes.delete(account, (v for v in loose if v.state in ("available", "error")))
    await volumes.tie(view, view.disks)
    adopted = instance.client_token != view.tags.get(names.TOKEN_TAG)
    if adopted and (request := instance.spot_instance_request_id):
        # If it is a persistent one, it would launch another instance.
        await account.write("CancelSpotInstanceRequests", SpotInstanceRequestIds=[request])
    await account.write("TerminateInstances", InstanceIds=[view.id])
    view.snapshots = []
    await view.until("that the instance terminates", lambda: view.state == "shutting-down")


async def sweep_instance(account: Account, instance_id: str) -> None:
    """Delete what an instance that is gone has left."""
    if reading.is_id(instance_id):
        parts = await reading.snapshots(account, {f"tag:{records.SNAPSHOT_OF}": [instance_id]})
        loose = await reading.volumes(account, {f"tag:{records.LOOSE}": [instance_id]})
        await _sweep(account, parts, loose)


async def sweep_token(account: Account, token: str) -> None:
    """The same by token, for an instance that a person or a spot interruption terminated."""
    parts = await reading.snapshots(account, {f"tag:{records.MACHINE_TOKEN}": [token]})
    wanted = {f"tag:{names.TOKEN_TAG}": [token], "tag-key": [records.LOOSE]}
    await _sweep(account, parts, await reading.volumes(account, wanted))


async def _sweep(account: Account, parts: list[EbsSnapshot], loose: list[Volume]) -> None:
    """An instance that lives without its stamp was released, and keeps what it has."""
    owners = {part.tags.get(records.SNAPSHOT_OF, "") for part in parts}
    owners |= {volume.tags.get(records.LOOSE, "") for volume in loose}
    gone = {i for i in owners if reading.is_id(i) and await reading.instance(account, i) is None}
    await snapshots.delete_parts(account, (p for p in parts if p.tags[records.SNAPSHOT_OF] in gone))
    await volumes.delete(account, (v for v in loose if v.tags[records.LOOSE] in gone))
