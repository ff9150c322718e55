"""What holds of next_step for every object and observation, however odd."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from unit.core import given as g
from vmoperator.api.changes import Resize, Retag, Start, Stop
from vmoperator.api.names import NAME_TAG, STAMP_PREFIX
from vmoperator.core import identity
from vmoperator.core.decide import next_step
from vmoperator.core.observation import Proof
from vmoperator.core.steps import Cancel, Create, Delete, Record, Release, Rest, Update
from vmoperator.core.verdict import READY, Reason, Verdict


def mostly(usual, *others):
    """Uniform choices would nearly always stop at the first guard."""
    return st.sampled_from([usual] * 2 * len(others) + list(others))


TAGS = st.sampled_from([{}, {}, {"a": "1"}, {"a": "2", "b": "1"}])
INTENTS = g.intent(site="other"), g.intent(g.NEIGHBOUR), g.intent(g.ELSEWHERE), None
OBJECTS = st.builds(
    g.vm,
    intent=mostly(g.INTENT, *INTENTS, g.intent(token="forged"), "{"),
    finalized=mostly(True, False, False),
    deleting=st.booleans(),
    cpu=mostly(2, 4),
    power_state=mostly("Running", "Stopped"),
    provider_ref=st.sampled_from(["default"] * 5 + ["new"]),
    tags=TAGS | st.just({NAME_TAG: "db"}),
    status=st.fixed_dictionaries(
        {"id": st.sampled_from([None, "vm-1"]), "intent": st.sampled_from([g.INTENT, *INTENTS])}
    ),
)

# Without these, few examples would get as far as an Update.
IN_NEED_OF_CHANGE = st.builds(g.vm, cpu=st.just(4), tags=TAGS | st.just({NAME_TAG: "db"}))


def sightings(machine_id):
    machines = st.builds(
        g.machine,
        st.just(machine_id),
        owner=mostly(g.OWNER, g.NEIGHBOUR, g.ELSEWHERE, None),
        token=mostly(g.TOKEN, "old"),
        phase=mostly("Running", "Stopped", "Stopped", "Provisioning", "Deleting", "Failed"),
        tags=TAGS,
    )
    absent = st.sampled_from([g.gone, g.doubted, g.hidden]).map(lambda make: make(machine_id))
    return machines | machines.map(g.listed) | absent


@st.composite
def situations(draw):
    obj = draw(OBJECTS | IN_NEED_OF_CHANGE)
    ids = draw(st.sampled_from([(), ("vm-1",), ("vm-1",), ("vm-2",), ("vm-1", "vm-2")]))
    unusable = None, Verdict(Reason.PROVIDER_ERROR, "Down."), g.provider(protected=False)
    return obj, g.seen(
        *(draw(sightings(machine_id)) for machine_id in ids),
        provider=draw(mostly(g.PROVIDER, g.provider(live_resize=True), *unusable)),
        intent=identity.own_intent(obj, g.OWNER),
        recorded=identity.recorded_id(obj, g.OWNER),
        live=draw(mostly(True, False)),
        token_spent=draw(mostly(False, True)),
    )


def proofs(seen):
    return {s.proof for s in seen.sightings}


def stamped(seen):
    return [s.machine for s in seen.sightings if s.machine and s.machine.owner == g.OWNER]


def check_touch(obj, seen, step):
    (sighting,) = (s for s in seen.sightings if s.id == step.id)
    assert (sighting.proof, sighting.machine.owner) == (Proof.READ, g.OWNER)
    assert seen.live
    assert obj.finalized
    assert obj.deleting == isinstance(step, Delete)
    if isinstance(step, Update) and isinstance(step.change, Retag):
        assert not any(key.startswith(STAMP_PREFIX) for key in step.change.tags)


def check_create(obj, seen, step):
    recorded = identity.annotated_intent(obj)
    assert (obj.finalized, obj.deleting, seen.live) == (True, False, True)
    assert (recorded.token, recorded.site) == (step.blueprint.token, seen.provider.site)
    assert g.OWNER.stamp(recorded.token).items() <= step.blueprint.tags.items()
    assert seen.provider.protected
    assert not stamped(seen)
    assert not proofs(seen) & {Proof.DOUBTED, Proof.HIDDEN}


def check_cancel(obj, seen, step):
    assert seen.live
    assert identity.is_own(g.intent(token=step.token), g.OWNER)
    assert not any(m.token == step.token and m.id == seen.recorded for m in seen.machines)


def check_release(obj, seen, step):
    if isinstance(seen.provider, Verdict):  # then the controller has no sightings to give
        assert seen.intent is None
        return
    assert not stamped(seen)
    assert not proofs(seen) & {Proof.DOUBTED, Proof.HIDDEN}
    assert seen.token_spent or any(m.token == g.TOKEN and seen.was_read(m) for m in seen.machines)


def check_record(obj, seen, step):
    assert identity.is_own(step.intent, g.OWNER)
    if seen.intent and not seen.token_spent:
        assert step.intent == seen.intent


CHECKS = {
    Update: check_touch,
    Delete: check_touch,
    Create: check_create,
    Cancel: check_cancel,
    Release: check_release,
    Record: check_record,
}


def test_no_step_is_taken_without_its_proof():
    reached = set()

    @settings(g.quick, max_examples=1000)
    @given(situations())
    def check(situation):
        step = next_step(*situation)
        if type(step) in CHECKS:
            reached.add(type(step))
            CHECKS[type(step)](*situation, step)

    check()
    assert reached == set(CHECKS)


def applied(machine, change):
    match change:
        case Start():
            return replace(machine, phase="Running")
        case Stop():
            return replace(machine, phase="Stopped")
        case Resize(cpu, memory_mib):
            return replace(machine, cpu=cpu, memory_mib=memory_mib)
        case Retag(tags):
            return replace(machine, tags=machine.tags | tags)


POWER = st.sampled_from(["Running", "Stopped"])


@g.quick
@given(
    obj=st.builds(g.vm, cpu=st.integers(1, 3), power_state=POWER, tags=TAGS),
    machine=st.builds(g.machine, phase=POWER, tags=TAGS),
    live_resize=st.booleans(),
)
def test_any_machine_is_as_declared_after_four_changes(obj, machine, live_resize):
    provider = g.provider(live_resize=live_resize)
    for _ in range(5):
        if isinstance(step := next_step(obj, g.seen(machine, provider=provider)), Rest):
            break
        if isinstance(step.change, Resize):
            assert live_resize or machine.phase == "Stopped"
        machine = applied(machine, step.change)
    assert step.verdict.reason in READY
    assert (machine.cpu, machine.phase) == (obj.spec.cpu, obj.spec.power_state)
    assert obj.spec.tags.items() <= machine.tags.items()
