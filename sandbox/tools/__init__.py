"""Every program that the sandbox runs, pinned and installed on first use."""

from sandbox.tools.cache import CACHE, HOST_ENV
from sandbox.tools.programs import ARGOCD, KUBERNETES, PROGRAMS, tool
from sandbox.tools.pulumi import Engine, engine, provider

__all__ = ["ARGOCD", "CACHE", "HOST_ENV", "KUBERNETES", "PROGRAMS", "Engine", "engine", "provider", "tool"]
