"""`make record-release`."""

import sys
from pathlib import Path

from ci.config_files import project
from compat import release, samples
from vmoperator.api.crds import crds
from vmoperator.runtime import logs


def main(releases: Path = release.RELEASES) -> None:
    target = releases / project()["version"]
    if target.exists():
        sys.exit(f"{target.name} is recorded already. Raise the version in pyproject.toml.")
    sampled = {manifest["kind"] for manifest in samples.manifests()}
    if missing := sorted({crd["spec"]["names"]["kind"] for crd in crds()} - sampled):
        sys.exit(f"No sample of {', '.join(missing)}. Add one to compat/manifests.yaml.")
    release.record(target)
    print(f"Recorded {target}. Commit it, and never edit it.")


if __name__ == "__main__":
    logs.configure("warning")
    main()
