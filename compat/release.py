"""A recorded release: a directory with samples of what it stored."""

import asyncio
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from compat import ec2_account, libvirt_host, proxmox_cluster, samples, shared_names

RELEASES = Path(__file__).with_name("releases")
# Each has `sample()`, which goes into a file of that name, and `breaks(recorded)`.
PARTS = {
    "names": shared_names,
    "libvirt": libvirt_host,
    "ec2": ec2_account,
    "proxmox": proxmox_cluster,
}


def record(release: Path) -> None:
    """All of it, or nothing."""
    release.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=release.parent) as directory:
        draft = Path(directory, release.name)
        draft.mkdir()
        for name, part in PARTS.items():
            samples.write_json(draft / f"{name}.json", part.sample())
        asyncio.run(samples.record(draft))
        draft.rename(release)


async def breaks(releases: Path = RELEASES) -> list[str]:
    """What this version breaks of each recorded release."""
    found = []
    for release in _recorded(releases):
        problems = [*await samples.breaks(release), *part_breaks(release)]
        found += [f"{release.name}: {problem}" for problem in problems]
    return found


def part_breaks(release: Path) -> Iterator[str]:
    for name, part in PARTS.items():
        # A release from before a part has no file for it.
        for path in release.glob(f"{name}.json"):
            yield from (f"{name}: {each}" for each in part.breaks(json.loads(path.read_bytes())))


def _recorded(releases: Path) -> list[Path]:
    return sorted(path for path in releases.glob("*") if path.is_dir())
