"""What the API server refuses at apply, and what it tells the user."""

import json

import pytest
from kubernetes.dynamic.exceptions import UnprocessibleEntityError

from harness.manifests import provider_config, virtual_machine
from vmoperator.api.crds import crds
from vmoperator.api.providerconfig import ProviderConfigSpec
from vmoperator.api.virtualmachine import VirtualMachineSpec

VM = "VirtualMachine"
SPECS = {VM: VirtualMachineSpec, "ProviderConfig": ProviderConfigSpec}

vm = virtual_machine


def config(endpoint="https://vms.example.com", **spec):
    return provider_config(endpoint, **spec)


def port(name, number, **more):
    return {"name": name, "port": number} | more


BAD_MEMORY = ["2048", "512m", "2GB", "64KiB", "64Ki", "4gi", "4 Gi", "4Gi\n", "", "-1Gi", "0Gi"]
BAD_MEMORY += ["1e3Mi", ".5Gi", "65Ti", "9" * 22 + "Ti"]
BAD_ENDPOINTS = ["", "vms.example.com", "ftp://vms.example.com", "https://me:pw@vms.example.com"]
BAD_ENDPOINTS += ["https://vms.example.com?a=b", "https://vms.example.com:port", "https://"]
BAD_ENDPOINTS += ["https://:8443", "https://vms.example.com\n"]
BAD_INTERVALS = ["10", "", "ten seconds", "1d", "-10s", "99ms", "61m"]

# The manifest, the field that must be named, and the right example that must be shown.
REFUSED = [
    *((vm(memory=memory), "spec.memory", "4Gi or 512Mi") for memory in BAD_MEMORY),
    *((vm(cpu=cpu), "spec.cpu", "2") for cpu in (0, -1, 1025)),
    *((vm(image=image), "spec.image", "debian-12") for image in ("", " debian-12", "debian-12\n")),
    *((vm(providerRef=name), "spec.providerRef", "lab") for name in ("", "Lab", "team-a/lab")),
    (vm(ports=[port("SSH", 22)]), "spec.ports[0].name", "ssh"),
    (vm(ports=[port("ssh", 0)]), "spec.ports[0].port", "22"),
    (vm(ports=[port("ssh", 22), port("web", 65536)]), "spec.ports[1].port", "22"),
    (vm(ports=[port("ssh", 22), port("git", 22)]), "spec.ports", "[{name: ssh, port: 22}"),
    (vm(tags={"vmoperator-name": "db"}), "spec.tags", "team: web"),
    (vm(tags={"VMOperator-Name": "db"}), "spec.tags", "team: web"),
    (vm(tags={"": "web"}), "spec.tags", "team: web"),
    (vm(tags={"k" * 129: "web"}), "spec.tags", "team: web"),
    *((config(url), "spec.endpoint", "https://vms.example.com:8443") for url in BAD_ENDPOINTS),
    *((config(pollInterval=time), "spec.pollInterval", "10s") for time in BAD_INTERVALS),
    (
        config(credentialsSecretRef={"name": "team-a/creds"}),
        "spec.credentialsSecretRef.name",
        "lab",
    ),
    *((config(stopTimeout=time), "spec.stopTimeout", "2m") for time in ("120", "500ms", "2h")),
    (config(rateLimit={"qps": 0}), "spec.rateLimit.qps", "50"),
    (config(rateLimit={"qps": 0.05}), "spec.rateLimit.qps", "50"),
    (config(rateLimit={"burst": 0}), "spec.rateLimit.burst", "100"),
]

# Here the schema refuses, in the API server's own words.
MISSHAPEN = [
    (vm(memory=2048), "spec.memory", "must be of type string"),
    (vm(cpu="2"), "spec.cpu", "must be of type integer"),
    (vm(image=None), "spec.image", "Required value"),
    (vm(powerState="Off"), "spec.powerState", '"Running", "Stopped"'),
    (vm(ports=[port("ssh", 22, protocol="tcp")]), "spec.ports[0].protocol", '"TCP", "UDP"'),
    (vm(ports=[port("ssh", 22), port("ssh", 23)]), "spec.ports[1]", "Duplicate value"),
    (config(type="other"), "spec.type", '"http"'),
]

