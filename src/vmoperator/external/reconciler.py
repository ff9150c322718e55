"""The reconcile of any object with a resource at a provider, and the controller that runs it."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, ClassVar, TypeVar, cast

from vmoperator.api import names
from vmoperator.api.clusterproviderconfig import CLUSTER_PROVIDER_CONFIGS, config_kind
from vmoperator.api.external import ExternalObject, Intent
from vmoperator.api.providerconfig import PROVIDER_CONFIGS
from vmoperator.api.reasons import Reason
from vmoperator.api.resources import Owner, ProviderResource
from vmoperator.driver.errors import ProviderError
from vmoperator.external import decide, delete, identity, messages, scope, steps
from vmoperator.external.actuator import Actuator
from vmoperator.external.collection import Collection
from vmoperator.external.connections import Connection
from vmoperator.external.context import Context, ExternalController
from vmoperator.external.dependencies import Dependency, dependency
from vmoperator.external.executor import Executor
from vmoperator.external.observation import Expected, Observation, Provider, ResourceType
from vmoperator.external.references import configs_named
from vmoperator.framework.builtin import NAMESPACES
from vmoperator.framework.conditions import Condition, with_conditions
from vmoperator.framework.controller import Reference, Watch
from vmoperator.framework.deletions import RECHECK
from vmoperator.framework.objects import DeletedBy, Json, Key
from vmoperator.framework.result import RequeueAfter, Result, Retry, Success
from vmoperator.tenancy import messages as tenancy_messages
from vmoperator.tenancy.quota import Allowance, entry_key

O = TypeVar("O", bound=ExternalObject)  # noqa: E741
T = TypeVar("T")


class Reconciler(Executor[O]):
    """Finds the provider, runs the decision and writes the status.

    A simple kind sets the three attributes below, and overrides nothing.
    """

    model: ClassVar[type[ExternalObject]]
    resource: ClassVar[ResourceType]
    actuator: ClassVar[type[Actuator[Any, Any]]]

    def __init__(self, context: Context, body: Json, obj: O) -> None:
        self._context = context
        self.body = body
        self.kind = obj.kind()
        self.deleted_by: DeletedBy | None = None
        self._progress: int | None = None
        """Of a copy for which the provider has no resource to show yet."""
        context.nouns_used.add((obj.key.namespace, self.resource.noun))
        self._dropped = context.intents[self.kind].dropped.get(obj.key)
        owner, config = self._locate(obj, Owner(context.policy.cluster_id, *obj.key))
        self._shared = config.name if isinstance(config, Key) and not config.namespace else None
        """The name of the ClusterProviderConfig, if it is one."""
        self._key = Key(owner.namespace, owner.name)
        super().__init__(obj, owner, self._filed_as(owner.name))
        self._state = self._find_provider(config) if isinstance(config, Key) else config
        if self.resource.parent:  # whose own object must hear of what is read
            self._asker = None

    @classmethod
    def controller(
        cls, *, refers_to: Sequence[Reference] = (), watches: Sequence[Watch] = (), **more: Any
    ) -> ExternalController:
        """Takes what `Controller` takes, and adds what every kind with a resource needs."""
        kind = cls.model.kind()
        # The connection wakes a config's users. A write to its status must not wake them all.
        config = Reference((PROVIDER_CONFIGS, CLUSTER_PROVIDER_CONFIGS), cls.configs, wakes=False)
        # By namespace too, so that no tenant of a shared config waits for another's burst.
        more.setdefault(
            "lane", lambda context, key: (key.namespace, context.configs[kind].target(key))
        )
        return ExternalController(
            cls.model,
            cls.reconcile,
            resource=cls.resource,
            refers_to=[config, *refers_to],
            watches=[Watch(kind, lambda context, c: context.intents[kind].note(c)), *watches],
            may={kind: "patch"},
            **more,
        )

    @staticmethod
    def configs(body: Json) -> Iterable[Key]:
        """The ProviderConfigs that an object uses."""
        return configs_named(body)

    @classmethod
    async def reconcile(cls, context: Context, key: Key) -> Result:
        if (found := await context.load(cls.model, key)) is None:
            return Success()
        self = cls(context, found[0], cast(O, found[1]))
        condition, result = await self.advance()
        return (await self.report(condition) if condition else None) or result

    def next_step(self) -> steps.Step:
        return decide.next_step(self.actuator(self.obj, self.observe()))

    def observe(self) -> Observation[Any]:
        obj, recorded = self.obj, identity.recorded_id(self.obj, self._owner)
        expected = Expected.MAYBE_DELETED if obj.deleting else Expected.EXISTS
        if obj.status.ready and obj.status.ready.reason in (self.resource.gone, Reason.DELETING):
            expected = Expected.NOTHING
        intent = identity.own_intent(obj, self._owner, self._dropped)
        known = self.known(intent, {recorded: expected})
        return Observation(type=self.resource, recorded=recorded, **known, **self._of_object())

    async def report(self, condition: Condition) -> Result | None:
        """Write the status. It may return a result to take the place of the decision's."""
        obj, seen = self.obj, self.observe()
        resource_id = seen.bound.id if seen.bound else seen.recorded
        facts = {"id": resource_id, "intent": seen.intent if resource_id else None}
        status = obj.status.model_copy(update=facts)
        status = with_conditions(status, condition, obj, self._context.now())
        await self._context.publish(self.kind, self.body, obj.status, status)
        return None

    def leaves_its_resource(self) -> bool:
        return delete.leaves_its_resource(self.actuator(self.obj, self.observe()))

    async def advance(self) -> tuple[Condition | None, Result]:
        if self.obj.deleting and self.obj.has_finalizer:
            self.deleted_by = await self._context.deletions.cause(self.kind, self.body)
        try:
            if (done := await self.run()) is None:
                return None, RequeueAfter(0)  # with another providerRef, the object starts afresh
        except ProviderError as error:
            self._progress = error.progress
            if error.progress is not None:  # Nothing has failed, so there is no reason to back off.
                return error.condition, RequeueAfter(max(error.retry_after, 1))
            return error.condition, Retry(error.retry_after)
        wait = done.requeue_after
        wait = min(wait or RECHECK, RECHECK) if self.deleted_by else wait
        return done.condition, Success() if wait is None else RequeueAfter(wait)

    @property
    def provider(self) -> Provider | Condition | None:
        if not isinstance(self._state, Connection):
            return self._state
        noun = (self.resource.parent or self.resource).noun
        provider = self._state.provider_for(noun)
        if isinstance(provider, Provider) and noun not in self._state.gateway.collections:
            return Condition(Reason.UNSUPPORTED, f"The provider has no {noun}s. Use another one.")
        return self._for_tenants(provider)

    @property
    def allowance(self) -> Allowance | None:
        return self._context.tenants.allowance(self._shared, self._entry) if self._shared else None

    @property
    def _entry(self) -> Key:
        """What the object counts under in a quota."""
        return entry_key((self.resource.parent or self.resource).noun, self._key)

    def _filed_as(self, name: str) -> str:
        """The inventory's name for an object in the same namespace."""
        namespace = self._key.namespace
        return scope.name_of("" if self._shared else namespace, Key(namespace, name))

    def _dependency(self, model: type[ExternalObject], name: str) -> Dependency[Any]:
        """An object in the same namespace, and its resource at this object's provider."""
        context, owner = self._context, self._owner._replace(name=name)
        noun = context.external[model.kind()].resource.noun
        obj = context.peek(model, self._key._replace(name=name))
        config, listed = None, None
        if isinstance(self._state, Connection):
            config, collection = self._state.config.key, self._state.gateway.collections.get(noun)
            if collection and obj and obj.status.id:
                listed = collection.inventory.listed(obj.status.id)
        return dependency(model, noun, owner, config, obj, listed)

    def _locate(self, obj: O, owner: Owner) -> tuple[Owner, Key | Condition]:
        """The owner of the resource to call for and its ProviderConfig, or why that is unknown."""
        return owner, identity.provider_in_use(obj, owner, self._dropped)

    def _of_object(self) -> dict[str, Any]:
        """The fields of an observation that do not come from the provider."""
        today, deleted = self._context.now(), self.obj.metadata.deletion_timestamp
        return {
            "default_cluster_id": self._context.policy.default_cluster_id,
            "uid": self.obj.metadata.uid,
            "deleted_by": self.deleted_by,
            "deleted_for": today - (datetime.fromisoformat(deleted) if deleted else today),
            "refusals": tuple(self._refusals),
            "allowance": self.allowance,
            "progress": self._progress,
        }

    def _depends_on_others(self) -> bool:
        """Whether `_confirm` has more objects to read than this one."""
        return bool(self._shared)

    def _revision(self) -> str:
        """A create that was refused for want of its source is tried again once that is back."""
        revision, source = self._connection.state.revision, self._source_image()
        return f"{revision}-{source.id}" if isinstance(source, ProviderResource) else revision

    def _source_image(self) -> ProviderResource | Condition | None:
        """What a new resource is to be a copy of."""
        return None

    async def _perform(self, step: steps.Action) -> None:
        leaves = isinstance(step, steps.RemoveFinalizer) and self.leaves_its_resource()
        await super()._perform(step)
        if leaves and self.deleted_by and self.obj.status.id:
            kind, about = self.kind, self.body
            if self.deleted_by is DeletedBy.NAMESPACE:  # which takes no more Events
                kind, about = NAMESPACES, {"metadata": {"name": self._key.namespace}}
            self._context.events.post(kind, about, [messages.kept(self.obj, self.deleted_by)])

    async def _write_intent(self, intent: Intent | None) -> None:
        self.body = await self._context.cluster.set_finalizer(
            self.kind,
            self.body,
            names.CLEANUP_FINALIZER,
            present=intent is not None,
            annotations={names.INTENT_ANNOTATION: intent.model_dump_json() if intent else None},
        )
        self.obj = type(self.obj).model_validate(self.body)
        self._live = not self._depends_on_others()  # The write has shown this object to be live.

    async def _confirm(self) -> None:
        cluster = self._context.cluster
        if self._shared and not self.obj.deleting:  # access or quota may have just been taken away
            await cluster.read_live(NAMESPACES, Key("", self._key.namespace))
            await cluster.refresh_spec(CLUSTER_PROVIDER_CONFIGS, Key("", self._shared))
        await cluster.confirm(self.kind, self.obj)
        await super()._confirm()

    def _find_provider(self, config: Key) -> Connection | Condition | None:
        if self._shared and not self._context.policy.serves_cluster_configs:
            return tenancy_messages.not_served(config=config.name)
        if config not in self._context.cluster.cache[config_kind(config)]:
            missing = tenancy_messages.not_found if self._shared else messages.provider_not_found
            return missing(config, recorded=self.obj.has_finalizer)
        return self._for_tenants(self._context.connections.get(config))

    def _for_tenants(self, state: T | Condition | None) -> T | Condition | None:
        if self._shared and isinstance(state, Condition):
            return tenancy_messages.unusable(self._shared, state)
        return state

    @property
    def _connection(self) -> Connection:
        assert isinstance(self._state, Connection), "no step is for a provider that is not usable"
        return self._state

    @property
    def _collection(self) -> Collection[Any]:
        return self._connection.gateway.collections[(self.resource.parent or self.resource).noun]
