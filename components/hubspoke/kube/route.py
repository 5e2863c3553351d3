"""What the hub may learn from the operator's kubeconfig: an address and its CA, and nothing else."""

from collections.abc import Mapping
from typing import Any

from hubspoke.kube.kubeconfig import Context
from hubspoke.problems import Problems

SYSTEM_ROOTS = "system"
"""As `ca_data`: trust public CAs, not the kubeconfig's."""

KEYS = ("server", "ca_data", "server_name")


def for_hub(context: Context | None, given: Mapping[str, Any], at: Problems) -> dict[str, Any]:
    """`server`, `ca_data` and `server_name`: as given, else from the context."""
    route = {key: given.get(key) for key in KEYS}
    if context and route["server"] is None:
        route["server"] = context.server
        route["server_name"] = route["server_name"] or context.cluster.get("tls-server-name")
        if "/k8s/clusters/" in context.server:
            at.warn(
                "the context goes through Rancher's proxy, which by default rejects ServiceAccount tokens",
                "use the context of the cluster's authorized endpoint, or enable JWT authentication for it",
            )
    if context and route["ca_data"] is None and not given.get("insecure"):
        route["ca_data"] = context.cluster.get("certificate-authority-data")
        if context.cluster.get("insecure-skip-tls-verify") is True:
            at.error(
                "the context skips TLS checks and so has no CA; the hub does not inherit that",
                f"set {at.word('ca_data')} to the cluster's CA, or to `{SYSTEM_ROOTS}` for a public one",
            )
    if route["ca_data"] == SYSTEM_ROOTS:
        route["ca_data"] = None
    return route
