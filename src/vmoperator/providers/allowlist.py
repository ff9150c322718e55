"""Which addresses a ProviderConfig may make the operator connect to."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from vmoperator.providers.errors import EndpointNotAllowed

# Cloud metadata services are link-local, except for this one of EC2's.
_EC2_METADATA = ip_address("fd00:ec2::254")
_HOST_PATTERN = re.compile(r"(\*\.)?([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*")


class AllowList:
    """Networks and host names. An empty list allows all but link-local addresses."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        self._networks: list[IPv4Network | IPv6Network] = []
        self._hosts: list[str] = []
        for entry in entries:
            if _HOST_PATTERN.fullmatch(entry.lower()):
                self._hosts.append(entry.lower())
                continue
            try:
                self._networks.append(ip_network(entry))
            except ValueError:
                raise ValueError(
                    f"{entry!r} is neither a network such as 192.0.2.0/24 nor a host name such as"
                    " *.example.com"
                ) from None

    @property
    def is_empty(self) -> bool:
        return not (self._networks or self._hosts)

    def check(self, host: str, address: str) -> None:
        """Call this with the very address that is about to be dialled: DNS answers can change."""
        ip = ip_address(address.partition("%")[0])
        if isinstance(ip, IPv6Address):
            ip = ip.ipv4_mapped or ip
        if any(ip in network for network in self._networks):
            return
        named = any(fnmatchcase(host.lower().rstrip("."), pattern) for pattern in self._hosts)
        if (named or self.is_empty) and not (ip.is_link_local or ip == _EC2_METADATA):
            return
        raise EndpointNotAllowed(
            f'The operator may not connect to "{host}". Correct spec.endpoint, or ask its'
            " administrator for an --allow-endpoint.",
            f"the address is {ip}",
        )
