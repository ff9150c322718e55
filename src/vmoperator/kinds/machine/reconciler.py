"""Reconciles a VirtualMachine: the generic loop, with what it names, restores and backoffs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from vmoperator.api.base import SECRETS
from vmoperator.api.external import Intent
from vmoperator.api.machine import Capability, Machine
from vmoperator.api.reasons import READY, Reason
from vmoperator.api.snapshots import (
    RESTORES,
    SNAPSHOTS,
    VirtualMachineRestore,
    VirtualMachineSnapshot,
)
from vmoperator.api.storage import Image
from vmoperator.api.virtualmachine import VIRTUAL_MACHINES, VirtualMachine
from vmoperator.api.virtualmachineimage import IMAGES, VirtualMachineImage
from vmoperator.api.virtualmachinevolume import VOLUMES, VirtualMachineVolume
from vmoperator.driver.errors import Busy, ProviderError, SiteChanged, Throttled
from vmoperator.external import identity
from vmoperator.external.context import Context
from vmoperator.external.counted import CountedReconciler
from vmoperator.external.observation import Expected, Provider
from vmoperator.external.steps import Action, Create, Step, Update
from vmoperator.framework.api import ApiError
from vmoperator.framework.conditions import Condition
from vmoperator.framework.objects import Json, Key
from vmoperator.framework.packing import version
from vmoperator.framework.result import RequeueAfter, Result, Retry, Success
from vmoperator.framework.tasks import now
from vmoperator.kinds.machine import (
    claims,
    converge,
    failed_launch,
    owned,
    rebuild,
    rename,
)
from vmoperator.kinds.machine.backoffs import Backoffs
from vmoperator.kinds.machine.boots import present_boot
from vmoperator.kinds.machine.decide import MachineActuator, next_step
from vmoperator.kinds.machine.observation import MACHINE, MachineObservation, observe
from vmoperator.kinds.machine.prober import Prober
from vmoperator.kinds.machine.publisher import CONFLICT_RECHECK, OwnedObjects
from vmoperator.kinds.machine.rollback import may_run
from vmoperator.kinds.machine.site_access import SiteAccess
from vmoperator.kinds.machine.status import (
    drift,
    machine_status,
    rebuilt,
    says_nothing_new,
    standing_refusals,
    with_condition,
)
from vmoperator.tenancy.quota import NOTHING, Share


def backoffs(context: Context) -> dict[Key, Backoffs]:
    """For the objects whose machines have changes under way."""
    return {}


def unfinished_restores(
    context: Context, snapshots: Iterable[Key]
) -> tuple[VirtualMachineRestore, ...]:
    """Those that may still run, oldest first."""
    found = []
    for key in snapshots:
        for wanted in context.manager.index(RESTORES, SNAPSHOTS).sources(key):
            restore = context.peek(VirtualMachineRestore, wanted)
            snapshot = context.peek(VirtualMachineSnapshot, key)
            if restore and snapshot and may_run(restore, snapshot, context.now()):
                found.append(restore)
    return tuple(sorted(found, key=lambda r: (r.metadata.creation_timestamp, r.key)))


def _requested(backups: Iterable[VirtualMachineImage]) -> str | None:
    """One that is new, or whose request may have been sent, even if its status says it waits."""
    for image in backups:
        intent = identity.annotated_intent(image)
        if image.is_unfinished and (intent.is_admitted if intent else image.status.ready is None):
            return image.key.name
    return None


def _was_renamed(vm: VirtualMachine) -> bool:
    return vm.status.ready is not None and vm.status.ready.reason == Reason.RENAMED


class MachineReconciler(CountedReconciler[VirtualMachine]):
    model = VirtualMachine
    resource = MACHINE
    actuator = MachineActuator

    def __init__(self, context: Context, body: Json, vm: VirtualMachine) -> None:
        super().__init__(context, body, vm)
        ref, secrets = vm.spec.user_data_secret_ref, context.cluster.cache[SECRETS]
        self._user_data = secrets.get(vm.key._replace(name=ref.name)) if ref else None
        self._has_acted = False
        self._site = SiteAccess(context, self._key, self._state)
        self._began = now()
        self._a_change_failed = False

    def next_step(self) -> Step:
        return next_step(self.obj, self.observe())

    def observe(self) -> MachineObservation:
        vm, usable = self.obj, isinstance(self.provider, Provider)
        refusals = (*standing_refusals(vm, self._revision() if usable else None), *self._refusals)
        more = {"refusals": refusals, "user_data": self._user_data, "restores": self._restores()}
        intent = identity.own_intent(vm, self._owner, self._dropped)
        more |= self._storage() | self._rename()
        seen = observe(
            vm,
            self._owner,
            intent,
            self.known,
            addresses=self._site.view(vm),
            **self._of_object() | more,
        )
        if machine := seen.bound:
            boot = present_boot(self._context, vm, machine)
            seen = replace(seen, booting_for=now() - boot.since, host_keys=boot.host_keys)
        if probe := self._context.shared(Prober).follow(vm, seen):
            seen = replace(seen, probe=probe)
        return self._with_postponed(failed_launch.forgotten(vm, seen))

    def known(self, intent: Intent | None, ids: Mapping[str | None, Expected]) -> dict[str, Any]:
        if (name := self._renames) and isinstance(self.provider, Provider):
            theirs = self._collection.inventory.filed_under(self._filed_as(name))
            ids = {**dict.fromkeys(theirs, Expected.NOTHING), **ids}
        return super().known(intent, ids)

    async def advance(self) -> tuple[Condition | None, Result]:
        condition, result = await super().advance()
        self._site.wait(condition)
        if self._a_change_failed and isinstance(result, RequeueAfter):
            result = Retry(result.after)
        wait = await self._ask_for_host_keys() if condition else None
        if wait and isinstance(result, RequeueAfter | Success):
            result = RequeueAfter(min(wait, getattr(result, "after", wait)))
        return condition, result

    async def _ask_for_host_keys(self) -> float | None:
        """Returns how soon to ask again."""
        vm = self.obj
        if vm.deleting or not isinstance(self.provider, Provider):
            return None
        if not hasattr((gateway := self._connection.gateway).driver, "host_keys"):
            return None
        if (machine := self.observe().bound) is None:
            return None
        return await present_boot(self._context, vm, machine).ask_for_host_keys(gateway, machine)

    async def report(self, condition: Condition) -> Result | None:
        """Write the owned objects, then the status."""
        vm, context = self.obj, self._context
        if says_nothing_new(vm, condition):
            return None
        status = machine_status(vm, self.observe())
        if self._has_acted:  # the steps that follow are part of the same change, not more drift
            status = status.model_copy(update={"ready_generation": None})
        result: Result | None = None
        objects = OwnedObjects(context, vm)
        if owned.are_due(vm, status, condition) or objects.lead_elsewhere(condition):
            problem = await objects.sync(status)
            status = owned.with_names(vm, status)
            if problem and condition.reason in READY:
                condition, conflict = problem, problem.reason is Reason.NAME_CONFLICT
                result = RequeueAfter(CONFLICT_RECHECK) if conflict else Retry()
        status = with_condition(vm, status, condition, context.now())
        await context.publish(VIRTUAL_MACHINES, self.body, vm.status, status)
        return RequeueAfter(0) if self._renames and status.id else result  # to finish the rename

    def _revision(self) -> str:
        of_provider = super()._revision()
        return f"{of_provider}-{version(self._user_data)}" if self._user_data else of_provider

    # The other objects that a decision depends on.

    def _storage(self) -> dict[str, Any]:
        spec, named = self.obj.spec, self._context.manager.index(VIRTUAL_MACHINES, VOLUMES)
        refs = [each.volume_ref for each in spec.volumes]
        rivals = ((ref, self._older(named.sources(self._key._replace(name=ref)))) for ref in refs)
        backups = self._backups(self._key)
        return {
            "volumes": {ref: self._dependency(VirtualMachineVolume, ref) for ref in refs},
            "backup": next((each.key.name for each in backups if each.is_under_way), None),
            "requested_backup": _requested(backups),
            "rivals": {ref: rival for ref, rival in rivals if rival},
            "image": self._source_image(),
        }

    def _source_image(self) -> Image | Condition | None:
        ref = self.obj.spec.image_ref
        return self._dependency(VirtualMachineImage, ref).usable if ref else None

    def _backups(self, of: Key) -> list[VirtualMachineImage]:
        keys = self._context.manager.index(IMAGES, VIRTUAL_MACHINES).sources(of)
        return [image for key in keys if (image := self._context.peek(VirtualMachineImage, key))]

    def _older(self, others: Iterable[Key]) -> str | None:
        """The oldest that would attach a volume, unless that is this object."""
        found = (self._context.peek(VirtualMachine, key) for key in others if key != self._key)
        active = (vm for vm in found if vm and not vm.deleting and vm.spec.management == "Full")
        rivals = (
            vm
            for vm in active
            if vm.key.name != self.obj.spec.renamed_from and not _was_renamed(vm)
        )
        first = min((self.obj, *rivals), key=lambda vm: (vm.metadata.creation_timestamp, vm.key))
        return None if first is self.obj else first.key.name

    @property
    def _renames(self) -> str | None:
        """The former name, while its machine is yet to be taken over."""
        return None if self.obj.status.id or self.obj.deleting else self.obj.spec.renamed_from

    def _rename(self) -> dict[str, Any]:
        peek, name = self._context.peek, self.obj.spec.renamed_from
        former = peek(VirtualMachine, self._key._replace(name=name)) if name else None
        destroys = self.obj.deleting or self.obj.spec.rebuild_policy == "OnChange"
        backups = self._backups(former.key) if former else ()
        return {
            "former": former,
            # One that waits for the former object's machine may wait for ever.
            "former_backup": _requested(each for each in backups if each.is_under_way),
            "heir": self._heir() if destroys else None,
        }

    def _heir(self) -> str | None:
        """One that is itself renamed before it has the machine passes that on to its own heir."""
        named, keys = self._context.manager.index(VIRTUAL_MACHINES, VIRTUAL_MACHINES), [self._key]
        for former in keys:
            for key in named.sources(former):
                vm = self._context.peek(VirtualMachine, key)
                if vm and not (vm.status.id or key in keys):
                    if not vm.deleting:
                        return key.name
                    keys.append(key)
        return None

    def _restores(self) -> tuple[VirtualMachineRestore, ...]:
        snapshots = self._context.manager.index(SNAPSHOTS, VIRTUAL_MACHINES).sources(self._key)
        return unfinished_restores(self._context, snapshots)

    def _depends_on_others(self) -> bool:
        more = self._restores() or self._renames or self.obj.spec.rebuild_policy == "OnChange"
        return super()._depends_on_others() or bool(more)

    async def _confirm(self) -> None:
        cluster = self._context.cluster
        for restore in self._restores():
            await cluster.read_live(RESTORES, restore.key)
        if name := self._renames:  # which may have just been paused or protected
            await cluster.read_live(VIRTUAL_MACHINES, self._key._replace(name=name))
        if self._user_data and self._may_boot_anew:
            await self._confirm_user_data(self._user_data)
        if self.obj.deleting or self.obj.spec.rebuild_policy == "OnChange":
            await self._confirm_before_destroying()
        await super()._confirm()

    async def _confirm_before_destroying(self) -> None:
        """An heir or a backup that was applied just before must be in the cache."""
        cluster, seen, deleting = self._context.cluster, self.observe(), self.obj.deleting
        # A cancel deletes a machine that reads do not show.
        going = (ready := self.obj.status.ready) and ready.reason == Reason.DELETING
        if deleting and (seen.alive or not going):
            await cluster.catch_up(self.kind, self.body)
            if rename.heir_may_follow(self.obj, seen):
                ago = (seen.deleted_for - rename.PRUNE_GRACE).total_seconds()
                await cluster.catch_up_to(self.kind, self._key.namespace, ago)
        copies = Capability.IMAGES in getattr(seen.provider, "capabilities", ())
        if copies and (seen.alive if deleting else rebuild.is_due(self.obj, seen)):
            for cause in filter(None, (self.body, self._user_data)):
                await cluster.catch_up(IMAGES, cause)

    async def _write_intent(self, intent: Intent | None) -> None:
        # After a restore of etcd, the cached Secret may still be the one from before it.
        before = identity.annotated_intent(self.obj)
        records = intent and intent.made_from != (before and before.made_from)
        catches_up = intent and before and intent.rebuild != before.rebuild
        if self._user_data and ((records and self._may_boot_anew) or catches_up):
            await self._confirm_user_data(self._user_data)
        await super()._write_intent(intent)

    @property
    def _may_boot_anew(self) -> bool:
        vm = self.obj
        return not vm.deleting and (not vm.status.id or vm.spec.rebuild_policy == "OnChange")

    async def _confirm_user_data(self, cached: Json) -> None:
        """A cache that is behind would give a new root disk the user data before last."""
        live = await self._context.cluster.read_metadata(SECRETS, Key.of(cached))
        if live is None or version(live) != version(cached):
            raise ApiError(409, "The user data has changed since it was cached.")

    # A change that fails is postponed, and the others go on.

    def _with_postponed(self, seen: MachineObservation) -> MachineObservation:
        known, provider = self._context.shared(backoffs), seen.provider
        if not (self._key in known and (machine := seen.bound) and isinstance(provider, Provider)):
            return seen
        tries = self._backoffs(machine)
        if machine.phase in ("Running", "Stopped"):
            tries.see(machine, converge.wanted_changes(self.obj, seen, provider, machine), now())
        if not tries:
            del known[self._key]
        return replace(seen, postponed=tries.postponed(self._began, now()))

    def _backoffs(self, machine: Machine) -> Backoffs:
        """After an edit of the spec, each change is tried at once."""
        known, connection = self._context.shared(backoffs), self._connection
        subject = (connection.config.spec.endpoint, machine.id, self.obj.metadata.generation)
        if self._key not in known or known[self._key].subject != subject:
            known[self._key] = Backoffs(subject)
        known[self._key].use(connection)
        return known[self._key]

    async def _take(self, step: Action) -> None:
        seen = self.observe() if isinstance(step, Update) and not self.obj.deleting else None
        if not (seen and isinstance(step, Update) and (machine := seen.bound)):
            await super()._take(step)
            return
        change, refusals = step.change, len(self._refusals)
        if step in self.taken or self._backoffs(machine).had_no_effect(change):
            condition = converge.no_effect(self.obj, seen, machine, change)
            self._backoffs(machine).note_no_effect(machine, change, condition, now())
            return
        try:
            await super()._take(step)
        except (Throttled, SiteChanged):  # which say nothing of this change
            raise
        except ProviderError as error:
            self._backoffs(machine).fail(machine, change, error.condition, error.retry_after, now())
            self._a_change_failed |= not isinstance(error, Busy)
            self._forget_reads()
        else:
            if len(self._refusals) == refusals:
                self._backoffs(machine).accept(change)

    async def _perform(self, step: Action) -> None:
        is_first = isinstance(step, Create | Update) and not self._has_acted
        event, refusals = (
            drift(self.obj, self.observe(), step) if is_first else None,
            self._refusals[:],
        )
        async with self._site.performing(step, self.observe, self._leaves_nothing):
            await super()._perform(step)
        # A create with a used idempotency key makes nothing; the one after it does.
        if is_first and (isinstance(step, Update) or self._answered):
            self._has_acted = True
            self._context.events.post(self.kind, self.body, filter(None, [event]))
        if refusals == self._refusals and (event := rebuilt(step)):
            self._context.events.post(self.kind, self.body, [event])

    def _leaves_nothing(self) -> bool:
        return self._deletes and not self.leaves_its_resource()

    # The quota of a ClusterProviderConfig.

    @staticmethod
    def wanted(obj: VirtualMachine) -> Share:
        makes_one = obj.spec.management == "Full" and not (
            obj.spec.renamed_from and not obj.status.id
        )
        return claims.wanted(obj) if makes_one else NOTHING

    def _size_after(self, seen: Any, step: Create | Update) -> Share:
        return claims.size_of_step(seen, step)

    @property
    def _deletes(self) -> bool:
        return (self.obj.spec.management, self.obj.spec.deletion_policy) == ("Full", "Delete")
