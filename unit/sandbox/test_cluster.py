import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from vmoperator.cli.main import app
from vmoperator.sandbox import process
from vmoperator.sandbox.cluster import sandbox
from vmoperator.sandbox.errors import SandboxError
from vmoperator.sandbox.kind import NODE_IMAGE
from vmoperator.sandbox.kubectl import Kubectl

CREATE = f"create cluster --image={NODE_IMAGE}"


@pytest.fixture
def with_kind(standins):
    for program in ("docker", "kind", "kubectl"):
        standins.add(program)
    return standins


def test_without_binaries_the_sandbox_is_a_kind_cluster(with_kind):
    with sandbox() as cluster:
        (create,) = with_kind.calls("kind")
        assert create.endswith(f"--kubeconfig={cluster.kubectl.kubeconfig}")
        assert with_kind.calls("kubectl")[0].startswith("create")
    assert with_kind.calls("kind") == [create, create.replace(CREATE, "delete cluster", 1)]
    assert not cluster.directory.exists()


def test_a_half_made_kind_cluster_is_deleted(with_kind):
    with_kind.add("kind", 'test "$1" != create')
    with pytest.raises(SandboxError, match="kind could not create"), sandbox():
        pass
    assert [call.split()[0] for call in with_kind.calls("kind")] == ["create", "delete"]


def test_with_no_binaries_and_no_engine_the_demo_says_what_to_install(with_kind, monkeypatch):
    monkeypatch.setattr(process, "interrupt_on_termination", lambda: None)
    with_kind.add("docker", "exit 1")
    result = CliRunner().invoke(app, ["demo"])
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1
    assert "no pinned etcd" in line
    assert "install kind" in line


def test_without_its_extra_the_demo_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    result = CliRunner().invoke(app, ["demo"])
    assert result.exit_code == 1
    assert result.stderr == "The demo needs its extra: pip install 'vmoperator[demo]'\n"


def test_the_export_line_survives_odd_paths(tmp_path):
    odd = tmp_path / "it's $HOME"
    line = Kubectl(odd / "kubectl", str(odd / "config")).export_line()
    script = f'PATH=/bin; {line}; printf "%s\\n" "$KUBECONFIG" "$PATH"'
    printed = subprocess.check_output(["sh", "-c", script], text=True)
    assert printed.splitlines() == [f"{odd}/config", f"{odd}:/bin:{Path(sys.executable).parent}"]
