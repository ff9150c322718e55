"""The crash sweep's own parts: the names of points, the comparison, and what counts as a pass."""

import base64
import io
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from e2e.harness.sweep import trials
from e2e.harness.sweep.calls import Namer, is_report_or_read
from e2e.harness.sweep.launcher import Tracer
from e2e.harness.sweep.stages import Plan, Stage
from e2e.harness.sweep.state import difference, normalise
from e2e.harness.sweep.taps import api_call, http_call, taps
from mockprovider import Settings, serve
from vmoperator.api import names
from vmoperator.driver import Setup
from vmoperator.drivers.http.driver import HttpDriver

POLL = http_call("GET", "/v1/vms?id=vm-1", {})
READ = http_call("GET", "/v1/vms/vm-1", {})
STOP = http_call("PATCH", "/v1/vms/vm-1", {}, b'{"powerState": "Stopped"}')
SECRET = api_call("POST", "/api/v1/namespaces/a/secrets", {}, {"metadata": {}})


def names_of(*calls):
    namer = Namer()
    return [name for call in calls if (name := namer.answered(namer.key(call)))]


def test_names_do_not_depend_on_how_many_polls_there_were():
    quick = names_of(POLL, READ, STOP, POLL, READ, SECRET)
    assert names_of(POLL, POLL, READ, POLL, STOP, POLL, POLL, READ, SECRET) == quick
    assert len(set(quick)) == 6


async def test_the_taps_see_what_the_http_driver_sends(monkeypatch, tmp_path):
    tracer = Tracer(trace := io.BytesIO(), None, tmp_path / "absent")
    for owner, method, describe in taps("http"):
        monkeypatch.setattr(owner, method, tracer.tap(getattr(owner, method), describe))
    async with serve(Settings()) as url:
        driver = HttpDriver(Setup(endpoint=url))
        await driver.list({}, ["vm-1"], None)
        await driver.cancel("key", {"a": "b"})
        await driver.close()
    assert [line for line in trace.getvalue().decode().splitlines() if "after" in line] == [
        "after provider GET /v1/vms?id",
        "after provider DELETE /v1/creates/*",
    ]


def test_a_repeated_call_has_a_name_of_its_own():
    assert len(set(names_of(SECRET, SECRET, READ, READ, STOP, STOP))) == 6


def test_a_retry_of_a_refused_write_has_the_name_of_the_first_try():
    namer = Namer()
    assert namer.name(namer.key(SECRET)) == namer.answered(namer.key(SECRET)) == "api POST secrets"


def test_api_reads_and_access_reviews_are_no_points():
    assert api_call("GET", "/api/v1/namespaces/a/secrets/b") is None
    assert api_call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews") is None


def state(run, *, created=1, status_id=None, secret_id=None, owner=None, finalizers=("ours",)):
    """The same state in the random values of one run, unless an argument spoils it."""
    namespace, id, uid = f"ns-{run}", f"vm-{run}", f"uid-{run}"
    metadata = {"namespace": namespace, "resourceVersion": run, "creationTimestamp": run}
    vm = {
        "metadata": metadata | {"name": "web", "uid": uid, "finalizers": finalizers},
        "status": {"id": status_id or id, "addresses": [{"address": f"198.18.0.{run}"}]},
    }
    vm["status"]["hostKeys"] = [f"ssh-ed25519 key-{run}"]
    owned = {"name": "web", "uid": f"secret-{run}", "ownerReferences": [{"uid": owner or uid}]}
    data = {"id": base64.b64encode((secret_id or id).encode()).decode()}
    objects = {"VirtualMachine": [vm], "Secret": [{"metadata": metadata | owned, "data": data}]}
    tags = {names.NAMESPACE_TAG: namespace, names.TOKEN_TAG: f"token-{run}"}
    machine = vm["status"] | {"id": id, "tags": tags}
    return normalise(namespace, objects, [machine], created)


def test_two_runs_that_differ_only_in_random_values_are_equal():
    assert state("1") == state("2")


