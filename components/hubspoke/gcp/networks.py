"""Authorized networks: a value for a cluster that the program owns, a resource for one that it does not."""

from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
from typing_extensions import Required, TypedDict

from hubspoke.core import inputs, options
from hubspoke.dynamic import Resource
from hubspoke.gcp import holders, lookup
from hubspoke.gcp.cluster import Cluster, check_additions
from hubspoke.problems import Problems, known
from hubspoke.rules import cidrs, durations, gke, names


def authorized_networks(
    sources: Mapping[str, pulumi.Input[Sequence[pulumi.Input[str]]]],
    *,
    gcp_public_cidrs_access_enabled: bool | None = None,
    private_endpoint_enforcement_enabled: bool | None = None,
) -> Any:
    """A `master_authorized_networks_config` for a `gcp.container.Cluster`, from ranges by display name.

    Passing it switches the list on, so name the operator's and CI's ranges too. Each range appears once,
    in an order that does not depend on that of `sources`. A flag that is left out stays unset.
    """
    block = {
        "cidr_blocks": inputs.checked(sources, Problems(("authorized_networks",)), _merge),
        "gcp_public_cidrs_access_enabled": gcp_public_cidrs_access_enabled,
        "private_endpoint_enforcement_enabled": private_endpoint_enforcement_enabled,
    }
    return {key: value for key, value in block.items() if value is not None}


def _merge(sources: dict[str, Any], at: Problems) -> list[dict[str, str]]:
    named: dict[str, str] = {}
    for name in sorted(sources):
        ranges = cidrs.check_cidrs(sources[name], at.key(name))
        for cidr in ranges if known(ranges) else ():
            named.setdefault(cidr, name)
    if len(named) > holders.LIMIT:
        at.error(f"there are {len(named)} ranges, and GKE takes {holders.LIMIT}", "use fewer and wider ones")
    if not any(sources.values()):
        at.error("there are no ranges, which would admit nobody", "name at least the operator's")
    return [{"cidr_block": cidr, "display_name": named[cidr]} for cidr in cidrs.ordered(named)]


class AuthorizedNetworksArgs(TypedDict, total=False):
    """The arguments of `AuthorizedNetworks`."""

    cluster: Required[pulumi.Input[str]]
    """`projects/PROJECT/locations/LOCATION/clusters/NAME`."""
    cidrs: Required[pulumi.Input[list[pulumi.Input[str]]]]
    """The ranges to admit."""
    endpoint: pulumi.Input[str]
    """The endpoint that they are for. When it changes, the old ranges stay until the update's end."""
    timeout: str
    """How long to wait for a busy cluster. Default: `1h`."""


class Entries(Resource, module="hubspoke", name="GkeAuthorizedNetworks"):
    """The entries themselves. See `allowlist_provider.py`."""

    cidrs: pulumi.Output[list[str]]


@pulumi.type_token("hubspoke:index:AuthorizedNetworks")
class AuthorizedNetworks(pulumi.ComponentResource):
    """Adds ranges to the authorized networks of a cluster that is owned elsewhere, and touches no others."""

    cidrs: pulumi.Output[list[str]]
    """The ranges, once they are in place."""

    def __init__(
        self,
        name: str,
        args: AuthorizedNetworksArgs,
        opts: pulumi.ResourceOptions | None = None,
        *,
        described: pulumi.Input[Cluster] | None = None,
        at: Problems | None = None,
        hub_name: str | None = None,
    ) -> None:
        """`described` and `at` are for a caller that has looked the cluster up, and has its own place.

        `hub_name` keeps the entries apart from those of another hub whose project and stack have these names.
        """
        at = at or Problems((name,))
        inputs.check_args(args, AuthorizedNetworksArgs, at)
        durations.check_duration(args.get("timeout"), at / "timeout")
        gke.check_path(inputs.visible(args["cluster"]), at / "cluster")
        cidrs.check_cidrs(inputs.visible(args["cidrs"]), at / "cidrs")
        inputs.report(at)
        alone = described is None
        if alone:
            described = lookup.examine(args["cluster"], at / "cluster", lambda cluster, _: cluster)
        wanted = inputs.checked({"cidrs": args["cidrs"], "cluster": described, "alone": alone}, at, _check)
        super().__init__("hubspoke:index:AuthorizedNetworks", name, None, opts)
        endpoint = args.get("endpoint") or "any"
        self.entries = Entries(
            "gke-authorized-networks",
            name,
            {
                "cluster": args["cluster"],
                "cidrs": wanted,
                "endpoint": endpoint,
                # The URN's value alone: as an Output, it would make this child wait for itself.
                "owner": pulumi.Output.all(self.urn.future(), endpoint, hub_name).apply(
                    lambda parts: names.digest(parts, holders.OWNER_LENGTH)
                ),
                "timeout": durations.seconds(args.get("timeout") or "1h"),
            },
            options.child(self, opts),
        )
        self.cidrs = self.entries.cidrs
        self.register_outputs({})


def _check(given: dict[str, Any], at: Problems) -> Any:
    if given["alone"] and not given["cidrs"]:  # A spoke has none for an endpoint that no list guards.
        (at / "cidrs").error("there are no ranges, so the hub would not be admitted", "give its addresses")
    wanted = cidrs.check_cidrs(given["cidrs"], at / "cidrs")
    if known(wanted) and known(given["cluster"]):
        check_additions(given["cluster"], wanted, at)
    return wanted
