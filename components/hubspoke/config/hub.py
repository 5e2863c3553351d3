"""The parts of a stack file that declare the hub itself."""

from typing import TYPE_CHECKING, Any

from hubspoke.config.base import Model
from hubspoke.problems import Problems

if TYPE_CHECKING:
    from hubspoke.config.models import FleetConfig


class Install(Model):
    """Argo CD's installation."""


class Ksops(Model):
    """KSOPS."""


class NetworkPolicy(Model):
    """Egress policy."""


class Repository(Model):
    """A repository."""


class CredentialTemplate(Model):
    """A credential by URL prefix."""


class Project(Model):
    """An AppProject."""


class Application(Model):
    """An Application or ApplicationSet."""


def check(config: "FleetConfig", at: Problems) -> None:
    """Report what is wrong across these parts. `at` is the top of the config."""


def repository_credentials(config: "FleetConfig") -> list[dict[str, Any]]:
    """For `hubspoke check`: each repository's `url`, and the `credential` that it will get (or None)."""
    return []
