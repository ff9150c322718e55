import os

import pytest

from unit.login.rig import Home, api_server, ours, real_kubectl
from unit.network import pki
from unit.network.conftest import dns  # noqa: F401
from unit.network.proxy import VARIABLES
from vmoperator.sandbox import tools


@pytest.fixture
async def staging():
    async with api_server(pki.SERVER.serving(clients=pki.ROOT)) as server:
        yield server


@pytest.fixture
async def production():
    async with api_server(pki.SERVER.serving()) as server:
        yield server


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, staging):
    for name in list(os.environ):
        if name in (*VARIABLES, "POD_NAMESPACE") or name.startswith(("KUBERNETES_", "KUBERC")):
            monkeypatch.delenv(name)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("VMOPERATOR_CACHE_DIR", str(tools.cache_dir()))
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    return Home(tmp_path, staging.url)


@pytest.fixture(params=["vmoperator", pytest.param("kubectl", marks=pytest.mark.slow)])
def client(request):
    """Lists Secrets. A test that takes this holds the real kubectl to the same result."""
    return ours if request.param == "vmoperator" else real_kubectl
