"""An empty cluster becomes a hub that deploys to its fleet. Each step waits for those above it."""

import pulumi

from hubspoke import Connection, Hub, Spoke
from hubspoke.hub import Applications, GitCredentials, HubNamespace, HubValues, Installation, Ksops, Projects

config = pulumi.Config()
kubeconfig, organization = config.require("kubeconfig"), config.require("organization")
repository = f"{organization}/config.git"

hub = Hub("central", {"connection": Connection("central", {"kubeconfig": kubeconfig, "context": "central"})})
HubNamespace("argocd", {"hub": hub})
ksops = Ksops("ksops", {"hub": hub, "age_keys": [config.require_secret("ageKey")]})
login = {"url": organization, "username": "bot", "password": config.require_secret("gitToken")}
git = GitCredentials("git", {"hub": hub, "credentials": {"organization": login}})
values = HubValues(
    "argocd",
    {
        "hub": hub,
        "contributions": {"ksops": ksops.values, "git": git.values},
        "values": {"configs": {"cm": {"kustomize.buildOptions": "--enable-helm"}}},
    },
)
Installation("argocd", {"hub": hub, "values": values})

edge = Connection("edge", {"kubeconfig": kubeconfig, "context": "edge"})
spokes = [Spoke("edge", {"hub": hub, "connection": edge, "labels": {"team": "shop"}})]

shop = {"match_labels": {"team": "shop"}}
projects = Projects(
    "projects",
    {
        "hub": hub,
        "spokes": spokes,
        "projects": {"shop": {"source_repos": [repository], "selector": shop, "namespaces": ["default"]}},
    },
)
Applications(
    "applications",
    {
        "hub": hub,
        "spokes": spokes,
        "projects": projects,
        "applications": {
            "root": {"repo_url": repository, "path": "hub"},
            "shop": {
                "repo_url": repository,
                "path": "apps/shop",
                "selector": shop,
                "namespace": "default",
                "project": "shop",
            },
        },
    },
)

pulumi.export("argocdValues", values.merged)
