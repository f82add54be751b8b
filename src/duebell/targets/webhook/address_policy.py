"""Which addresses a webhook may go to."""

from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from duebell.base.errors import Invalid
from duebell.base.text import quoted

Network = IPv4Network | IPv6Network

LOOPBACK = (ip_network("127.0.0.0/8"), ip_network("::1/128"))

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some Python releases take these for global.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20")))


class AddressRejected(Exception):
    """Every address of the host is one that webhooks may not reach."""


def parse_networks(field: str, texts: Iterable[str]) -> list[Network]:
    networks = []
    for text in filter(None, map(str.strip, texts)):
        try:
            networks.append(ip_network(text))
        except ValueError:
            raise Invalid(f"{field}: {quoted(text)} is not a network such as 10.0.0.0/16") from None
    return networks


def permitted(addresses: Sequence[str], allowed: Sequence[Network]) -> list[str]:
    if found := [address for address in addresses if _permits(address, allowed)]:
        return found
    raise AddressRejected(
        f"{addresses[0]} is not a public address (it is private, loopback, link-local or "
        "reserved), so it was refused; allow its network with webhook_networks in the construct, "
        "or --allow-network in duebell serve"
    )


def _permits(text: str, allowed: Sequence[Network]) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return any(address in network for network in allowed) or _is_public(address)


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        # A gateway forwards these to the IPv4 address inside.
        if address in _NAT64:
            return _is_public(IPv4Address(address.packed[-4:]))
        if address.sixtofour is not None:
            return _is_public(address.sixtofour)
        if address not in _GLOBAL_UNICAST:
            return False
    special = address.is_multicast or any(address in network for network in _SPECIAL)
    return address.is_global and not special
