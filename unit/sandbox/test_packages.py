"""What a host that lacks system packages is told."""

import pytest

from vmoperator.sandbox import packages
from vmoperator.sandbox.errors import NoBinaries


def test_one_command_installs_all_that_is_missing_and_nothing_else(tmp_path, monkeypatch):
    (tmp_path / "virsh").touch(mode=0o755)
    monkeypatch.setattr(packages, "PATH", str(tmp_path))

    with pytest.raises(NoBinaries) as refusal:
        packages.require(
            {"virsh": "clients", "qemu-img": "utils", "qemu-io": "utils", "ip": "iproute2"}
        )

    assert str(refusal.value) == (
        "Not installed: qemu-img, qemu-io, ip. On Debian or Ubuntu, run:"
        " sudo apt-get install --no-install-recommends utils iproute2"
    )
