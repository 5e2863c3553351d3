"""The least that Argo CD needs in its cluster, and the objects that tests give it."""

from collections.abc import Mapping
from typing import Any

from sandbox.api import Object

GROUP = "argoproj.io"
KINDS = {"Application": "app", "ApplicationSet": "appset", "AppProject": "appproj"}


def crd(kind: str) -> Object:
    """A definition with no schema: it accepts any fields, where Argo CD's own would validate them."""
    plural = f"{kind.lower()}s"
    version: Object = {
        "name": "v1alpha1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    # The application controller writes status to the object itself.
    if kind == "ApplicationSet":
        version["subresources"] = {"status": {}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "singular": kind.lower(), "shortNames": [KINDS[kind]]},
            "versions": [version],
        },
    }


def settings(kind: str, name: str, namespace: str, data: Mapping[str, str]) -> Object:
    """One of the ConfigMaps or Secrets that Argo CD reads its settings from."""
    metadata = {"name": name, "namespace": namespace, "labels": {"app.kubernetes.io/part-of": "argocd"}}
    content = {"stringData" if kind == "Secret" else "data": dict(data)} if data else {}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **content}


def custom(kind: str, name: str, namespace: str, spec: Mapping[str, Any]) -> Object:
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": f"{GROUP}/v1alpha1", "kind": kind, "metadata": metadata, "spec": dict(spec)}


def default_project(namespace: str) -> Object:
    spec = {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    return custom("AppProject", "default", namespace, spec)


def application_spec(
    repo: str, path: str, destination: str, namespace: str, project: str, automated: bool
) -> Object:
    return {
        "project": project,
        "source": {"repoURL": repo, "path": path, "targetRevision": "HEAD"},
        "destination": {"server" if "://" in destination else "name": destination, "namespace": namespace},
        **({"syncPolicy": {"automated": {"prune": True}}} if automated else {}),
    }


def config_map(name: str, **data: str) -> Object:
    """A workload for tests: with no kubelet, a Deployment would never be healthy."""
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}
