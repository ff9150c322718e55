"""One reconcile's dealings with a provider: gather what is known, and perform the core's steps."""

from typing import assert_never

from vmoperator.api import names
from vmoperator.api.base import Json, Key
from vmoperator.api.machine import Machine, Owner
from vmoperator.api.virtualmachine import Intent, Refusal, VirtualMachine
from vmoperator.controllers.connections import Connection, Connections
from vmoperator.controllers.context import Context
from vmoperator.core import identity, messages, steps
from vmoperator.core.observation import Observation, Proof, Provider, Sighting
from vmoperator.core.status import standing_refusals
from vmoperator.core.verdict import Verdict
from vmoperator.kube.api import PROVIDER_CONFIGS, VIRTUAL_MACHINES, ApiError
from vmoperator.providers.errors import Rejected
from vmoperator.providers.gateway import Gateway, now


class Attempt:
    """What it learns by asking directly counts as proof only until the reconcile ends."""

    def __init__(self, context: Context, connections: Connections, body: Json) -> None:
        self._context = context
        self.body = body
        self.vm = vm = VirtualMachine.model_validate(body)
        self._owner = Owner(context.policy.cluster_id, *vm.key)
        self._state = self._find_provider(connections)
        self._read: dict[str, Machine] = {}
        self._answered: str | None = None
        self._cancelled: str | None = None
        self._live = False
        self._refusals: list[Refusal] = []

    def observe(self) -> Observation:
        vm, state = self.vm, self._state
        provider = state.provider if isinstance(state, Connection) else state
        intent = identity.own_intent(vm, self._owner)
        recorded = identity.recorded_id(vm, self._owner)
        revision, sightings, spent = None, [], False
        if isinstance(provider, Provider) and (intent is None or intent.site == provider.site):
            inventory = self._gateway.inventory
            revision = provider.revision
            known = inventory.sightings(vm.metadata.name, recorded, now())
            read = {m.id: Sighting(m.id, Proof.READ, m) for m in self._read.values()}
            sightings = list(({s.id: s for s in known} | read).values())
            spent = inventory.is_spent(intent.token) if intent else self._cancelled is not None
        return Observation(
            owner=self._owner,
            provider=provider,
            default_cluster_id=self._context.policy.default_cluster_id,
            intent=intent,
            recorded=recorded,
            sightings=tuple(sightings),
            answered=self._answered,
            live=self._live,
            token_spent=spent,
            refusals=(*standing_refusals(vm, revision), *self._refusals),
        )

    async def perform(self, step: steps.Action) -> None:
        name = self.vm.metadata.name
        match step:
            case steps.Record(intent):
                await self._write_intent(intent)
            case steps.Release():
                await self._write_intent(None)
            case steps.Confirm():
                await self._confirm()
            case steps.Read(machine_id):
                self._live = False
                self._learn(await self._gateway.read(machine_id, name), machine_id)
            case steps.Delete(machine_id):
                self._learn(await self._gateway.delete(machine_id, name), machine_id)
            case steps.Cancel(token):
                dying = await self._gateway.cancel(token, self._owner)
                self._cancelled = None if dying else token
                self._learn(dying)
            case steps.Create() | steps.Update():
                await self._ask(step)
            case _:
                assert_never(step)

    async def _ask(self, step: steps.Create | steps.Update) -> None:
        """Perform a step that the provider may refuse for good."""
        gateway = self._gateway
        try:
            if isinstance(step, steps.Update):
                machine = await gateway.update(step.id, self.vm.metadata.name, step.change)
                self._learn(machine, step.id)
            elif machine := await gateway.create(step.blueprint):
                self._answered = machine.id
                self._learn(machine)
        except Rejected as error:
            refusal = Refusal(
                operation=steps.operation(step),
                message=error.verdict.short_detail,
                generation=self.vm.metadata.generation,
                provider_revision=self._connection.terms.revision,
            )
            self._refusals.append(refusal)

    def _learn(self, machine: Machine | None, asked_for: str = "") -> None:
        if machine:
            self._read[machine.id] = machine
        else:
            self._read.pop(asked_for, None)

    async def _write_intent(self, intent: Intent | None) -> None:
        self.body = await self._context.cluster.set_finalizer(
            VIRTUAL_MACHINES,
            self.body,
            names.CLEANUP_FINALIZER,
            present=intent is not None,
            annotations={names.INTENT_ANNOTATION: intent.model_dump_json() if intent else None},
        )
        self.vm = VirtualMachine.model_validate(self.body)
        self._live = True

    async def _confirm(self) -> None:
        live = await self._context.cluster.read_live(VIRTUAL_MACHINES, self.vm.key)
        if not live or live["metadata"]["resourceVersion"] != self.vm.metadata.resource_version:
            raise ApiError(409, "The object has changed since it was cached.")
        self._live = True

    def _find_provider(self, connections: Connections) -> Connection | Verdict | None:
        vm = self.vm
        config = Key(vm.metadata.namespace, identity.provider_in_use(vm, self._owner))
        if self._context.cluster.cache[PROVIDER_CONFIGS].get(config) is None:
            return messages.provider_not_found(config, recorded=vm.finalized)
        return connections.get(config)

    @property
    def _connection(self) -> Connection:
        assert isinstance(self._state, Connection), "the core asks nothing of an unusable provider"
        return self._state

    @property
    def _gateway(self) -> Gateway:
        return self._connection.gateway
