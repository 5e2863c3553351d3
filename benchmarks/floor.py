"""The floor: a Pulumi program that declares by hand the five objects that hubspoke makes for a spoke.

It checks nothing, looks at no cluster and guards no removal. The benchmark copies it to `__main__.py`.
"""

import base64
import json
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

LABELS = {"app.kubernetes.io/managed-by": "hubspoke"}


def connect(name: str, entry: dict[str, str]) -> pulumi.ResourceOptions:
    provider = k8s.Provider(
        name,
        kubeconfig=entry["kubeconfig"],
        context=entry["context"],
        cluster_identifier=name,
        enable_secret_mutable=True,
    )
    return pulumi.ResourceOptions(provider=provider)


def register(key: str, spoke: dict[str, str], hub: dict[str, str], on_hub: pulumi.ResourceOptions) -> None:
    on_spoke, name = connect(key, spoke), f"{hub['name']}-{key}"
    account = k8s.core.v1.ServiceAccount(
        key, metadata={"name": name, "namespace": "kube-system", "labels": LABELS}, opts=on_spoke
    )
    role = k8s.rbac.v1.ClusterRole(
        key,
        metadata={"name": name, "labels": LABELS},
        rules=[
            {"api_groups": ["*"], "resources": ["*"], "verbs": ["*"]},
            {"non_resource_urls": ["*"], "verbs": ["*"]},
        ],
        opts=on_spoke,
    )
    binding = k8s.rbac.v1.ClusterRoleBinding(
        key,
        metadata={"name": name, "labels": LABELS},
        role_ref={"api_group": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
        subjects=[{"kind": "ServiceAccount", "name": name, "namespace": "kube-system"}],
        opts=on_spoke.merge(pulumi.ResourceOptions(depends_on=[account, role])),
    )
    annotations = {"kubernetes.io/service-account.name": name, "pulumi.com/waitFor": "jsonpath={.data.token}"}
    token = k8s.core.v1.Secret(
        f"{key}-token",
        type="kubernetes.io/service-account-token",
        metadata={"namespace": "kube-system", "labels": LABELS, "annotations": annotations},
        opts=on_spoke.merge(pulumi.ResourceOptions(depends_on=[account])),
    )

    def config(data: Any) -> str:
        bearer = base64.b64decode(data["token"]).decode()
        return json.dumps({"bearerToken": bearer, "tlsClientConfig": {"caData": spoke["caData"]}})

    k8s.core.v1.Secret(
        key,
        type="Opaque",
        metadata={
            "name": f"cluster-{key}",
            "namespace": hub["namespace"],
            "labels": {"argocd.argoproj.io/secret-type": "cluster"},
        },
        string_data={"name": key, "server": spoke["server"], "config": token.data.apply(config)},
        opts=on_hub.merge(pulumi.ResourceOptions(depends_on=[binding])),
    )


def main() -> None:
    settings = pulumi.Config("floor")
    hub = settings.require_object("hub")
    on_hub = connect("hub", hub)
    for key, spoke in settings.require_object("spokes").items():
        register(key, spoke, hub, on_hub)


if __name__ == "__main__":
    main()
