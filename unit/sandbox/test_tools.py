import platform
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import rattler

from vmoperator.sandbox import tools
from vmoperator.sandbox.errors import NoBinaries, SandboxError


@pytest.fixture
def channel(standins, monkeypatch):
    """On a platform with pinned builds: the specs that were asked of the channel."""
    asked = []

    async def solve(channels, specs, **_):
        asked.append((*channels, *specs))

    async def install(records, prefix, **_):
        (prefix / "bin").mkdir()

    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(rattler, "solve", solve)
    monkeypatch.setattr(rattler, "install", install)
    return asked


def test_a_package_is_installed_once_at_its_pinned_version(channel, standins, tmp_path, capsys):
    standins.add("kube-apiserver")  # On PATH, at who knows what version.
    server, manager = tools.find(tools.API_SERVER), tools.find(tools.CONTROLLER_MANAGER)
    assert server.is_relative_to(tmp_path / "cache")
    assert server.parent == manager.parent
    assert channel == [("conda-forge", f"kubernetes-server=={tools.KUBERNETES}")]
    assert capsys.readouterr().err.count("Installing kubernetes-server") == 1


def test_a_failed_download_is_one_line_with_a_way_out(channel, monkeypatch):
    async def offline(*_, **__):
        raise RuntimeError("no route\n  to host")

    monkeypatch.setattr(rattler, "solve", offline)
    with pytest.raises(SandboxError, match=r"etcd .* no route to host.*KUBEBUILDER_ASSETS"):
        tools.find(tools.ETCD)


def test_kubebuilder_assets_supply_the_programs_that_they_have(channel, standins, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(standins.directory))
    etcd = standins.add("etcd")
    assert tools.find(tools.ETCD) == etcd
    assert channel == []
    assert tools.find(tools.CONTROLLER_MANAGER).is_relative_to(tools.cache_dir())


def test_a_mistyped_kubebuilder_assets_is_refused(standins, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path / "absent"))
    with pytest.raises(SandboxError, match="absent, which is not a directory"):
        tools.find(tools.ETCD)


def test_another_platform_uses_path_or_says_what_to_install(standins):
    with pytest.raises(NoBinaries, match=r"no pinned etcd for \w+ riscv64. Install it on PATH"):
        tools.find(tools.ETCD)
    etcd = standins.add("etcd")
    assert tools.find(tools.ETCD) == etcd


def test_an_interrupted_install_starts_again_from_nothing(standins):
    def interrupted(directory):
        (directory / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tools.cached("tool", interrupted)
    directory = tools.cached("tool", lambda directory: (directory / "whole").touch())
    assert [path.name for path in directory.glob("[a-z]*")] == ["whole"]


def test_installers_that_run_at_once_fill_the_cache_once(standins, monkeypatch):
    fills = []
    both_found_it_missing = threading.Barrier(2, timeout=60)
    lock = tools.filelock.FileLock

    def lock_together(path):
        both_found_it_missing.wait()
        return lock(path)

    monkeypatch.setattr(tools.filelock, "FileLock", lock_together)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: tools.cached("tool", fills.append), range(2))
    assert fills == [first] == [second]


def test_a_cache_that_cannot_be_written_names_the_variable(standins, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(SandboxError, match="Set VMOPERATOR_CACHE_DIR"):
        tools.cached("tool", print)
