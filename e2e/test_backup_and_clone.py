"""backup and clone, and what status and doctor say of volumes and images."""

import json
import re
import signal
from dataclasses import replace

import pytest
import yaml

from e2e.harness import identity
from e2e.harness.kept import keep, stored
from e2e.harness.manifests import provider_config, snapshot, virtual_machine, volume
from e2e.harness.terminal import Running, scope
from e2e.harness.unmanaged import vmoperator
from e2e.harness.waiting import wait_for
from vmoperator.api import names
from vmoperator.api.resources import Owner
from vmoperator.cli import creating, kept
from vmoperator.cli.doctor import findings
from vmoperator.sandbox.kubectl import Kubectl

VM, VOLUME, IMAGE = "VirtualMachine", "VirtualMachineVolume", "VirtualMachineImage"
DISKS = ("", "/logs", "/data")


@pytest.fixture(autouse=True)
def _polls_often(monkeypatch):
    monkeypatch.setattr(creating, "POLL_EVERY", 0.05)
    monkeypatch.setattr(findings, "PATIENCE", 0.1)


@pytest.fixture
def site(kube, operator, start_mock):
    mock = start_mock("--delay=0.05")
    kube.create(provider_config(mock.url, pollInterval="200ms"))
    return mock


@pytest.fixture
def db(kube, site):
    """A machine with a text on its root disk, its data disk and its volume."""
    kube.create(volume("pgdata"))
    spec = {
        "cpu": 3,
        "dataDisks": [{"name": "logs", "size": "2Gi"}],
        "volumes": [{"name": "data", "volumeRef": "pgdata"}],
        "networks": [{"name": "lan", "address": "192.0.2.7/24", "gateway": "192.0.2.1"}],
    }
    kube.create(virtual_machine("db", **spec))
    vm = kube.wait(VM, "db")
    kube.wait(VOLUME, "pgdata")
    for disk in DISKS:
        path = f"/_mock/machines/{vm['status']['id']}/contents{disk}"
        site.http.put(path, json={"text": f"on {disk}"}).raise_for_status()
    return vm


def has_the_data(kube, site, name):
    path = f"/_mock/machines/{kube.wait(VM, name)['status']['id']}/contents"
    return all(site.http.get(path + disk).json()["text"] == f"on {disk}" for disk in DISKS)


def run(kube, *args, code=0):
    result = vmoperator(kube, *args)
    assert result.exit_code == code, result.output
    return result


def names_of(kube, kind):
    return sorted(each["metadata"]["name"] for each in kube.list(kind))


async def unreadable(*_):
    """As a ClusterProviderConfig is to a tenant."""


def wait_kept(kube, count):
    def reported():
        return kube.get("ProviderConfig", "default")["status"].get("keptCount") == count

    wait_for(reported, f"{count} to be reported as kept")


@pytest.mark.owns_control_plane
def test_a_tenant_clones_a_machine_beside_the_original(kube, site, db, tmp_path):
    kube.create({"kind": "ServiceAccount", "metadata": {"name": "dev"}})
    account = f"--serviceaccount={kube.namespace}:dev"
    kube.kubectl("create", "rolebinding", "dev", "--clusterrole=vmoperator-view", account)
    kube.kubectl("create", "rolebinding", "edit", "--clusterrole=vmoperator-edit", account)
    path = identity.kubeconfig_of(kube.cli, kube.namespace, "dev", tmp_path)
    tenant = replace(kube, cli=Kubectl(kube.cli.program, path))
    may = ("auth", "can-i", "create", "xvmimg")
    wait_for(lambda: tenant.try_kubectl(*may).returncode == 0, "the bindings to take effect")

    printed = run(tenant, "clone", "db", "copy", "-oyaml").stdout
    assert [each["kind"] for each in yaml.safe_load_all(printed)] == [IMAGE, VOLUME, VM]
    assert (names_of(kube, VM), names_of(kube, IMAGE)) == (["db"], [])

    result = run(tenant, "clone", "db", "copy")
    assert "Static addresses are not copied" in result.stderr
    assert re.search('temporary VirtualMachineImage "copy-source-.*" is deleted', result.stdout)
    assert (names_of(kube, IMAGE), stored(site, "images")) == ([], [])
    site.wait_polls(2)
    assert has_the_data(kube, site, "copy")
    assert has_the_data(kube, site, "db")
    spec = kube.get(VM, "copy")["spec"]
    assert (spec["cpu"], spec["networks"]) == (3, [{"name": "lan"}])
    assert spec["volumes"] == [{"name": "data", "volumeRef": "copy-data"}]
    assert len({each["attachedTo"] for each in stored(site, "volumes")}) == 2

    assert '"copy" exists already' in run(tenant, "clone", "db", "copy", code=2).stderr
    taken = run(tenant, "clone", "db", "third", "--volume=data=pgdata", code=2).stderr
    assert '"pgdata" exists already' in taken
    assert (names_of(kube, VM), names_of(kube, IMAGE)) == (["copy", "db"], [])


