import pytest

from unit.core.given import (
    INTENT,
    NEIGHBOUR,
    NOW,
    addresses,
    doubted,
    gone,
    hidden,
    intent,
    listed,
    machine,
    provider,
    refused,
    seen,
    vm,
)
from vmoperator.api.virtualmachine import VirtualMachineStatus
from vmoperator.core.status import machine_status, standing_refusals, with_verdict
from vmoperator.core.verdict import Reason, Verdict

RUNNING = VirtualMachineStatus(
    phase="Running", id="vm-1", addresses=addresses("192.0.2.10"), image="debian-12", intent=INTENT
)


def judged(obj, reason):
    return with_verdict(obj, obj.status, Verdict(reason, "So."), NOW)


def test_status_says_what_the_provider_reported():
    assert machine_status(vm(), seen(machine())) == RUNNING


def test_a_listing_updates_a_bound_machine_but_binds_none():
    stopped = listed(machine(phase="Stopped"))
    assert machine_status(vm(status=RUNNING), seen(stopped, recorded="vm-1")).phase == "Stopped"
    assert machine_status(vm(), seen(stopped)) == VirtualMachineStatus()


@pytest.mark.parametrize(
    "observation",
    [
        pytest.param(seen(provider=None, recorded="vm-1"), id="no provider"),
        pytest.param(seen(doubted(), recorded="vm-1"), id="unlisted"),
        pytest.param(seen(hidden(), recorded="vm-1"), id="within the window"),
        pytest.param(seen(doubted(), gone("vm-2"), recorded="vm-1"), id="another is gone"),
    ],
)
def test_without_proof_the_last_report_stands(observation):
    assert machine_status(vm(status=RUNNING), observation) == RUNNING


def test_a_gone_machine_loses_its_addresses_but_keeps_its_id():
    status = machine_status(vm(status=RUNNING), seen(gone(), recorded="vm-1"))
    assert (status.phase, status.addresses, status.id) == ("Missing", (), "vm-1")


def test_a_copied_status_is_wiped():
    copied = RUNNING.model_copy(update={"intent": intent(NEIGHBOUR), "secret_name": "db"})
    assert machine_status(vm(status=copied), seen()) == VirtualMachineStatus()


def test_the_image_is_recorded_in_the_words_of_the_spec():
    observation = seen(machine(), provider=provider(images={"lts": "debian-12"}))
    assert machine_status(vm(image="lts"), observation).image == "lts"
    assert machine_status(vm(image="alpine"), observation).image == "debian-12"


def test_a_tag_stays_managed_until_it_has_left_the_machine():
    obj = vm(tags={"new": "1"}, status={"managedTags": ["removed", "lingering"]})
    status = machine_status(obj, seen(machine(tags={"lingering": "1", "theirs": "1"})))
    assert status.managed_tags == ("lingering", "new")


@pytest.mark.parametrize(
    ("obj", "reason", "phase", "ready"),
    [
        (vm(), Reason.PROVIDER_CONFIG_NOT_FOUND, "Pending", "False"),
        (vm(), Reason.PROVIDER_REJECTED, "Failed", "False"),
        (vm(status={"phase": "Failed"}), Reason.PROVIDER_ERROR, "Pending", "False"),
        (vm(status=RUNNING), Reason.RUNNING, "Running", "True"),
        (vm(status=RUNNING), Reason.PROVIDER_REJECTED, "Running", "False"),  # it still runs
        (vm(status=RUNNING), Reason.PROVIDER_UNREACHABLE, "Running", "Unknown"),
        (vm(status=RUNNING, deleting=True), Reason.DELETING, "Deleting", "False"),
    ],
)
def test_the_phase_is_the_machines_and_ready_is_the_verdicts(obj, reason, phase, ready):
    status = judged(obj, reason)
    assert (status.phase, status.ready.status) == (phase, ready)


def test_status_describes_the_present_generation():
    status = judged(vm(generation=5), Reason.PROVISIONING)
    assert (status.observed_generation, status.ready.observed_generation) == (5, 5)


@pytest.mark.parametrize(
    ("operation", "generation", "revision", "stands"),
    [
        pytest.param("Create", 1, "r1", True, id="nothing changed"),
        pytest.param("Create", 1, None, True, id="a restart is no change"),
        pytest.param("Create", 2, "r1", False, id="the spec changed"),
        pytest.param("Create", 1, "r2", False, id="the ProviderConfig changed"),
        pytest.param("Resize", 1, "r2", True, id="new credentials must not restart a machine"),
        pytest.param("Resize", 2, "r1", False, id="a new size is tried"),
    ],
)
def test_a_refusal_stands_until_something_changes(operation, generation, revision, stands):
    obj = vm(generation=generation, status={"refusals": refused(operation)})
    assert standing_refusals(obj, revision) == (refused(operation) if stands else ())
