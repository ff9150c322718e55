"""The manifests that each release documented, before today's CRDs on a real API server."""

import pytest
import yaml

from unit.releases import documented, release


@pytest.mark.parametrize("recorded", release.recorded(), ids=lambda path: path.name)
def test_each_documented_manifest_is_still_accepted(kube, recorded):
    files = sorted((recorded / documented.FOLDER / documented.MANIFESTS).rglob("*.yaml"))
    manifests = [manifest for path in files for manifest in yaml.safe_load_all(path.read_bytes())]
    for manifest in manifests:
        manifest["metadata"].pop("namespace", None)  # It may be one that this cluster lacks.

    flags = ("--dry-run=server", "--validate=strict", "--output=name", "--filename=-")
    accepted = kube.kubectl("apply", *flags, stdin=yaml.safe_dump_all(manifests))
    assert len(accepted.splitlines()) == len(manifests) > 0
