"""Everything in Google Cloud that lets the hub reach one cluster."""

from collections.abc import Mapping
from typing import Any

import pulumi
import pulumi_gcp as gcp
from typing_extensions import Required, TypedDict

from hubspoke.core import inputs, options
from hubspoke.gcp import endpoints, lookup
from hubspoke.gcp.cluster import Cluster
from hubspoke.gcp.endpoints import Choice
from hubspoke.gcp.identity import WorkloadIdentity
from hubspoke.gcp.networks import AuthorizedNetworks
from hubspoke.problems import Problems, known, quote
from hubspoke.rules import cidrs, gke, names

CLUSTER_ROLE = "roles/container.clusterViewer"
"""Lets an identity sign in to a project's clusters, and do nothing there that RBAC does not grant."""
GATEWAY_ROLE = "roles/gkehub.gatewayEditor"

_PROJECT_FIX = "check the fleet's project, and that Pulumi has resourcemanager.projects.get there"


class GkeSettings(TypedDict, total=False):
    """A GKE cluster, and how to reach it."""

    cluster: Required[pulumi.Input[str]]
    """`projects/PROJECT/locations/LOCATION/clusters/NAME`, which is a `gcp.container.Cluster`'s `id`."""
    endpoint: str
    """The hub's: `public`, `private`, `dns` or `gateway`. Default: the first of them that is on."""
    auth: str
    """`token` (the default) or `workloadIdentity`."""
    identity: WorkloadIdentity
    """The hub's, for `workloadIdentity`."""
    allow_list: bool
    """Add the hub's ranges to the authorized networks. Default: true. False for a cluster that you own."""
    internal_cidrs: pulumi.Input[list[pulumi.Input[str]]]
    """The hub's node and pod ranges, for the private endpoint."""
    source_cidrs: pulumi.Input[list[pulumi.Input[str]]]
    """Ranges to allow in place of the hub's, such as those of the proxy in `proxy_url`."""
    join_fleet: pulumi.Input[str]
    """Register the cluster with this project's fleet, which Connect Gateway needs."""
    operator_endpoint: str
    """Pulumi's endpoint. Default: the hub's if that is `dns` or `gateway`, else the first that is on."""
    operator_proxy_url: pulumi.Input[str]
    """A proxy that Pulumi goes through. The hub never learns of it."""


@pulumi.type_token("hubspoke:index:GkeRoute")
class GkeRoute(pulumi.ComponentResource):
    """The cloud half of a GKE spoke, which `GkeSpoke` and `Fleet` each put before a `Spoke`.

    `given` holds `GkeSettings` and the spoke's own arguments, the `hub`, its `egress` and `hub_region`.
    """

    def __init__(
        self, name: str, given: Mapping[str, Any], choice: Any, at: Problems, opts: pulumi.ResourceOptions
    ) -> None:
        """`choice` is a `Choice`, or an Output of one."""
        super().__init__("hubspoke:index:GkeRoute", name, None, opts)
        self._name, self._given, self._choice, self._at = name, given, choice, at
        self._child = options.child(self, opts)
        self.membership = self._join_fleet() if "join_fleet" in given else None
        self.networks = self._admit(at)
        after: list[pulumi.Resource] = [r for r in (self.membership, self.networks) if r]
        self.kubeconfig: pulumi.Input[str] = lookup.then(
            endpoints.kubeconfig, *self._reach("operator"), given.get("operator_proxy_url")
        )
        server, ca_data = self._reach("hub")
        self.spoke_args: dict[str, Any] = {
            "server": given.get("server", server),
            "ca_data": given.get("ca_data", lookup.then(_unless, given.get("insecure"), ca_data)),
            "after": [*given.get("after", ()), *after],
        }
        """To lay over the spoke's own."""
        if given.get("auth") == "workloadIdentity":
            self.spoke_args["after"] += self._grant(given["identity"])
            self.spoke_args["exec_provider_config"] = {"command": "argocd-k8s-auth", "args": ["gcp"]}
            self.spoke_args["access"] = {**given.get("access", {}), "user": given["identity"].email}
        self.register_outputs({})

    def _join_fleet(self) -> "gcp.gkehub.Membership":
        path = self._given["cluster"]
        link = pulumi.Output.concat("//container.googleapis.com/", path)
        return gcp.gkehub.Membership(
            self._name,
            project=self._given["join_fleet"],
            location="global",
            membership_id=lookup.then(_membership_id, path),
            endpoint={"gke_cluster": {"resource_link": link}},
            opts=self._child,
        )

    def _member_of(self) -> Any:
        """The project, location and id of the cluster's membership."""
        if self.membership:
            return lookup.then(
                lambda *parts: parts, self._given["join_fleet"], "global", self.membership.membership_id
            )
        return lookup.then(lambda choice: endpoints.membership(choice.cluster.membership), self._choice)

    def _reach(self, side: str) -> tuple[Any, Any]:
        """The server and CA for `hub` or `operator`."""

        def server(choice: Choice) -> Any:
            endpoint = getattr(choice, side)
            if endpoint != "gateway":
                return f"https://{choice.cluster.addresses[endpoint]}"
            return lookup.then(lambda parts: _gateway(parts, self, self._at), self._member_of())

        return (
            lookup.then(server, self._choice),
            lookup.then(lambda choice: choice.ca_data(getattr(choice, side)), self._choice),
        )

    def _admit(self, at: Problems) -> AuthorizedNetworks | None:
        given, choice = self._given, self._choice
        possible = [choice.hub] if isinstance(choice, Choice) else [given.get("endpoint")]
        possible = ["public", "private"] if possible == [None] else possible
        if all(endpoints.ranges(endpoint, given) is None for endpoint in possible):
            return None
        endpoint = lookup.then(lambda chosen: chosen.hub, choice)

        def usable(values: dict[str, Any], at: Problems) -> Any:
            ranges = cidrs.check_cidrs(values["ranges"], at)
            if not known(ranges):
                return []
            # The endpoints have only IPv4 addresses.
            ranges = [cidr for cidr in ranges if cidrs.network(cidr).version == 4]
            if values["endpoint"] == "private":
                gke.check_internal(ranges, at)
            if not ranges and values["guarded"] is True and all(map(known, values["ranges"])):
                at.error(
                    "the endpoint admits only authorized networks, and the hub has no IPv4 range to add, so "
                    "Argo CD would time out",
                    f"give one; or, if the hub is admitted already, set {at.word('allow_list')} to false",
                )
            return ranges

        ranges = lookup.then(lambda chosen: endpoints.ranges(chosen, given), endpoint)
        guarded = lookup.then(lambda chosen: chosen.cluster.guards(chosen.hub), choice)
        wanted: Any = inputs.checked({"ranges": ranges, "endpoint": endpoint, "guarded": guarded}, at, usable)
        return AuthorizedNetworks(
            self._name,
            {"cluster": given["cluster"], "cidrs": wanted, "endpoint": endpoint},
            self._child,
            described=lookup.then(lambda chosen: chosen.cluster, choice),
            at=Problems(at.path, at.spelling),
            hub_name=given["hub"].hub_name,
        )

    def _grant(self, identity: WorkloadIdentity) -> list[pulumi.Resource]:
        given = self._given
        projects = {CLUSTER_ROLE: lookup.then(lambda path: path.split("/")[1], given["cluster"])}
        if given.get("endpoint") == "gateway":
            fleet = given["join_fleet"] if self.membership else lookup.then(lambda p: p[0], self._member_of())
            projects[GATEWAY_ROLE] = fleet
        # A retained spoke outlives the stack, so it cannot rely on a grant that goes with the stack's last.
        own = (self._name, self._child)
        return [
            resource
            for role, project in projects.items()
            for resource in identity.allow(
                project, role, own if given.get("retain") or inputs.is_pending(project) else None
            )
        ]


