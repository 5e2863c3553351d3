"""Turns the gcp parts of the config into components. Imported only when the config has one."""

import pulumi

from hubspoke.wiring.context import Route, Wiring


def hub_kubeconfig(wiring: Wiring) -> str:
    """The operator's route to a hub in this cloud, as plain content with one context."""
    raise NotImplementedError


def egress(wiring: Wiring) -> pulumi.Output[list[str]]:
    """The ranges of the hub's NAT in this cloud."""
    raise NotImplementedError


def identity(wiring: Wiring) -> None:
    """Declare the hub's identity in this cloud, and add to `wiring.values`."""
    raise NotImplementedError


def spoke(wiring: Wiring, key: str) -> Route:
    """Declare what a spoke needs in this cloud."""
    raise NotImplementedError
