"""A recorded release: a directory with samples of what it stored."""

import asyncio
import json
from collections.abc import Iterator
from pathlib import Path

from unit.releases import ec2_account, libvirt_host, proxmox_cluster, samples, shared_names

RELEASES = Path(__file__).parent
COMMIT = "commit"
# Each has `sample()`, which goes into a file of that name, and `breaks(recorded)`.
PARTS = {
    "names": shared_names,
    "libvirt": libvirt_host,
    "ec2": ec2_account,
    "proxmox": proxmox_cluster,
}


def recorded(releases: Path = RELEASES) -> list[Path]:
    return sorted(releases.glob("[0-9]*/"))


def commit(release: Path) -> str:
    return (release / COMMIT).read_text().strip()


def record(release: Path) -> None:
    """The samples of what the code in this process stores."""
    for name, part in PARTS.items():
        samples.write_json(release / f"{name}.json", part.sample())
    asyncio.run(samples.record(release))


async def breaks(releases: Path = RELEASES) -> list[str]:
    """What this version breaks of each recorded release."""
    found = []
    for release in recorded(releases):
        problems = [*await samples.breaks(release), *part_breaks(release)]
        found += [f"{release.name}: {problem}" for problem in problems]
    return found


def part_breaks(release: Path) -> Iterator[str]:
    for name, part in PARTS.items():
        # A release from before a part has no file for it.
        for path in release.glob(f"{name}.json"):
            yield from (f"{name}: {each}" for each in part.breaks(json.loads(path.read_bytes())))