def kubeconfig(
    cluster: pulumi.Input[str],
    *,
    operator_endpoint: str | None = None,
    operator_proxy_url: pulumi.Input[str] | None = None,
    at: Problems | None = None,
) -> pulumi.Input[str]:
    """A `Connection`'s kubeconfig for the cluster with this full name, such as the hub's.

    It is plain text unless an argument is an Output.
    """
    at = at or Problems(("kubeconfig",))
    given = {"operator_endpoint": operator_endpoint, "operator_proxy_url": operator_proxy_url}
    gke.check_reach(inputs.visible(given), at)
    inputs.report(at)

    def choose(found: Cluster, at: Problems) -> Choice:
        endpoint = endpoints.pick(found, operator_endpoint, at / "operator_endpoint")
        return Choice(found, endpoint, endpoint)

    def write(choice: Choice, proxy_url: str | None) -> str:
        if choice.operator == "gateway":
            project, location, name = endpoints.membership(choice.cluster.membership) or ("", "", "")
            server = endpoints.gateway_url(_project_number(project, at), location, name)
        else:
            server = f"https://{choice.cluster.addresses[choice.operator]}"
        return endpoints.kubeconfig(server, choice.ca_data(choice.operator), proxy_url)

    content: pulumi.Input[str] = lookup.then(write, lookup.examine(cluster, at, choose), operator_proxy_url)
    return content


def _gateway(membership: Any, parent: pulumi.Resource, at: Problems) -> Any:
    """A membership's Connect Gateway URL, which names the fleet's project by number."""
    project, location, name = membership
    if project.isdigit():
        return endpoints.gateway_url(project, location, name)
    found = lookup.Asker(parent, at, _PROJECT_FIX).ask(
        "gcp:organizations/getProject:getProject",
        gcp.organizations.GetProjectResult,
        {"projectId": project},
        f"project {quote(project)}",
    )
    return found.number.apply(
        lambda number: endpoints.gateway_url(number, location, name) if number else pulumi.UNKNOWN
    )


def _project_number(project: str, at: Problems) -> str:
    """For a caller that cannot wait."""
    try:
        return project if project.isdigit() else gcp.organizations.get_project(project_id=project).number
    except Exception as error:  # The SDK raises nothing narrower.
        raise lookup.unreadable(f"project {quote(project)}", error, _PROJECT_FIX, at) from None


def _membership_id(path: str) -> str:
    """Unique in a fleet that spans projects and locations."""
    return f"{path.rpartition('/')[2]}-{names.digest(path, 6)}"


def _unless(insecure: bool | None, ca_data: str) -> str | None:
    return None if insecure else ca_data
