"""The private networks that webhooks may reach, as the relay reads them."""

from collections.abc import Sequence
from ipaddress import ip_network

from aws_cdk import Token


def networks_setting(networks: Sequence[str]) -> str:
    if isinstance(networks, str):
        raise TypeError(f"webhook_networks: give a list, such as [{networks!r}]")
    for network in networks:
        # A VPC's CIDR may be known only at deploy time.
        if not Token.is_unresolved(network):
            try:
                ip_network(str(network))
            except ValueError:
                raise ValueError(
                    f"webhook_networks: {network!r} is not a network such as 10.0.0.0/16"
                ) from None
    return ",".join(networks)
