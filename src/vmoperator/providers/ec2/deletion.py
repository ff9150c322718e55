"""Deletion, of an instance and of what terminating it would leave behind."""

from collections.abc import Mapping

from vmoperator.api import names
from vmoperator.providers.ec2 import reading, records, snapshots, volumes
from vmoperator.providers.ec2.account import Account
from vmoperator.providers.ec2.shapes import EbsSnapshot, Protection, Volume
from vmoperator.providers.ec2.view import View
from vmoperator.providers.errors import ProviderError, Rejected

# Either one makes EC2 refuse a termination.
_PROTECTIONS = {"termination": "disableApiTermination", "stop": "disableApiStop"}


async def terminate(view: View) -> None:
    """The instance goes last, so that a deletion that has got so far ends by itself."""
    account, instance = view.account, view.instance
    if view.state == "shutting-down":
        return
    if view.tokens.awaits_any_but(s.token for s in view.sets()) or account.awaits_volume(view.id):
        raise ProviderError(
            "An earlier request may have made a volume or a snapshot for this machine. The operator"
            " waits for it to show until spec.ec2.consistencyWindow has passed."
        )
    if view.snapshots:
        await _require_unprotected(view)
    await snapshots.delete_parts(account, view.snapshots)
    loose = await volumes.loose(view)
    await volumes.delete(account, (v for v in loose if v.state in ("available", "error")))
    await volumes.tie(view, view.disks)
    adopted = instance.client_token != view.tags.get(names.TOKEN_TAG)
    if adopted and (request := instance.spot_instance_request_id):
        # If it is a persistent one, it would launch another instance.
        expired = "InvalidSpotInstanceRequestID.NotFound"
        await account.write("CancelSpotInstanceRequests", expired, SpotInstanceRequestIds=[request])
    await account.write("TerminateInstances", InstanceIds=[view.id])
    view.snapshots = []
    await view.until("that the instance terminates", lambda: view.state == "shutting-down")


async def _require_unprotected(view: View) -> None:
    """EC2 would refuse by itself, but only after the snapshots are lost."""
    for against, attribute in _PROTECTIONS.items():
        reply = await view.account.read(
            "DescribeInstanceAttribute", Protection, InstanceId=view.id, Attribute=attribute
        )
        if reply.disable_api_termination.value or reply.disable_api_stop.value:
            raise Rejected(f"The instance has EC2's {against} protection. Switch that off.")


async def sweep_instance(account: Account, instance_id: str) -> None:
    """Delete what an instance that is gone has left."""
    if reading.is_id(instance_id):
        parts = await reading.snapshots(account, {f"tag:{records.SNAPSHOT_OF}": [instance_id]})
        loose = await reading.volumes(account, {f"tag:{records.LOOSE}": [instance_id]})
        await _sweep(account, parts, loose)


async def sweep_owner(account: Account, stamp: Mapping[str, str]) -> None:
    """The same by owner, for an instance that a person or a spot interruption terminated."""
    if mark := records.owner_mark(stamp):
        parts = await reading.snapshots(account, {f"tag:{records.MACHINE_OWNER}": [mark]})
        wanted = {f"tag:{names.NAME_TAG}": [stamp[names.NAME_TAG]], "tag-key": [records.LOOSE]}
        loose = await reading.volumes(account, wanted)
        await _sweep(account, parts, [v for v in loose if records.owner_mark(v.tags) == mark])


async def _sweep(account: Account, parts: list[EbsSnapshot], loose: list[Volume]) -> None:
    owners = {part.tags.get(records.SNAPSHOT_OF, "") for part in parts}
    owners |= {volume.tags.get(records.LOOSE, "") for volume in loose}
    gone = {i for i in owners if reading.is_id(i) and await reading.instance(account, i) is None}
    parts = [part for part in parts if part.tags.get(records.SNAPSHOT_OF) in gone]
    await snapshots.delete_parts(account, parts)
    await volumes.delete(account, (v for v in loose if v.tags.get(records.LOOSE) in gone))
