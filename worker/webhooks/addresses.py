"""Validation of webhook destinations: public addresses, and networks that the operator allows."""

import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

import httpx

from soilcal.core.errors import InputError

Address = IPv4Address | IPv6Address
Networks = Sequence[IPv4Network | IPv6Network]

# Other IPv6 ranges are local, or wrap an IPv4 address that may be.
GLOBAL_UNICAST = IPv6Network("2000::/3")
# Python treats two anycast addresses in this network as public.
PROTOCOL_ASSIGNMENTS = IPv4Network("192.0.0.0/24")


def is_address_allowed(address: Address, allowed_networks: Networks) -> bool:
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    if any(address in network for network in allowed_networks):
        return True
    if isinstance(address, IPv6Address):
        return address.is_global and address in GLOBAL_UNICAST and not address.sixtofour
    return address.is_global and not (address.is_multicast or address in PROTOCOL_ASSIGNMENTS)


def parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
        is_valid = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16
    except httpx.InvalidURL, UnicodeError:
        is_valid = False
    if not is_valid or url.userinfo:
        raise InputError("bad_url", "`url` must be an http or https URL without credentials.")
    return url


def resolve_allowed_addresses(url: httpx.URL, allowed_networks: Networks) -> list[Address]:
    """Resolve the URL's host to its addresses.

    Raises:
        InputError: If the host does not resolve, or any of its addresses is not allowed.
    """
    try:
        address_infos = socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise InputError("unknown_host", f"The host {url.host!r} has no address.") from error
    addresses = list(dict.fromkeys(ip_address(entry[4][0]) for entry in address_infos))
    for address in addresses:
        if not is_address_allowed(address, allowed_networks):
            raise InputError(
                "address_not_allowed",
                f"{address} is not a public address. To allow it, list it or its network in "
                "SOILCAL_WEBHOOK_NETWORKS.",
            )
    return addresses
