"""Pools before the real API server, its garbage collector and kubectl."""

import json

import pytest

from harness.kube import condition
from harness.manifests import pool
from harness.waiting import wait_for

POOL, VM = "VirtualMachinePool", "VirtualMachine"
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 me"


def members(kube):
    return {vm["metadata"]["name"]: vm for vm in kube.list(VM)}


def ids(kube):
    return {name: vm["status"]["id"] for name, vm in members(kube).items()}


def change(kube, **fields):
    kube.patch(POOL, "web", {"spec": {"template": {"spec": fields}}})


def served(kube):
    endpoints = kube.get("EndpointSlice", "web-pool-ipv4")["endpoints"]
    return [address for endpoint in endpoints for address in endpoint["addresses"]]


def test_kubectl_scales_a_pool_and_its_service_follows(kube, provider, mock):
    kube.create(pool(template={"ports": [{"name": "http", "port": 80}]}))
    kube.kubectl("scale", "xvmpool/web", "--replicas=3")
    kube.wait(POOL, "web")
    three = members(kube)
    addresses = [vm["status"]["addresses"][0]["address"] for vm in three.values()]
    assert list(three) == ["web-0", "web-1", "web-2"]
    assert served(kube) == addresses
    row = kube.kubectl("get", "xvmpool", "--no-headers").split()
    assert row[:6] == ["web", "3", "3", "3", "True", "MembersReady"]

    # This is all that an autoscaler reads.
    scale = json.loads(kube.kubectl("get", "xvmpool/web", "--subresource=scale", "-o=json"))
    assert (scale["spec"]["replicas"], scale["status"]["replicas"]) == (3, 3)
    assert len(kube.list(VM, scale["status"]["selector"])) == 3
    assert "must be 0 to 1000" in kube.try_kubectl("scale", "xvmpool/web", "--replicas=1001").stderr

    # With a precondition kubectl sends an update, and otherwise a patch.
    kube.kubectl("scale", "xvmpool/web", "--current-replicas=3", "--replicas=1")
    kube.wait(POOL, "web")
    assert [m["id"] for m in mock.machines(kube.namespace)] == [three["web-0"]["status"]["id"]]
    assert served(kube) == addresses[:1]

    kube.kubectl("delete", "xvmpool/web", "--cascade=foreground", "--timeout=60s")
    assert mock.machines(kube.namespace) == []
    wait_for(lambda: not kube.get("Service", "web-pool"), "the Service to be collected")


def test_what_the_rules_forbid_in_place_is_reported_and_then_replaced(kube, provider, mock):
    """Were the pool wrong about any field, the API server would refuse its patch."""
    disks = {"disk": "20Gi", "dataDisks": [{"name": "data", "size": "2Gi"}]}
    kube.create(pool(template=disks, replicas=2, maxUnavailable="100%"))
    kube.wait(POOL, "web")
    before = ids(kube)

    fixed = {"image": "debian-13", "disk": "10Gi", "dataDisks": None, "sshAuthorizedKeys": [KEY]}
    change(kube, tags={"team": "a"}, **fixed)
    stalled = kube.wait(POOL, "web", "ReplacementNeeded")
    assert "replacePolicy" in condition(stalled, "Stalled")["message"]
    assert stalled["status"]["outOfDate"] == [{"name": n, "fields": sorted(fixed)} for n in before]
    assert ids(kube) == before
    assert [m["tags"]["team"] for m in mock.machines(kube.namespace)] == ["a", "a"]

    kube.patch(POOL, "web", {"spec": {"replacePolicy": "Replace"}})
    assert kube.wait(POOL, "web")["status"]["updatedReplicas"] == 2
    assert ids(kube).keys() == before.keys()
    assert [m["image"] for m in mock.machines(kube.namespace)] == ["debian-13"] * 2


@pytest.mark.slow
def test_members_outlive_an_orphaning_deletion_and_return_to_a_new_pool(kube, provider, mock):
    kube.create(pool(replicas=2))
    kube.wait(POOL, "web")
    before = ids(kube)
    kube.kubectl("delete", "xvmpool/web", "--cascade=orphan", "--timeout=60s")
    assert not any("ownerReferences" in vm["metadata"] for vm in members(kube).values())

    kube.create(pool(replicas=2))
    kube.wait(POOL, "web")
    assert ids(kube) == before

    kube.delete(POOL, "web")
    wait_for(lambda: not members(kube), "the members to be collected")
    assert mock.machines(kube.namespace) == []
