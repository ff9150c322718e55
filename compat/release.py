"""A recorded release: a directory with its surface and its samples."""

import asyncio
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml

from compat import ec2_account, libvirt_host, proxmox_cluster, rules, samples, shared_names, surface

RELEASES = Path(__file__).with_name("releases")
ACCEPTED = Path(__file__).with_name("accepted.yaml")
SURFACE = "surface.json"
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
        samples.write_json(draft / SURFACE, surface.current())
        for name, part in PARTS.items():
            samples.write_json(draft / f"{name}.json", part.sample())
        asyncio.run(samples.record(draft))
        draft.rename(release)


async def breaks(releases: Path = RELEASES, accepted: Path = ACCEPTED) -> list[str]:
    """What this version breaks of each recorded release."""
    now, harmless = surface.current(), _read_accepted(accepted)
    found = []
    for release in _recorded(releases):
        recorded = json.loads((release / SURFACE).read_bytes())
        problems = [
            *rules.breaks(recorded, now),
            *await samples.breaks(release),
            *part_breaks(release),
        ]
        found += [f"{release.name}: {problem}" for problem in problems if problem not in harmless]
    return found


def part_breaks(release: Path) -> Iterator[str]:
    for name, part in PARTS.items():
        # A release from before a part has no file for it.
        for path in release.glob(f"{name}.json"):
            yield from (f"{name}: {each}" for each in part.breaks(json.loads(path.read_bytes())))


def _recorded(releases: Path) -> list[Path]:
    return sorted(path for path in releases.glob("*") if path.is_dir())


def _read_accepted(path: Path) -> set[str]:
    entries = yaml.safe_load(path.read_text(encoding="utf-8"))
    return {entry["finding"] for entry in entries if entry["why"]}
