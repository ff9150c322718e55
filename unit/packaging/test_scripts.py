"""The scripts in ci/, against stand-ins for the programs that they call."""

import json
import os
import subprocess
import sys

import pytest

from ci.config_files import ROOT, project

SHA = f"sha256:{'a' * 64}"


class Shell:
    def __init__(self, directory):
        self.directory = directory
        self._log = directory / "calls"
        self._log.touch()

    def add(self, program, script=""):
        path = self.directory / program
        path.write_text(f'#!/bin/sh\necho {program} "$@" >>"{self._log}"\n{script}\n')
        path.chmod(0o755)

    def run(self, *command, **env):
        env["PATH"] = f"{self.directory}{os.pathsep}{os.environ['PATH']}"
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)

    def calls(self, containing):
        return [line for line in self._log.read_text().splitlines() if containing in line]


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def test_the_image_is_built_by_the_first_engine_that_answers(shell):
    shell.add("docker", "exit 1")
    shell.add("podman")
    shell.add("buildah")
    assert shell.run("ci/image.sh", IMAGE="mine:1", BASE_IMAGE="base:2").returncode == 0
    assert shell.calls(" build ") == ["podman build --tag mine:1 --build-arg BASE_IMAGE=base:2 ."]


def test_with_no_working_engine_the_build_says_what_to_install(shell):
    for engine in ("docker", "podman", "buildah"):
        shell.add(engine, "exit 1")
    result = shell.run("ci/image.sh", IMAGE="mine:1")
    assert result.returncode == 1
    assert "install podman or buildah" in result.stderr


@pytest.mark.parametrize("failing", ["add", "commit", "nothing"])
def test_making_the_base_image_leaves_no_container_or_file_behind(shell, failing):
    scratch = shell.directory / "scratch"
    scratch.mkdir()
    shell.add("mmdebstrap")
    shell.add("buildah", f"case $1 in from) echo working ;; {failing}) exit 3 ;; esac")
    result = shell.run("ci/base-image.sh", "base", TMPDIR=str(scratch))
    assert result.returncode == (0 if failing == "nothing" else 3)
    assert shell.calls("buildah")[-1] == "buildah rm working"
    assert not any(scratch.iterdir())


def publish(shell, ref_type, ref_name):
    metadata = json.dumps({"containerimage.digest": SHA})
    shell.add("docker", f"""cat >/dev/null; echo '{metadata}' >"$RUNNER_TEMP/image.json" """)
    return shell.run(
        "sh",
        "-c",
        "ci/publish.sh </dev/null",
        GITHUB_REF_TYPE=ref_type,
        GITHUB_REF_NAME=ref_name,
        GITHUB_SERVER_URL="https://git.example.test",
        GITHUB_REPOSITORY="Team/VMOperator",
        GITHUB_SHA="abc",
        GITHUB_OUTPUT=str(shell.directory / "output"),
        RUNNER_TEMP=str(shell.directory),
        IMAGE_REPOSITORY="images.example.test/Team/VMOperator",
        REGISTRY_USER="robot",
        REGISTRY_TOKEN="hunter2",
    )


@pytest.mark.parametrize(
    ("ref_type", "ref_name", "tag"),
    [("branch", "main", "main"), ("tag", f"v{project()['version']}", project()["version"])],
)
def test_a_published_image_is_handed_on_by_digest(shell, ref_type, ref_name, tag):
    assert publish(shell, ref_type, ref_name).returncode == 0
    name = f"images.example.test/team/vmoperator:{tag}"
    assert shell.calls(f"--tag {name} ")
    assert (shell.directory / "output").read_text() == f"image={name}@{SHA}\n"
    assert not shell.calls("hunter2")


def test_a_tag_that_is_not_the_version_pushes_nothing(shell):
    result = publish(shell, "tag", "v999.0.0")
    assert result.returncode == 1
    assert f"Tag v{project()['version']}" in result.stderr
    assert not shell.calls("docker")


def undeploy(shell, listing):
    crd = "customresourcedefinition.apiextensions.k8s.io/virtualmachines.compute.example.com"
    shell.add("kubectl", f"case $* in *=name*) echo {crd} ;; *=json*) {listing} ;; esac")
    return shell.run(sys.executable, "-m", "ci.deploy", "undeploy")


def test_nothing_is_removed_if_the_objects_cannot_be_listed(shell):
    assert undeploy(shell, "exit 1").returncode == 1
    assert shell.calls("=json")
    assert not shell.calls("delete")


def test_an_object_that_lost_its_finalizer_still_holds_its_machine(shell):
    metadata = {"namespace": "team-a", "name": "web"}
    items = [{"kind": "VirtualMachine", "metadata": metadata, "status": {"id": "vm-1"}}]
    result = undeploy(shell, f"echo '{json.dumps({'items': items})}'")
    assert "VirtualMachine team-a/web" in result.stderr
    assert not shell.calls("delete")


def test_a_refusal_names_the_machines_before_the_provider_configs_that_they_hold(shell):
    metadata = {"namespace": "team-a", "name": "web", "finalizers": ["compute.example.com/in-use"]}
    kinds = [*["ProviderConfig"] * 5, "VirtualMachine"]
    items = [{"kind": kind, "metadata": metadata} for kind in kinds]
    result = undeploy(shell, f"echo '{json.dumps({'items': items})}'")
    assert "snapshots: VirtualMachine team-a/web, ProviderConfig" in result.stderr


def test_make_install_applies_nothing_to_an_old_kubernetes(shell):
    shell.add("kubectl", """echo '{"major": "1", "minor": "30"}'""")
    refused = shell.run(sys.executable, "-m", "ci.deploy", "install")
    assert refused.returncode == 1
    assert "runs Kubernetes 1.30" in refused.stderr
    assert shell.calls("kubectl") == ["kubectl get --raw=/version"]