@pytest.mark.parametrize(
    "spoiled",
    [
        {"created": 2},
        {"status_id": "vm-other"},
        {"secret_id": "vm-other"},
        {"owner": "uid-other"},
        {"finalizers": ()},
    ],
)
def test_a_real_difference_survives_normalising(spoiled):
    assert state("1") != state("2", **spoiled)
    assert difference(state("1"), state("2", **spoiled))


def test_a_replaced_resource_differs_from_one_that_stayed():
    def with_volume(id, earlier):
        tags = {names.CREATED_TAG: f"2027-01-01T00:00:0{id[-1]}Z"}
        return normalise("ns", {}, [], 0, earlier, volumes=[{"id": id, "tags": tags}])

    assert with_volume("vol-1", {"vol-1"}) == with_volume("vol-2", {"vol-2"})
    assert with_volume("vol-1", {"vol-1"}) != with_volume("vol-2", {"vol-1"})


def test_the_names_of_an_attach_and_a_rename_have_no_id_or_token():
    attach = http_call("PUT", "/v1/vms/vm-1/volumes/vol-1", {}, b'{"name": "data"}')
    rename = http_call("PATCH", "/v1/vms/vm-1", {}, b'{"tags": {"t": 1}, "ifTags": {"t": 2}}')
    assert names_of(attach, rename) == [
        "provider PUT /v1/vms/*/volumes/*",
        "provider PATCH /v1/vms/* tags=t",
    ]


def test_a_change_never_counts_as_a_report_or_a_read():
    status = api_call("PATCH", "/apis/a/v1/namespaces/a/virtualmachines/web/status", {}, {})
    intent = api_call("PATCH", "/apis/a/v1/namespaces/a/virtualmachines/web", {}, {})
    points = [f"after {name}" for name in names_of(READ, status, STOP, SECRET, intent)]
    assert list(map(is_report_or_read, points)) == [True, True, False, False, False]


def life_ending_in(*states, crashed=True):
    ends, begun = iter(states), []
    return SimpleNamespace(
        crashed=crashed,
        operator=SimpleNamespace(passed=list),
        begun=begun,
        begin=lambda stage: begun.append(stage.name),
        settle=lambda *_: next(ends),
    )


def recording_of(*stages, **plan):
    return trials.Recording({}, {each.name: state("1") for each in stages}, Plan(stages, **plan))


def test_a_trial_fails_unless_it_ended_alike():
    recording = recording_of(Stage("create", None, bool))
    assert trials.first_problem(life_ending_in(state("2")), recording) is None
    twice = life_ending_in(state("2", created=2))
    assert "+machines ever created: 2" in trials.first_problem(twice, recording)


@pytest.mark.parametrize("misses", [trials.TRIES - 1, trials.TRIES])
def test_a_trial_fails_unless_one_of_its_tries_crashed(monkeypatch, misses):
    lives = (life_ending_in(state("2"), crashed=n >= misses) for n in range(9))
    monkeypatch.setattr(trials, "live", lambda *_: nullcontext(next(lives)))
    outcome = trials.try_point(None, None, recording_of(Stage("create", None, bool)), "point")
    assert (outcome.problem is None) == outcome.reached == (misses < trials.TRIES)


@pytest.mark.parametrize(
    ("end", "problem"),
    [
        ({"machines": []}, ""),
        ({}, "left something"),
        ({"machines": [], "machines ever created": 2}, "added to the machines"),
    ],
)
def test_a_trial_that_is_cut_short_must_leave_nothing(end, problem):
    stages = [Stage(name, None, bool, can_be_last=name != "a") for name in "abc"]
    recording = recording_of(*stages, clean_up=Stage("clean", None, lambda s: not s["machines"]))
    life = life_ending_in(state("2"), state("2"), state("2") | end)
    found = trials.first_problem(life, recording)
    assert life.begun == ["a", "b", "clean"]
    assert problem in found if problem else found is None
