"""The way from no machine to exactly one."""

from vmoperator.api.machine import Blueprint
from vmoperator.api.virtualmachine import Intent, VirtualMachine
from vmoperator.core import guards, identity, messages
from vmoperator.core.observation import Observation, Provider
from vmoperator.core.steps import Cancel, Create, Record, Release, Rest, Step


def provision(vm: VirtualMachine, seen: Observation, provider: Provider) -> Step:
    if seen.own:
        return Rest(messages.going_away(seen.own[0].id))
    if seen.lost:
        return guards.read_directly(seen, seen.lost) or guards.ownership_lost(seen, seen.lost)

    intent = seen.intent
    if intent is None:
        return _owned_elsewhere(vm, seen) or record_intent(vm, seen, provider)
    if intent.provider_ref != vm.spec.provider_ref:
        return _leave_provider(seen, intent)
    if seen.token_spent:
        token = identity.next_token(intent.token, seen.owner, vm.metadata.uid, seen.recorded)
        return Record(intent.model_copy(update={"token": token}))
    if refusal := seen.refusal("Create"):
        return Rest(messages.rejected(refusal))
    return (
        _await_protection(vm, provider)
        or guards.confirm_object(seen)
        or Create(_blueprint(vm, intent, provider))
    )


def record_intent(vm: VirtualMachine, seen: Observation, provider: Provider) -> Step:
    if provider.deleting and not seen.own:
        return Rest(messages.provider_deleting(vm.spec.provider_ref))
    owner = seen.owner
    intent = Intent(
        cluster=owner.cluster,
        namespace=owner.namespace,
        name=owner.name,
        token=identity.first_token(owner, vm.metadata.uid, None),
        provider_ref=vm.spec.provider_ref,
        site=provider.site,
    )
    return _await_protection(vm, provider) or Record(intent)


def _await_protection(vm: VirtualMachine, provider: Provider) -> Rest | None:
    if provider.protected:
        return None
    # Kubernetes adds no finalizer once deletion has begun. Otherwise it is on its way.
    return Rest(messages.provider_deleting(vm.spec.provider_ref) if provider.deleting else None)


def _owned_elsewhere(vm: VirtualMachine, seen: Observation) -> Rest | None:
    """With the default cluster id, another cluster's traces may mean that this one was rebuilt."""
    if not seen.default_cluster_id:
        return None
    annotated = identity.annotated_intent(vm)
    owners = [annotated and annotated.owner, *(m.owner for m in seen.machines)]
    for other in owners:
        if other and other != seen.owner and other[1:] == seen.owner[1:]:
            return Rest(messages.owned_elsewhere(other.cluster))
    return None


def _leave_provider(seen: Observation, intent: Intent) -> Step:
    """spec.providerRef was corrected, but a create may still be on its way to the old provider."""
    if seen.recorded:
        return Rest(messages.mismatch("providerRef", intent.provider_ref))
    if seen.token_spent:
        return Release()
    return guards.confirm_object(seen) or Cancel(intent.token)


def _blueprint(vm: VirtualMachine, intent: Intent, provider: Provider) -> Blueprint:
    spec = vm.spec
    return Blueprint(
        token=intent.token,
        name=vm.metadata.name,
        image=provider.images.get(spec.image, spec.image),
        cpu=spec.cpu,
        memory_mib=spec.memory_mib,
        power_state=spec.power_state,
        tags=spec.tags | intent.owner.stamp(intent.token),
    )