ACCEPTED = [
    *(vm(memory=size) for size in ("4Gi", "512Mi", "1.5Gi", "500M", "2G", "0.5T", "1Mi", "64Ti")),
    vm(cpu=1, providerRef="lab.eu-1", image="images/debian 12.qcow2"),
    vm(cpu=1024, tags={"k" * 128: "", "équipe": "données", "vmoperator": "no hyphen"}),
    vm(ports=[port("dns", 53), port("dns-udp", 53, protocol="UDP"), port("1", 65535)]),
    vm(
        ports=[port(f"p{n}", n) for n in range(1, 65)], tags={f"k{n}": "v" * 256 for n in range(40)}
    ),
    *(
        config(url)
        for url in ("http://[::1]:8080", "https://vms.example.com:8443/api/", "http://a")
    ),
    *(config(pollInterval=time) for time in ("100ms", "1.5s", "1m30s", "1h")),
    config(rateLimit={"qps": 0.1, "burst": 1}),
    config(rateLimit={"qps": 50}, credentialsSecretRef={"name": "creds.v2"}),
]


def label(value):
    """A test's id: the fields that differ from the smallest manifest's."""
    if not isinstance(value, dict):
        return ""
    usual = vm()["spec"] | config()["spec"]
    return json.dumps({k: v for k, v in value["spec"].items() if usual.get(k) != v})[:60]


@pytest.fixture(scope="module")
def dry_run(cluster):
    """Has the API server judge a manifest, and store nothing."""
    kube = cluster.kube.within(cluster.namespaces.create())
    yield lambda manifest: kube.create(manifest, dry_run="All")
    cluster.namespaces.delete(kube.namespace)


def complaints(request, *arguments):
    with pytest.raises(UnprocessibleEntityError) as refusal:
        request(*arguments)
    causes = json.loads(refusal.value.body)["details"]["causes"]
    return [(cause.get("field"), cause["message"]) for cause in causes]


def rule_messages(node):
    if isinstance(node, dict):
        yield from (rule["message"] for rule in node.get("x-kubernetes-validations", []))
        for child in node.values():
            yield from rule_messages(child)


@pytest.mark.parametrize(("manifest", "field", "example"), REFUSED, ids=label)
def test_a_wrong_value_is_refused_with_its_field_and_an_example(dry_run, manifest, field, example):
    ((named, message),) = complaints(dry_run, manifest)
    assert named == field
    assert f"for example {example}" in message
    assert "evaluating rule" not in message


def test_the_table_above_breaks_every_rule_on_a_spec(dry_run):
    said = "\n".join(text for manifest, *_ in REFUSED for _, text in complaints(dry_run, manifest))
    schemas = [crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] for crd in crds()]
    rules = [text for schema in schemas for text in rule_messages(schema["properties"]["spec"])]
    assert rules
    assert [rule for rule in rules if rule not in said] == []


@pytest.mark.parametrize(("manifest", "field", "text"), MISSHAPEN, ids=label)
def test_a_wrong_shape_is_refused_with_its_field(dry_run, manifest, field, text):
    assert text in dict(complaints(dry_run, manifest))[field]


@pytest.mark.parametrize("manifest", ACCEPTED, ids=label)
def test_a_good_spelling_is_kept_and_the_operator_can_read_it(dry_run, manifest):
    stored = dry_run(manifest)
    assert stored["status"] == {"observedGeneration": -1}
    model = SPECS[manifest["kind"]]
    assert model.model_validate(stored["spec"]) == model.model_validate(manifest["spec"])


def test_image_and_provider_can_be_corrected_only_until_the_machine_exists(kube, provider, mock):
    kube.apply(vm(image="debain-12", providerRef="defualt"))
    kube.wait(VM, "web", "ProviderConfigNotFound")
    kube.apply(vm(image="debian-12", providerRef="default"))
    kube.wait(VM, "web")
    assert [machine["image"] for machine in mock.machines(kube.namespace)] == ["debian-12"]

    for field in ("image", "providerRef"):
        ((named, message),) = complaints(kube.apply, vm(**{field: "other"}))
        assert named == f"spec.{field}"
        assert "cannot change once the machine exists" in message
    assert kube.get(VM, "web")["metadata"]["generation"] == 2
