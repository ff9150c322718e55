"""`driver.images`: an image is an AMI, with one EBS snapshot for each disk.

CreateImage takes no token, but an AMI's name is unique in an account and region, and is made from
the token. Deregistering an AMI leaves its snapshots, so those are marked with its id first, and
stand for the image until the last is deleted.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from vmoperator import driver
from vmoperator.drivers.ec2 import images, reading, records
from vmoperator.drivers.ec2.account import Account, tags_for
from vmoperator.drivers.ec2.failures import code_of
from vmoperator.drivers.ec2.shapes import EbsSnapshot, Image
from vmoperator.drivers.ec2.view import View, read_view

_CUT_OFF = "The AMI is deregistered, and some of its snapshots are not deleted yet."


class ImageDriver:
    """Implements `ResourceDriver`."""

    def __init__(self, account: Account) -> None:
        self._account = account

    async def list(
        self, tags: Mapping[str, str], ids: Sequence[str], cursor: str | None
    ) -> driver.Listing[driver.Image]:
        wanted = reading.tag_filters(tags)
        valid = [each for each in ids if reading.is_id(each, "ami")]
        if ids and not valid:
            return driver.Listing([])
        named = {"image-id": valid} if ids else {}
        amis, cursor = await images.page(self._account, wanted | named, cursor)
        found = await _reports(self._account, amis)
        if cursor is None:
            marked = {f"tag:{records.DELETED_WITH}": valid or ["ami-*"]}
            found += await _half_deleted(self._account, wanted | marked)
        # Reads that lag may show an image both ways.
        items = [*{i.id: i for i in found if tags.items() <= i.tags.items()}.values()]
        return driver.Listing(items, cursor, len(repr(items)))

    async def get(self, image_id: str) -> driver.Image | None:
        if ami := await images.by_id(self._account, image_id):
            return (await _reports(self._account, [ami]))[0]
        left = await _marked(self._account, image_id)
        return _report(image_id, left[0].tags, "Failed", _CUT_OFF) if left else None

    async def create(self, request: driver.ImageRequest) -> driver.Image | None:
        account, token = self._account, request.token
        name = f"vmoperator-{driver.digest(token, length=32)}"
        async with account.lock(request.machine_id):
            found = await _with_token(account, token)
            found = found or await images.find(account, {"name": [name]})
            ami = found[0] if found else await _make(account, request, name)
        if ami.tags.get(driver.names.TOKEN_TAG) != token:
            return None
        return (await _reports(account, [ami]))[0]

    async def update(self, image_id: str, change: driver.Retag) -> driver.Image | None:
        account = self._account
        async with account.lock(image_id):
            ami = await images.by_id(account, image_id)
            parts = await (images.parts(account, ami) if ami else _marked(account, image_id))
            if ami is None and not parts:
                return None
            tags = ami.tags if ami else parts[0].tags
            driver.retagged(tags, change)
            differing = {key: value for key, value in change.tags.items() if tags.get(key) != value}
            ids = [part.snapshot_id for part in parts]
            await account.retag([image_id, *ids] if ami else ids, differing)
            async for _ in account.poll("the image's new tags"):
                image = await self.get(image_id)
                if image is None or all(image.tags.get(k) == v for k, v in differing.items()):
                    break
            return image

    async def delete(self, image_id: str) -> driver.Image | None:
        account = self._account
        async with account.lock(image_id):
            ami = await images.by_id(account, image_id)
            known = await _deregister(account, ami) if ami else set()
            marked = {part.snapshot_id for part in await _marked(account, image_id)}
            await _delete_snapshots(account, known | marked)
        return None

    async def cancel(self, token: str, ownership_tags: Mapping[str, str]) -> driver.Image | None:
        account, owner = self._account, ownership_tags.items()
        for ami in await _with_token(account, token):
            if owner <= ami.tags.items():
                await self.delete(ami.image_id)
        # EC2 drops a failed AMI by itself, and a person may have deregistered one.
        wanted = {f"tag:{driver.names.TOKEN_TAG}": [token]}
        left = [
            part
            for part in await images.snapshots(account, wanted)
            if part.tags.get(driver.names.TOKEN_TAG) == token and owner <= part.tags.items()
            if images.is_original(part)
        ]
        if left and not await images.find(account, {"name": {p.tags[records.IMAGE] for p in left}}):
            await _delete_snapshots(account, {part.snapshot_id for part in left})
        return None


async def _with_token(account: Account, token: str) -> list[Image]:
    found = await images.find(account, {f"tag:{driver.names.TOKEN_TAG}": [token]})
    return [ami for ami in found if ami.tags.get(driver.names.TOKEN_TAG) == token]


async def _make(account: Account, request: driver.ImageRequest, name: str) -> Image:
    view = await read_view(account, request.machine_id)
    if view is None and account.may_be_stale(f"no {request.machine_id}"):
        raise driver.Busy("EC2 does not show the instance.", request.machine_id)
    if view is None or view.state == "shutting-down":
        raise driver.Rejected("The instance to be copied is terminated.", request.machine_id)
    sources = _sources(view)
    tags = {
        **request.tags,
        **records.source_tags(sources),
        records.IMAGE: name,
        records.COPY_OF: view.id,
        records.CONSISTENCY: "Stopped" if view.state == "stopped" else "CrashConsistent",
    }
    if records.room([*tags, records.DELETED_WITH]) < 0:
        raise driver.Rejected("The image would have more than EC2's 50 tags. Remove some.")
    foreign = sorted(view.instance.devices.keys() - {source.device for source in sources})
    await account.write(
        "CreateImage",
        "InvalidAMIName.Duplicate",
        InstanceId=view.id,
        Name=name,
        Description=request.name[:255],
        NoReboot=True,
        BlockDeviceMappings=[{"DeviceName": device, "NoDevice": ""} for device in foreign],
        TagSpecifications=[tags_for("image", tags), tags_for("snapshot", tags)],
    )
    async for _ in account.poll("the new image"):
        if found := await images.find(account, {"name": [name]}):
            break
    return found[0]


def _sources(view: View) -> list[records.Source]:
    devices = view.instance.devices
    if (
        view.state not in ("running", "stopped")
        or records.Swap.under_way(view.tags)
        or records.Rebuilding.read(view.tags)
        # A volume that does not show yet must not pass for somebody else's, and be left out.
        or any(ebs.volume_id not in view.volumes for ebs in devices.values())
        or any(ebs.status in ("attaching", "detaching") for ebs in devices.values())
    ):
        raise driver.Busy("The instance cannot be copied while it or its disks are changing.")
    if (root := view.instance.root_device_name) not in view.disks:
        raise driver.Rejected("The instance has no root volume on EBS.")
    data = {device: name for name, device in records.disk_devices(view.tags).items()}
    names = {device: data.get(device, "") for device in view.disks} | {root: records.ROOT}
    names |= {device: attachment.name for device, attachment in view.attachments.items()}
    volumes = {device: view.volumes[devices[device].volume_id] for device in sorted(names)}
    return [records.Source(d, v.volume_id, v.size, names[d]) for d, v in volumes.items()]


async def _deregister(account: Account, ami: Image) -> set[str]:
    """Returns the ids of the snapshots that this leaves."""
    parts = await images.parts(account, ami)
    if not images.has_begun(ami, parts):
        raise driver.Busy("The image cannot be deleted until EC2 shows all of its snapshots.")
    ids = {part.snapshot_id for part in parts}
    if ami.state == "available":  # It may have one more, of a volume that came at the last moment.
        ids |= {ebs.snapshot_id for ebs in ami.devices.values() if ebs.snapshot_id}
    launching = {"image-id": [ami.image_id], "instance-state-name": ["pending"]}
    if await account.instances(launching) or (
        ids and await reading.volumes(account, {"snapshot-id": ids, "status": ["creating"]})
    ):
        raise driver.Busy("An instance or a volume is being made from the image.")
    if ids:
        tags = {key: value for key, value in ami.tags.items() if not key.startswith("aws:")}
        await account.tag(sorted(ids), tags | {records.DELETED_WITH: ami.image_id})
    try:
        await account.write("DeregisterImage", ImageId=ami.image_id)
    except driver.ProviderError as error:
        if code_of(error) not in ("InvalidAMIID.Unavailable", "InvalidAMIID.NotFound"):
            raise
    async for _ in account.poll("that the image is deregistered"):
        if await images.by_id(account, ami.image_id) is None:
            break
    return ids


async def _delete_snapshots(account: Account, ids: set[str]) -> None:
    for each in sorted(ids):
        await account.write("DeleteSnapshot", "InvalidSnapshot.NotFound", SnapshotId=each)
    # One that is still pending goes only once it is complete.
    async for _ in account.poll("that the image's snapshots are deleted", briefly=True):
        if not ids or not await images.snapshots(account, {"snapshot-id": ids}):
            return


async def _marked(account: Account, image_id: str) -> list[EbsSnapshot]:
    if not reading.is_id(image_id, "ami"):
        return []
    return await images.snapshots(account, {f"tag:{records.DELETED_WITH}": [image_id]})


async def _half_deleted(account: Account, wanted: reading.Wanted) -> list[driver.Image]:
    left = {p.tags[records.DELETED_WITH]: p.tags for p in await images.snapshots(account, wanted)}
    ids = sorted(left)
    for start in range(0, len(ids), reading.PAGE_SIZE):
        for ami in await images.find(account, {"image-id": ids[start : start + reading.PAGE_SIZE]}):
            del left[ami.image_id]
    return [_report(image_id, tags, "Failed", _CUT_OFF) for image_id, tags in left.items()]


async def _reports(account: Account, amis: Sequence[Image]) -> list[driver.Image]:
    parts = defaultdict[str, list[EbsSnapshot]](list)
    for part in await images.parts(account, *(a for a in amis if a.state in images.UNFINISHED)):
        parts[part.tags[records.IMAGE]].append(part)
    return [_report_ami(ami, parts[ami.name]) for ami in amis]


def _report_ami(ami: Image, parts: Sequence[EbsSnapshot]) -> driver.Image:
    if ami.state == "available":
        # The tags were chosen before the copy, and a volume may have been detached in between.
        image, copied = _report(ami.image_id, ami.tags, "Ready"), images.disk_devices(ami)
        return replace(image, disks=tuple(disk for disk in image.disks if disk.name in copied))
    if ami.state not in images.UNFINISHED:
        why = ami.reason[:400] or f"The AMI is {ami.state}."
        return _report(ami.image_id, ami.tags, "Failed", why)
    if broken := next((part for part in parts if part.state == "error"), None):
        why = broken.state_message[:400] or "One of its EBS snapshots has failed."
        return _report(ami.image_id, ami.tags, "Failed", why)
    return _report(ami.image_id, ami.tags, "Creating", progress=_progress(ami, parts))


def _progress(ami: Image, parts: Iterable[EbsSnapshot]) -> int:
    sizes = {source.volume_id: source.size for source in records.sources(ami.tags)}
    percent = ((part.volume_id, part.progress.removesuffix("%")) for part in parts)
    done = sum(sizes.get(volume, 0) * int(n) for volume, n in percent if n.isdecimal())
    return min(100, done // max(1, sum(sizes.values())))


def _report(
    image_id: str,
    tags: Mapping[str, str],
    phase: driver.StoragePhase,
    message: str = "",
    progress: int | None = None,
) -> driver.Image:
    sizes = {source.name: source.size * 1024 for source in records.sources(tags) if source.name}
    return driver.Image(
        id=image_id,
        phase=phase,
        tags=records.shown(tags),
        disk_mib=sizes.pop(records.ROOT, 0),
        disks=tuple(driver.Disk(name, size) for name, size in sizes.items()),
        consistency="Stopped" if tags.get(records.CONSISTENCY) == "Stopped" else "CrashConsistent",
        message=message,
        progress=progress,
    )
