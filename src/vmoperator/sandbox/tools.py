"""Pinned programs from conda-forge, installed into a user cache on first use."""

import asyncio
import os
import platform
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import filelock
import platformdirs

from vmoperator.sandbox.errors import NoBinaries, SandboxError

CHANNEL = "conda-forge"


@dataclass(frozen=True)
class Tool:
    program: str
    package: str
    version: str


KUBERNETES = "1.34.3"
ETCD = Tool("etcd", "etcd", "3.4.16")
API_SERVER = Tool("kube-apiserver", "kubernetes-server", KUBERNETES)
CONTROLLER_MANAGER = Tool("kube-controller-manager", "kubernetes-server", KUBERNETES)
KUBECTL = Tool("kubectl", "kubernetes-client", KUBERNETES)


def find(tool: Tool) -> Path:
    """The program in KUBEBUILDER_ASSETS, else the pinned build, else the one on PATH."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        if not Path(assets).is_dir():
            raise SandboxError(
                f"KUBEBUILDER_ASSETS names {assets}, which is not a directory. Correct or unset it."
            )
        # Each program is looked up by itself, because envtest ships no controller manager.
        if found := shutil.which(tool.program, path=assets):
            return Path(found).absolute()
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        name = f"{tool.package}-{tool.version}"
        return cached(name, lambda prefix: _install(tool, prefix)) / "bin" / tool.program
    if found := shutil.which(tool.program):
        return Path(found).absolute()
    raise NoBinaries(
        f"There is no pinned {tool.program} for {platform.system()} {platform.machine()}."
        " Install it on PATH or in the directory that KUBEBUILDER_ASSETS names."
    )


def cache_dir() -> Path:
    chosen = os.environ.get("VMOPERATOR_CACHE_DIR")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("vmoperator")


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """A directory in the cache that `fill` has filled, once and to the end.

    Conda packages record their prefix, so they cannot be built aside and renamed into place. A
    marker, written last, tells a whole directory from one whose installer was interrupted.
    """
    directory = cache_dir() / name
    marker = directory / ".complete"
    if marker.exists():
        return directory
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(directory.with_name(f"{name}.lock")):
            if not marker.exists():
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                fill(directory)
                marker.touch()
    except OSError as error:
        raise SandboxError(
            f"Cannot install {name}: {error}. Set VMOPERATOR_CACHE_DIR to a writable directory."
        ) from error
    return directory


def _install(tool: Tool, prefix: Path) -> None:
    import rattler  # Slow to import, and needed only once.

    async def download() -> None:
        records = await rattler.solve(
            [CHANNEL],
            [f"{tool.package}=={tool.version}"],
            gateway=rattler.Gateway(cache_dir=cache_dir() / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache_dir() / "packages")

    print(f"Installing {tool.package} {tool.version} into {prefix}", file=sys.stderr, flush=True)
    try:
        asyncio.run(download())
    except Exception as error:  # rattler's errors share no narrower base class.
        cause = " ".join(str(error).split())
        raise SandboxError(
            f"Cannot install {tool.package} {tool.version} from {CHANNEL}: {cause}. Check the"
            f" network, or put {tool.program} in the directory that KUBEBUILDER_ASSETS names."
        ) from error
