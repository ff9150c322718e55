import socket

import pytest

from unit.network.proxy import VARIABLES


@pytest.fixture(autouse=True)
def _no_proxy_variables(monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    """The only names that resolve. No query leaves the process."""
    records, real = {}, socket.getaddrinfo

    def getaddrinfo(host, port, family=0, type=0, proto=0, flags=0):
        return real(records.get(host, host), port, family, type, proto, socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return records
