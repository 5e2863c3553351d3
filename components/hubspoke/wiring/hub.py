"""Turns the hub's own parts of the config into components."""

from hubspoke.wiring.context import Wiring


def foundation(wiring: Wiring) -> None:
    """What comes before the spokes: installation, KSOPS, credentials and egress policy."""


def deployments(wiring: Wiring) -> None:
    """What comes after the spokes: projects, then applications."""