def test_a_backup_is_restored_after_the_loss_of_machine_and_volume(kube, site, db):
    said = run(kube, "backup", "db").stdout
    (name,) = names_of(kube, IMAGE)
    assert re.fullmatch(r"db-\d{8}-\d{6}", name)
    assert "Size:        13Gi (root, logs, data)" in said
    assert "Consistency: CrashConsistent" in said
    assert "exists already" in run(kube, "backup", "db", "--name", name, code=2).stderr

    overview = " ".join(run(kube, "status").stdout.split())
    assert "pgdata Ready True VolumeReady 1Gi db Retain" in overview
    assert f"{name} Ready True ImageReady 13Gi db CrashConsistent" in overview
    detail = " ".join(run(kube, "status", "db").stdout.split())
    assert f"Volumes data pgdata Ready VolumeReady 1Gi attached Images {name} Ready" in detail

    kube.delete(VM, "db")
    kube.delete(VOLUME, "pgdata")
    kube.wait_gone(VM, "db")
    wait_kept(kube, 1)
    assert re.search(r"KEPT .*\npgdata +VirtualMachineVolume", run(kube, "status").stdout)
    assert "keeps volumes or images that have no object: 1" in vmoperator(kube, "doctor").stdout
    restore = re.search("To restore: +vmoperator (.*) NEW", said)[1].split()
    refused = run(kube, *restore, "db", "--volume=data=pgdata", code=2).stderr
    assert 'An earlier volume is kept under the name "pgdata"' in refused
    assert "was not created" not in refused  # It had not begun.

    run(kube, *restore, "db")
    assert has_the_data(kube, site, "db")
    assert (kube.get(VM, "db")["spec"]["cpu"], names_of(kube, VOLUME)) == (3, ["db-data"])
    assert names_of(kube, IMAGE) == [name]


def test_what_is_kept_is_not_taken_for_a_copy_though_no_report_names_it(
    cluster, kube, site, db, monkeypatch
):
    ours = Owner(cluster.id, kube.namespace, "")
    old = keep(site, "images", ours, "monday", machineId=db["status"]["id"])
    keep(site, "volumes", ours, "copy-data")
    # As after a move to a new cluster, they are there when the config connects.
    kube.patch("ProviderConfig", "default", {"spec": {"pollInterval": "300ms"}})
    wait_kept(kube, 2)
    backup = ("backup", "db", "--name=monday")
    assert "no backup was made" in run(kube, *backup, code=2).stderr

    monkeypatch.setattr(kept, "read_if_allowed", unreadable)
    for more in ([], ["--no-wait"]):
        result = run(kube, *backup, *more, code=2)
        assert (result.stdout, names_of(kube, IMAGE)) == ("", [])
        assert "no backup was made" in result.stderr
    assert [(each["id"], each["phase"]) for each in stored(site, "images")] == [(old, "Ready")]

    volumes = stored(site, "volumes")
    said = run(kube, "clone", "db", "copy", "--volume=logs", code=2).stderr
    assert 'An earlier volume is kept under the name "copy-data"' in said
    assert re.search('VirtualMachineImage "copy-source-.*" stays', said)
    assert (names_of(kube, VM), names_of(kube, VOLUME)) == (["db"], ["pgdata"])
    assert stored(site, "volumes") == volumes


