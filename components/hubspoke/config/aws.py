"""The parts of a stack file that name things in aws."""

from typing import TYPE_CHECKING

from hubspoke.config.base import Model
from hubspoke.problems import Problems

if TYPE_CHECKING:
    from hubspoke.config.models import FleetConfig


class EksCluster(Model):
    """A cluster."""


class AwsNat(Model):
    """The hub's NAT."""


class AwsIdentity(Model):
    """Who the hub is to this cloud."""


def check(config: "FleetConfig", at: Problems) -> None:
    """Report what is wrong across these parts. `at` is the top of the config."""
