"""The sweep on moto, behind the layer that makes it behave more like EC2."""

import contextlib

from e2e.harness.manifests import virtual_machine
from e2e.harness.sweep.calls import Call, Effect
from vmoperator.drivers.ec2 import records
from vmoperator.drivers.ec2.account import Account
from vmoperator.drivers.ec2.driver import Ec2Driver


def _write(action, shape, **_):
    return Call(Effect.PROVIDER_WRITE, f"provider {action}")


def _listing(tags, ids, cursor):
    return Call(Effect.PROVIDER_POLL, "provider list by id" if ids else "provider list")


def tap():
    return (
        (Account, "make", _write),
        (Ec2Driver, "info", lambda: Call(Effect.PROVIDER_POLL, "provider info")),
        (Ec2Driver, "list", _listing),
        (Ec2Driver, "get", lambda _: Call(Effect.PROVIDER_READ, "provider get")),
    )


class Ec2Backend:
    operator_flags = ()
    second_image = "ami-0123456789abcdef2"  # SECOND_AMI of the Cloud, which is slow to import

    def __init__(self, cloud):
        self._cloud = cloud

    def connection(self):
        return self._cloud.connection(pollInterval="1h")

    def virtual_machine(self):
        return virtual_machine(
            dataDisks=[{"name": "data", "size": "1Gi"}], ports=[{"name": "ssh", "port": 22}]
        )

    def machines(self):
        """Whatever belongs to no instance, volume or image counts as a machine."""
        with self._cloud.lock:
            strays = set(self._cloud.leftovers()) - {each.id for each in self._volumes()}
            for image in self._images():
                strays -= {image.id, *(disk["Ebs"]["SnapshotId"] for disk in image.copied_disks)}
            machines = [self._describe(each, strays) for each in self._cloud.instances()]
        stray = {"addresses": [], "tags": {}, "snapshots": [], "restores": [], "problem": "leaked"}
        return machines + [stray | {"id": each} for each in sorted(strays)]

    def others(self):
        with self._cloud.lock:
            return {
                "volumes": [self._describe_volume(each) for each in self._volumes()],
                "images": [self._describe_image(each) for each in self._images()],
            }

    def created(self):
        return len(self._cloud.backend.all_instances())

    def _volumes(self):
        backend = self._cloud.backend
        return [each for each in backend.volumes.values() if self._is_volume(each)]

    def _is_volume(self, volume):
        return records.VOLUME in self._cloud.backend.tags[volume.id]

    def _images(self):
        return [each for each in self._cloud.backend.amis.values() if each.copied_disks]

    def _describe_volume(self, volume):
        return {
            "id": volume.id,
            "tags": records.shown(self._cloud.backend.tags[volume.id]),
            "phase": "Creating" if volume.status == "creating" else "Ready",
            "size": volume.size,
            "zone": volume.availability_zone,
            "machine": volume.attachment and volume.attachment.instance.id,
            "filled": bool(volume.snapshot_id),
        }

    def _describe_image(self, image):
        return {
            "id": image.id,
            "tags": records.shown(self._cloud.backend.tags[image.id]),
            "phase": {"available": "Ready", "pending": "Creating"}.get(image.state, "Failed"),
            "disks": {disk["DeviceName"]: disk["Ebs"]["VolumeSize"] for disk in image.copied_disks},
        }

    def _origin(self, instance, root):
        """What the root volume was made from. Only the Cloud's own AMIs have fixed ids."""
        if root is None or not root.snapshot_id:
            return root and instance.image_id
        fixed = (each for each in self._cloud.backend.amis.values() if not each.copied_disks)
        return next((each.id for each in fixed if each.ebs_snapshot.id == root.snapshot_id), "copy")

    def _describe(self, instance, strays):
        backend = self._cloud.backend
        tags = backend.tags[instance.id]
        snapshots = backend.snapshots.values()
        parts = [s for s in snapshots if backend.tags[s.id].get(records.SNAPSHOT_OF) == instance.id]
        devices = {s.id: backend.tags[s.id].get(records.DEVICE_OF + s.volume_id) for s in parts}
        mapping = instance.block_device_mapping
        disks = {device: backend.volumes[ebs.volume_id] for device, ebs in mapping.items()}
        strays -= {each.id for each in (instance, *parts, *disks.values(), *instance.nics.values())}
        volumes = {d: disks.pop(d) for d in list(disks) if self._is_volume(disks[d])}
        addresses = filter(None, (instance.private_ip, instance.public_ip))
        return {
            "id": instance.id,
            "state": instance.state,
            "type": instance.instance_type,
            "image": self._origin(instance, disks.get(instance.root_device_name)),
            "hostKeys": [instance.host_key],
            "has user data": bool(instance.user_data),
            "rebuilding": records.Rebuilding.read(tags) is not None,
            "volumes": {
                backend.tags[volume.id].get(records.ATTACHED_TO + instance.id): {
                    "size": volume.size,
                    "dies with the instance": mapping[device].delete_on_termination,
                }
                for device, volume in volumes.items()
            },
            "addresses": [{"address": address} for address in addresses],
            "tags": records.shown(tags),
            "disks": {
                device: {
                    "size": volume.size,
                    "tags": dict(backend.tags[volume.id]),
                    "dies with the instance": mapping[device].delete_on_termination,
                    "restored": bool(volume.snapshot_id),
                }
                for device, volume in disks.items()
            },
            "snapshots": [
                {"id": part, "tags": records.shown(backend.tags[part])}
                for part, device in devices.items()
                if device == instance.root_device_name
            ],
            "devices in snapshots": sorted(devices.values()),
            "restores": records.restores(tags),
        }


@contextlib.contextmanager
def open_backend(cluster):
    # Not at the top: each operator imports this module for its taps, and moto takes seconds.
    from e2e.harness.ec2.cloud import Cloud

    with Cloud() as cloud:
        yield Ec2Backend(cloud)
