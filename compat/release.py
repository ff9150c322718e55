"""A recorded release: a directory with its surface and its samples."""

import asyncio
import json
import tempfile
from pathlib import Path

import yaml

from compat import libvirt_host, rules, samples, surface

RELEASES = Path(__file__).with_name("releases")
ACCEPTED = Path(__file__).with_name("accepted.yaml")
SURFACE, LIBVIRT = "surface.json", "libvirt.json"


def record(release: Path) -> None:
    """All of it, or nothing."""
    release.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=release.parent) as directory:
        draft = Path(directory, release.name)
        draft.mkdir()
        samples.write_json(draft / SURFACE, surface.current())
        samples.write_json(draft / LIBVIRT, libvirt_host.sample())
        asyncio.run(samples.record(draft))
        draft.rename(release)


async def breaks(releases: Path = RELEASES, accepted: Path = ACCEPTED) -> list[str]:
    """What this version breaks of each recorded release."""
    now, harmless = surface.current(), _read_accepted(accepted)
    found = []
    for release in _recorded(releases):
        recorded = json.loads((release / SURFACE).read_bytes())
        on_host = json.loads((release / LIBVIRT).read_bytes())
        problems = [
            *rules.breaks(recorded, now),
            *await samples.breaks(release),
            *(f"libvirt: {problem}" for problem in libvirt_host.breaks(on_host)),
        ]
        found += [f"{release.name}: {problem}" for problem in problems if problem not in harmless]
    return found


def _recorded(releases: Path) -> list[Path]:
    return sorted(path for path in releases.glob("*") if path.is_dir())


def _read_accepted(path: Path) -> set[str]:
    entries = yaml.safe_load(path.read_text(encoding="utf-8"))
    return {entry["finding"] for entry in entries if entry["why"]}
