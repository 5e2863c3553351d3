"""Registers an AKS cluster through `execProviderConfig`. No credential is stored."""

import pulumi

import hubspoke
from hubspoke.hub import HubValues

config = pulumi.Config()
client_id = config.require("clientId")

connection = hubspoke.Connection(
    "central", {"kubeconfig": config.require("kubeconfig"), "context": config.require("context")}
)
hub = hubspoke.Hub("central", {"connection": connection})

# Azure's webhook gives the pods so marked a token, and AZURE_FEDERATED_TOKEN_FILE to find it by.
pod = {
    "podLabels": {"azure.workload.identity/use": "true"},
    "serviceAccount": {"annotations": {"azure.workload.identity/client-id": client_id}},
}
values = HubValues("central", {"hub": hub, "contributions": {"azure": {"controller": pod, "server": pod}}})

spoke = hubspoke.Spoke(
    "aks-eu",
    {
        "hub": hub,
        "server": config.require("server"),
        "ca_data": config.require("caData"),
        "exec_provider_config": {
            "command": "argocd-k8s-auth",
            "args": ["azure"],
            # Leave out what you do not set: an empty value overrides its default.
            "env": {
                "AAD_LOGIN_METHOD": "workloadidentity",
                "AZURE_CLIENT_ID": client_id,
                "AZURE_TENANT_ID": config.require("tenantId"),
            },
        },
        "labels": {"cloud": "azure"},
    },
)

pulumi.export("server", spoke.server)
pulumi.export("argocdValues", values.merged)
