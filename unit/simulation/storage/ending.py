"""How things must stand once the faults have stopped: Ready, or waiting for a true reason."""

from unit.fakes.shared_world import SharedWorld
from unit.fakes.world import ready
from unit.simulation.excuses import own_intent
from unit.simulation.promises import is_deleting
from unit.simulation.storage.promises import image_named, knows
from unit.simulation.storage.users import name_of, refs_of
from vmoperator.api import names, units
from vmoperator.api.base import SECRETS
from vmoperator.api.providerconfig import PROVIDER_CONFIGS
from vmoperator.api.snapshots import SNAPSHOTS
from vmoperator.api.virtualmachine import VIRTUAL_MACHINES
from vmoperator.api.virtualmachineimage import IMAGES
from vmoperator.api.virtualmachinevolume import VOLUMES


def reason_of(body):
    return ready(body).get("reason")


def is_ready(body):
    return ready(body).get("status") == "True"


class StorageEnding:
    def __init__(self, world, promises):
        self._world, self._promises, self._stores = world, promises, promises.stores

    def unsettled(self):
        """What is not yet as it should be, or None."""
        for kind in (*self._stores, SNAPSHOTS):
            for body in self._world.all(kind):
                if not self._is_right(kind, body):
                    return f"{kind.kind} {name_of(body)} stays at {ready(body)}"
        config = self._world.get("default", PROVIDER_CONFIGS)
        if not is_ready(config):
            return f"the config stays at {ready(config)}"
        reported = {*self._world.orphans(), *self._world.kept()}
        for kind, store in self._stores.items():
            for each in store.machines:
                body = self._world.get(each.owner.name, kind)
                shown = body and body["status"].get("id") == each.id
                if shown and each.id in reported:
                    return f"{each.id} is in use, and reported as left"
                named = f"{each.id}" in ready(body).get("message", "")
                if not (shown or named or each.id in reported or (body and is_deleting(body))):
                    return f"no leak: {each.id} is neither in use nor reported"
        return None

    def _is_right(self, kind, body):
        if kind == SNAPSHOTS:
            return self._is_right_snapshot(body)
        name, reason, recorded = name_of(body), reason_of(body), body["status"].get("id")
        owned = self._promises.owned_by(kind, name)
        bound = next((each for each in owned if each.id == recorded), None)
        if reason in ("ManyMachinesMissing", "ManyVolumesMissing", "ManyImagesMissing"):
            return not bound and sum(not r.machine for r in self._stores[kind].records.values()) > 2
        if is_deleting(body):
            return self._holds_deletion(kind, body, owned)
        match reason:
            case "Running" | "Stopped" | "VolumeReady" | "ImageReady":
                return owned == [bound] and self._is_as_declared(kind, body, bound)
            case "VolumeFailed" | "ImageFailed":
                return bound and bound.phase == "Failed"
            case "ImageIncomplete":
                return bound and self._lacks_a_volume(bound)
            case "MachineGone" | "VolumeLost" | "ImageLost":
                return own_intent(body) and not any(knows(body, each) for each in owned)
            case "Duplicate":
                return len(owned) > 1 and (kind, name) in self._promises.doubled
            case "QuotaExceeded":
                return self._has_no_room(kind, body, bound)
            case "ImageNotFound" | "ImageUnusable" | "WaitingForImage" if kind != IMAGES:
                return self._lacks_image(kind, body, bound)
        if kind == VIRTUAL_MACHINES:
            return self._machine_waits(body, bound)
        return (self._volume_waits if kind == VOLUMES else self._image_waits)(body, bound)

    def _is_as_declared(self, kind, body, resource):
        promises = self._promises
        if not promises.is_as_declared(kind, body, resource):
            return False
        if kind == VOLUMES:
            having = (vm for vm in self._vms() if vm["status"].get("id") == resource.attached_to)
            holders = resource.attached_to and [*map(name_of, having), resource.attached_to]
            return body["status"].get("attachedTo") in (holders or [None])
        if kind == IMAGES:
            return True
        # Without the tag, nobody can know which text the machine got.
        knowable = self._promises.roots.has_user_data(resource, body)
        return promises.roots.has(resource, body) and (knowable or self._was_untagged(resource))

    def _lacks_a_volume(self, image):
        vms = self._promises.versions_since(0, VIRTUAL_MACHINES, image.tags[names.MADE_FROM_TAG])
        return any(refs_of(vm).keys() - {disk.name for disk in image.disks} for vm in vms)

    def _was_untagged(self, machine):
        past = self._promises.states(VIRTUAL_MACHINES, machine.id)
        untagged = [each for each in past if names.USER_DATA_TAG not in each.tags]
        rebuilds = machine.tags.get(names.REBUILD_TAG)
        return any(each.tags.get(names.REBUILD_TAG) == rebuilds for each in untagged)

    def _holds_deletion(self, kind, body, owned):
        name = name_of(body)
        match reason_of(body):
            case "DeletionProtected":
                return body["spec"]["deletionProtection"]
            case "VolumeInUse":
                return any(each.attached_to for each in owned)
            case "WaitingForRename":
                # An heir from a backup cannot tell whether it had taken the machine yet.
                stalled = {"RenameRefused", "WaitingForRename", "MachineGone"}
                return bool({*self._heirs_reasons(name)} & stalled)
            case "RenameRefused":  # The former name has been applied again, or was.
                return "renamedFrom" in body["spec"] and self._promises.came_back(body)
            case "WaitingForImage":
                return self._is_being_copied(body)
            case "ImageInUse":
                users = (b for b in self._vms() + self._world.all(VOLUMES) if not is_ready(b))
                return any(image_named(each) == name for each in users)
        return False

    def _heirs_reasons(self, name):
        """An heir that is being deleted passes the machine on to its own heir."""
        for heir in (vm for vm in self._vms() if vm["spec"].get("renamedFrom") == name):
            yield reason_of(heir)
            if is_deleting(heir):
                yield from self._heirs_reasons(name_of(heir))

    def _is_being_copied(self, vm):
        """Or would be, but that the image waits for something, which is judged by itself."""
        images = self._world.all(IMAGES)
        its_names = {name_of(vm), vm["spec"].get("renamedFrom") or name_of(vm)}
        of_it = (each for each in images if each["spec"].get("virtualMachineRef") in its_names)
        return any(reason_of(each) == "QuotaExceeded" for each in of_it)

    def _lacks_image(self, kind, body, bound):
        if self._is_being_copied(body) or not image_named(body):
            return self._is_being_copied(body)
        image = self._world.get(image_named(body), IMAGES)
        if not is_ready(image):
            return (image is None) == (reason_of(body) == "ImageNotFound")
        sizes = {d["name"]: units.mebibytes(d["size"]) for d in image["status"].get("disks", ())}
        return kind == VOLUMES and not 0 < sizes.get("data", 0) <= self._size(body)

    def _machine_waits(self, vm, machine):
        spec, roots, reason = vm["spec"], self._promises.roots, reason_of(vm)
        outdated = machine and not (roots.has(machine, vm) and roots.has_user_data(machine, vm))
        match reason:
            case "UserDataNotFound":
                lacks = not self._world.get(spec["userDataSecretRef"]["name"], SECRETS)
                return lacks and (not machine or outdated)
            case "SpecMismatch":
                fixed = outdated and spec.get("rebuildPolicy") != "OnChange"
                return fixed or (machine and spec.get("zone", machine.zone) != machine.zone)
            case "WaitingForRename":
                # As for a deletion, an heir from a backup may yet want the machine.
                stalled = {"RenameRefused", "MachineGone"} & {*self._heirs_reasons(name_of(vm))}
                return outdated and bool(stalled)
            case "RebuildBlocked":
                held = spec["deletionProtection"] or (machine and machine.snapshots)
                # A new object that finds a machine may have an old manifest.
                found = machine and self._promises.is_inherited(vm, machine)
                return outdated and (held or found or self._promises.may_seem_behind(vm))
            case "Renamed" | "OwnershipLost":
                taken = self._stores[VIRTUAL_MACHINES].machines
                message = ready(vm)["message"]
                return any(f'"{m.id}"' in message and m.owner.name != name_of(vm) for m in taken)
            case "RenameRefused":
                return not machine and self._cannot_rename(vm)
        has = self._promises.attached(machine) if machine else {}
        return any(
            reason in self._obstacles(vm, machine, ref, has.get(name) == ref)
            for name, ref in refs_of(vm).items()
        )

    def _cannot_rename(self, vm):
        former = self._world.get(vm["spec"]["renamedFrom"])
        found = self._promises.owned_by(VIRTUAL_MACHINES, vm["spec"]["renamedFrom"])
        if len(found) != 1 or not former:
            return len(found) != 1
        exposes = former["spec"]["deletionProtection"] and not vm["spec"]["deletionProtection"]
        return (
            exposes
            or (own_intent(former) and not knows(former, found[0]))
            or former["status"].get("id", found[0].id) != found[0].id
        )

    def _obstacles(self, vm, machine, ref, has_it):
        if (body := self._world.get(ref, VOLUMES)) is None:
            return {"VolumeNotFound"}
        owned = self._promises.owned_by(VOLUMES, ref)
        volume = next((each for each in owned if each.id == body["status"].get("id")), None)
        if volume and has_it and volume.attached_to == machine.id:
            return set()
        found = set()
        if not is_ready(body):
            found.add("VolumeUnusable")
            # These two must not wait for each other.
            if reason_of(body) != "WaitingForFirstConsumer" or self._users(ref)[0] is not vm:
                found.add("WaitingForVolume")
        if volume:
            zones = [self._world.get(each, VOLUMES) for each in refs_of(vm).values()]
            zones = {each["status"].get("zone") for each in zones if each}
            zones |= {machine.zone if machine else vm["spec"].get("zone")}
            if len(zones - {None}) > 1:
                found.add("VolumeUnusable")
        if (volume and volume.attached_to) or self._users(ref)[0] is not vm:
            found.add("VolumeInUse")
        return found

    def _volume_waits(self, body, volume):
        spec = body["spec"]
        match reason_of(body):
            case "WaitingForFirstConsumer":
                first = self._users(name_of(body))[:1]
                placed = any("zone" in vm["status"] or "zone" in vm["spec"] for vm in first)
                return not (volume or placed or "zone" in spec)
            case "VolumeMissing":
                held = (
                    v["id"]
                    for vm in self._users(name_of(body))
                    for v in vm["status"].get("volumes", ())
                )
                return not volume and any(
                    not self._stores[VOLUMES].records[i].machine for i in held
                )
            case "SpecMismatch" if volume:
                elsewhere = "zone" in spec and volume.zone not in (None, spec["zone"])
                return elsewhere or ("source" in spec and self._promises.is_inherited(body, volume))
        return False

    def _image_waits(self, body, image):
        of = body["spec"].get("virtualMachineRef")
        vm = of and self._world.get(of)
        match reason_of(body):
            case "ImageNotFound" | "VirtualMachineNotFound":
                # With no machine and no providerRef, it does not look at a ClusterProviderConfig.
                looks = "providerRef" in body["spec"] or not isinstance(self._world, SharedWorld)
                return not (vm or (looks and self._promises.owned_by(IMAGES, name_of(body))))
            case "WaitingForMachine":
                return vm and not image and not is_ready(vm)
            case "SpecMismatch":
                return image and image.tags[names.MADE_FROM_TAG] != of
            case "ProviderRejected":  # which it does only if the machine has just gone
                return not image
        return False

    def _is_right_snapshot(self, body):
        of = body["spec"]["virtualMachineRef"]
        for machine in self._stores[VIRTUAL_MACHINES].machines:
            is_its = (own_intent(body) or {}).get("machine") == machine.id
            if is_its and any(knows(body, each) for each in machine.snapshots):
                shown = body["status"].get("virtualMachine", of)
                return is_ready(body) and shown == machine.owner.name
        vm = self._world.get(body["status"].get("virtualMachine", of))
        match reason_of(body):
            case "SnapshotLost":
                return not is_deleting(body)
            case "VirtualMachineNotFound":
                return vm is None
            case "WaitingForMachine" | "MachineMissing":
                return not is_ready(vm)
            case "Unsupported":
                return vm and bool(vm["status"].get("volumes"))
        return False

    def _has_no_room(self, kind, body, bound):
        stored = (each for k in (VOLUMES, IMAGES) for each in self._stores[k].machines)
        used = sum(each.size_mib for each in stored if each is not bound)
        used += sum(self._claim_held(k, b) for k in (VOLUMES, IMAGES) for b in self._world.all(k))
        if kind == VOLUMES:
            return used + self._size(body) > self._promises.limit()
        volumes = self._stores[VOLUMES].records
        return any(
            used + m.disk_mib + sum(volumes[v.volume_id].machine.size_mib for v in m.volumes)
            > self._promises.limit()
            for m in self._promises.owned_by(VIRTUAL_MACHINES, body["spec"]["virtualMachineRef"])
        )

    def _claim_held(self, kind, body):
        """While its deletion is blocked, an object keeps what it has claimed and not yet used."""
        claimed = ((own_intent(body) or {}).get("claim") or {}).get("storageMib", 0)
        has = sum(each.size_mib for each in self._promises.owned_by(kind, name_of(body)))
        return max(0, claimed - has) if is_deleting(body) else 0

    def _size(self, volume):
        return units.mebibytes(volume["spec"]["size"])

    def _vms(self):
        return self._world.all(VIRTUAL_MACHINES)

    def _users(self, ref):
        """Those that name it, oldest first."""
        named = (vm for vm in self._vms() if ref in refs_of(vm).values() and not is_deleting(vm))
        return sorted(named, key=lambda vm: (vm["metadata"]["creationTimestamp"], name_of(vm)))
