"""Registers a cluster whose kubeconfig is an Output, such as one that this program or another stack made."""

import pulumi

from hubspoke import Connection, Hub, Spoke

config = pulumi.Config()

hub = Hub(
    "central",
    {
        "connection": Connection("central", {"kubeconfig": config.require_secret("hubKubeconfig")}),
        "namespace": config.get("namespace") or "argocd",
        "allow_loopback": config.get_bool("allowLoopback") or False,
    },
)

shop = Spoke(
    "shop",
    {
        "hub": hub,
        "connection": Connection("shop", {"kubeconfig": config.require_secret("shopKubeconfig")}),
        "namespaces": ["shop"],
        "access": {"kinds": ["Deployment", "Service"], "create_namespaces": True},
        "labels": {"env": "prod"},
        "token": {"max_age": "90d"},
        "verify": True,
    },
)

pulumi.export("server", shop.server)