@pytest.mark.slow
def test_an_orphan_is_not_taken_for_a_clone(kube, site, db, monkeypatch):
    kube.create(virtual_machine("copy"))
    kube.wait(VM, "copy")
    kube.patch(VM, "copy", {"spec": {"management": "Observe"}})
    kube.delete(VM, "copy")
    wait_for(lambda: kube.get("ProviderConfig", "default")["status"].get("orphans"), "the report")
    refused = run(kube, "clone", "db", "copy", code=2).stderr
    assert 'An earlier machine is kept under the name "copy"' in refused
    assert names_of(kube, IMAGE) == []

    machines = site.machines()
    monkeypatch.setattr(kept, "read_if_allowed", unreadable)
    assert "is no clone" in run(kube, "clone", "db", "copy", code=2).stderr
    kube.wait(VM, "copy", "SpecMismatch")
    assert site.machines() == machines


def test_a_copy_that_fails_or_takes_too_long_is_no_backup(kube, site, db, monkeypatch):
    monkeypatch.setattr(creating, "GRACE", 0.1)
    site.faults({"operation": "createImage", "failStorage": True})
    failed = run(kube, "backup", "db", "--name=failed", code=2)
    assert failed.stdout == ""
    assert 'error: VirtualMachineImage "failed": ImageFailed' in failed.stderr
    restored = run(kube, "clone", "--from-image=failed", "copy", code=2).stderr
    assert 'VirtualMachine "copy" was not created' in restored
    assert f"{kube.namespace}/failed: ImageFailed" in run(kube, "doctor", code=1).stdout

    site.faults({"operation": "createImage", "hang": True})
    late = run(kube, "clone", "db", "copy", "--timeout=0.2", "--cpu=5", code=2).stderr
    assert "is not Ready after 0.2 s" in late
    site.faults()
    run(kube, *re.search("go on with: vmoperator (.*)", late)[1].split())
    assert kube.get(VM, "copy")["spec"]["cpu"] == 5
    assert has_the_data(kube, site, "copy")


@pytest.mark.slow
def test_without_waiting_a_clone_is_finished_by_the_operator(kube, site, db):
    said = run(kube, "clone", "db", "copy", "--no-wait").stdout
    assert "kubectl delete xvmimg copy-source-" in said
    assert has_the_data(kube, site, "copy")


@pytest.mark.slow
def test_ctrl_c_says_that_the_copy_goes_on(kube, site, db):
    site.faults({"operation": "createImage", "hang": True})
    with Running("backup", "db", "--name=monday", *scope(kube)) as command:
        site.wait_held()
        command.process.send_signal(signal.SIGINT)
        code, said = command.finish()
    assert code == 130
    assert 'Interrupted. VirtualMachineImage "monday" is no backup unless' in said
    site.faults()
    assert names.SOURCE_ANNOTATION in kube.wait(IMAGE, "monday")["metadata"]["annotations"]


def test_status_shows_a_snapshot_under_its_renamed_machine(kube, site):
    kube.create(virtual_machine())
    kube.create(snapshot())
    kube.wait("VirtualMachineSnapshot", "before")
    kube.create(virtual_machine("www", renamedFrom="web"))

    def snapshots(name):
        return [
            s["name"] for s in json.loads(run(kube, "status", name, "-ojson").stdout)["snapshots"]
        ]

    wait_for(lambda: snapshots("www") == ["before"], "the snapshot to follow")
    assert snapshots("web") == []
