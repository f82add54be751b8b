"""Tell whether a host is this machine."""

from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    """Judge by the host's spelling alone: no name is looked up."""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
