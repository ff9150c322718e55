"""One machine on the node where it was just found, and the requests that change it."""

from collections.abc import Iterable
from typing import Any, Self

from vmoperator.providers.errors import ProviderError
from vmoperator.providers.proxmox import wire
from vmoperator.providers.proxmox.api import Api, Parameters, path
from vmoperator.providers.proxmox.cluster import read_config
from vmoperator.providers.proxmox.config import Config
from vmoperator.providers.proxmox.failures import Busy, Moved

POWER_TASKS = {"qmstart", "qmstop", "qmshutdown", "qmreboot", "hastart", "hastop"}
# A task holds each of these locks. One that is left when its task dies stays until root lifts it.
LOCK_TASKS = {
    "clone": "qmclone",
    "rollback": "qmrollback",
    "snapshot": "qmsnapshot",
    "snapshot-delete": "qmdelsnapshot",
}
_TASKS = {*POWER_TASKS, *LOCK_TASKS.values(), "qmdestroy", "qmconfig", "resize"}


async def running_tasks(api: Api, node: str, vmid: int, lock: str) -> set[str]:
    """The types of those that change the machine. A console is a task too."""

    def concerns(task: wire.Task) -> bool:
        if task.type == "qmclone":  # It is filed under its template, so any may be the one.
            return lock == "clone"
        return task.type in _TASKS and task.id == str(vmid)

    listed = await api.get(
        list[wire.Task], path("nodes", node, "tasks"), source="active", limit=999
    )
    candidates = (task for task in listed if task.endtime is None and concerns(task))
    # The list learns of a task's end a little later than the task's own status.
    return {t.type for t in candidates if (await api.task_status(t.upid)).status == "running"}


class Guest:
    tasks: set[str]
    power: wire.Power

    def __init__(self, api: Api, node: str, config: Config) -> None:
        self.api = api
        self.node = node
        self.config = config
        self.stale_lock = False

    @classmethod
    async def at(cls, api: Api, node: str, config: Config) -> Self:
        guest = cls(api, node, config)
        await guest._look()
        return guest

    @property
    def running(self) -> bool:
        # To back up a stopped machine, Proxmox runs QEMU without starting the guest.
        backing_up = self.power.qmpstatus == "prelaunch" and self.config["lock"] == "backup"
        return self.power.status == "running" and not backing_up

    def path(self, *segments: str) -> str:
        return path("nodes", self.node, "qemu", self.config.vmid, *segments)

    async def refresh(self) -> None:
        await self._reread()
        await self._look()

    async def begin(self, method: str, where: str, parameters: Parameters) -> str | None:
        """Send a change, and return its task."""
        self.require_idle()
        return await self.api.write(method, where, parameters)

    async def run(
        self, method: str, where: str, parameters: Parameters, patience: float | None = None
    ) -> bool:
        """Send a change, wait for it, and look again. False if its task still runs."""
        done = await self.api.finish(await self.begin(method, where, parameters), patience)
        await self.refresh()
        return done

    async def configure(
        self, settings: Parameters, remove: Iterable[str] = (), *, as_task: bool = False
    ) -> None:
        """The digest makes Proxmox refuse if anything has changed since we read, or if the vmid
        has passed to another machine."""
        changes = {key: value for key, value in settings.items() if self.config[key] != str(value)}
        if present := [key for key in remove if self.config[key]]:
            changes["delete"] = ",".join(present)
        if changes:
            changes["digest"] = self.config["digest"]
            await self.run("POST" if as_task else "PUT", self.path("config"), changes)

    async def amend(self, **fields: Any) -> None:
        """Change the record."""
        record = self.config.record.model_copy(update=fields)
        if record != self.config.record:
            record.require_room(self.config["description"])
            await self.configure({"description": record.within(self.config["description"])})

    def require_idle(self) -> None:
        # A hibernated machine has a lock too, but can be destroyed.
        if (lock := self.config["lock"]) not in ("", "suspended"):
            raise Busy(f"it is locked for {lock}")
        if self.tasks:
            raise Busy(f"the task {min(self.tasks)} runs")

    def require_off(self) -> None:
        if self.running:
            raise ProviderError("The machine must be stopped first.")

    async def _reread(self) -> None:
        config = await read_config(self.api, self.node, self.config.vmid)
        if config.id != self.config.id:
            raise Moved("its vmid has passed to another machine")
        self.config = config

    async def _look(self) -> None:
        before = self.config
        self.tasks = await running_tasks(self.api, self.node, before.vmid, before["lock"])
        self.stale_lock = False
        if (holder := LOCK_TASKS.get(before["lock"])) and holder not in self.tasks:
            await self._reread()  # The task may have ended well since the first read.
            self.stale_lock = self.config["digest"] == before["digest"]
        self.power = await self.api.get(wire.Power, self.path("status", "current"))
