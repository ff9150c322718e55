"""What users do with a pool, and how it must stand once the faults have stopped."""

import asyncio
from contextlib import suppress

from unit.fakes.apiserver import copy
from unit.fakes.world import GARBAGE_DELAY, ready
from unit.simulation.pool_promises import (
    POOL,
    PoolPromises,
    index_of,
    is_held,
    is_held_back,
    is_ready,
)
from unit.simulation.promises import owner
from vmoperator.api.changes import Stop
from vmoperator.core.verdict import STALLED
from vmoperator.kube.api import ENDPOINT_SLICES, POOLS, SERVICES, VIRTUAL_MACHINES, ApiError
from vmoperator.providers.errors import ProviderError


class Pools:
    """There is one pool. Each public act takes a member's name, and returns whether it was done."""

    WEIGHTS = {
        "resize_pool": 6,
        "spoil_template": 1.5,
        "reimage_pool": 2.5,
        "take_template_back": 3,
        "scale_pool": 3,
        "set_replace_policy": 1,
        "protect_member": 1,
        "edit_member": 1,
        "delete_member": 1,
        "stop_member_at_provider": 1,
        "take_member_name": 0.7,
        "restore_pool": 0.7,
    }

    def __init__(self, world, promises, providers):
        self._world = world
        self._rng = world.rng
        self._promises = promises
        self._provider = providers[0]
        self._former = []
        PoolPromises(world, promises)

    def apply(self):
        rng = self._rng
        self._world.add_pool(
            template={"disk": "4Gi"},
            replicas=rng.choice([2, 3, 3, 4]),
            maxUnavailable=rng.choice([1, 1, 2]),
            minReadySeconds=rng.choice([0, 0, 0, 3]),
            replacePolicy=rng.choice(["Never", "Replace", "Replace"]),
        )

    def act(self):
        (act,) = self._rng.choices(list(self.WEIGHTS), self.WEIGHTS.values())
        name = f"{POOL}-{self._rng.randrange(4)}"
        with suppress(ApiError, ProviderError):
            if getattr(self, act)(name):
                return act, f"{name}, with the pool at {self._pool['spec']}"
        return None

    def resize_pool(self, name):
        memory = f"{self._rng.randint(1, 8)}Gi"
        more = self._rng.choice([{}, {}, {"cpu": 2}, {"tags": {"size": memory}}])
        return self._edit(memory=memory, **more)

    def spoil_template(self, name):
        return self._edit(cpu=512)

    def reimage_pool(self, name):
        image, disk = f"debian-{self._rng.randint(11, 14)}", self._rng.choice(["2Gi", "8Gi"])
        return self._edit(**self._rng.choice([{"image": image}, {"image": image}, {"disk": disk}]))

    def take_template_back(self, name):
        return self._former and self._world.edit_template(**{"tags": None} | self._former.pop())

    def scale_pool(self, name):
        return self._world.patch(
            POOL, POOLS, spec={"replicas": self._rng.choice([0, 1, 2, 3, 4, 4])}
        )

    def set_replace_policy(self, name):
        other = "Never" if self._pool["spec"]["replacePolicy"] == "Replace" else "Replace"
        return self._world.patch(POOL, POOLS, spec={"replacePolicy": other})

    def protect_member(self, name):
        return self._world.edit(name, deletionProtection=self._rng.random() < 0.7)

    def edit_member(self, name):
        return self._world.edit(name, cpu=4)

    def delete_member(self, name):
        if vm := self._world.get(name):
            self._world.delete(name)
        return vm

    def stop_member_at_provider(self, name):
        machine = next((m for m in self._provider.machines if m.owner == owner(name)), None)
        return machine and self._provider.update(machine.id, Stop())

    def take_member_name(self, name):
        free = next(n for i in range(9) if not self._world.get(n := f"{POOL}-{i}"))
        return self._world.add_vm(free, tags={"stranger": "true"})

    def restore_pool(self, name):
        """With a new UID and no status, by a tool that strips the references to owners."""
        for kind in (VIRTUAL_MACHINES, SERVICES, ENDPOINT_SLICES):
            for body in self._world.all(kind):
                if _owner(body).get("kind") == POOLS.kind:
                    stripped = {"ownerReferences": None}
                    self._world.patch(body["metadata"]["name"], kind, metadata=stripped)
        self._world.restore(POOL, keep=(), kind=POOLS)
        return True

    async def delete_all(self):
        if self._pool:
            self._world.delete(POOL, POOLS)
            await asyncio.sleep(2 * GARBAGE_DELAY)

    def unsettled(self):
        if not (pool := self._pool) or self._is_right(pool):
            return None
        return f"the pool stays at {ready(pool)}, with {pool['status'].get('updating')}"

    def _is_right(self, pool):
        """Ready, or stalled for a reason that its members bear out."""
        spec, status, found = pool["spec"], pool["status"], ready(pool)
        template, vms = spec["template"]["spec"], self._world.all(VIRTUAL_MACHINES)
        members = [vm for vm in vms if _owner(vm).get("uid") == pool["metadata"]["uid"]]
        wanted = [vm for vm in members if index_of(vm["metadata"]["name"]) < spec["replicas"]]
        named = next(
            (vm for vm in vms if f'"{vm["metadata"]["name"]}"' in found.get("message", "")), None
        )
        if not self._is_served(status, wanted):
            return False
        match found.get("reason"):
            case "NameConflict":
                return named and "stranger" in named["spec"].get("tags", {})
            case "MemberStalled":
                return ready(named).get("reason") in STALLED
            case "QuotaExceeded":
                return ready(named).get("reason") == "QuotaExceeded"
            case "DeletionProtected":
                return named and is_held(named)
        behind = [vm for vm in wanted if _sizes(vm["spec"]) != _sizes(template)]
        if behind or len(members) != spec["replicas"] or not all(map(is_ready, wanted)):
            return False
        fixed = sorted(
            vm["metadata"]["name"]
            for vm in wanted
            if (vm["spec"]["image"], vm["spec"]["disk"]) != (template["image"], template["disk"])
        )
        counts = [status.get(field) for field in ("replicas", "readyReplicas", "updatedReplicas")]
        listed = [each["name"] for each in status.get("outOfDate", ())]
        expected = "ReplacementNeeded" if listed else "MembersReady"
        # A disk that is larger than the template ever asked is not out of date.
        other_image = {n for n in fixed if self._world.get(n)["spec"]["image"] != template["image"]}
        return (
            found.get("reason") == expected
            and other_image <= set(listed) <= set(fixed)
            and not (listed and spec["replacePolicy"] == "Replace")
            and counts == [len(wanted), len(wanted), len(wanted) - len(listed)]
        )

    def _is_served(self, status, wanted):
        in_turn = [claim["name"] for claim in status.get("updating", ())]
        up = [vm for vm in wanted if is_ready(vm) and vm["metadata"]["name"] not in in_turn]
        up += (vm for vm in wanted if is_held_back(vm) and vm["status"]["phase"] == "Running")
        addresses = {vm["status"]["addresses"][0]["address"] for vm in up}
        endpoints = (self._world.get(f"{POOL}-pool-ipv4", ENDPOINT_SLICES) or {}).get(
            "endpoints", ()
        )
        return {each["addresses"][0] for each in endpoints} == addresses

    @property
    def _pool(self):
        return self._world.get(POOL, POOLS)

    def _edit(self, **fields):
        self._former.append(copy(self._pool["spec"]["template"]["spec"]))
        return self._world.edit_template(**fields)


def _owner(body):
    return body["metadata"].get("ownerReferences", [{}])[0]


def _sizes(spec):
    return spec["cpu"], spec["memory"], spec.get("tags", {})
