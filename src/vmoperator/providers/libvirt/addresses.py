"""A machine's addresses: a static one as it was given, else what the host has learned."""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address

import libvirt

from vmoperator.api.machine import Address
from vmoperator.providers.libvirt import naming
from vmoperator.providers.libvirt.documents import AGENT_CHANNEL
from vmoperator.providers.libvirt.failures import unless_missing
from vmoperator.providers.libvirt.host import Domain, attributes

MOST_PER_INTERFACE = 8


def find(domain: Domain) -> tuple[Address, ...]:
    static = {
        naming.mac(domain.id, position): nic.address.partition("/")[0]
        for position, nic in enumerate(domain.record.networks or ())
        if nic.address
    }
    found = []
    for interface in domain.xml.findall("devices/interface"):
        mac = attributes(interface, "mac").get("address", "")
        if mac in static:
            found.append(static[mac])
        elif domain.active:  # A lease outlives the run that took it.
            network = attributes(interface, "source").get("network")
            found += _leased(domain, network, mac) or _observed(domain, mac)
    return tuple(Address(type="InternalIP", address=address) for address in dict.fromkeys(found))


def _leased(domain: Domain, network: str | None, mac: str) -> list[str]:
    api = domain.host.api
    leases = network and unless_missing(lambda: api.networkLookupByName(network).DHCPLeases(mac))
    # A guest that changes its client id leaves an older lease behind. 0 never expires.
    by_age = sorted(leases or (), key=lambda lease: lease["expirytime"] or float("inf"))
    newest = {lease["type"]: lease["ipaddr"] for lease in by_age}
    return _usable(newest[family] for family in sorted(newest))


def _observed(domain: Domain, mac: str) -> list[str]:
    """For a bridge, whose DHCP server is not libvirt's."""
    sources = [libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_ARP]
    agent = attributes(domain.xml, f"devices/channel/target[@name='{AGENT_CHANNEL}']")
    if agent.get("state") == "connected" and domain.state == libvirt.VIR_DOMAIN_RUNNING:
        sources.insert(0, libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_AGENT)
    for source in sources:
        try:
            interfaces = domain.handle.interfaceAddresses(source).values()
        except (libvirt.libvirtError, UnicodeError):  # What a guest does must not fail a listing.
            continue
        entries = (e for i in interfaces if i["hwaddr"] == mac for e in i["addrs"] or ())
        if found := _usable(entry["addr"] for entry in entries):
            return found
    return []


def _usable(candidates: Iterable[str]) -> list[str]:
    kept = []
    for candidate in candidates:
        with suppress(ValueError):
            ip = ip_address(candidate)
            if not (ip.is_link_local or ip.is_loopback or ip.is_multicast or ip.is_unspecified):
                kept.append(str(ip))
    return kept[:MOST_PER_INTERFACE]
