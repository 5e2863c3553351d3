"""What makes an EKS spoke valid: first as declared, then against the cluster as AWS describes it.

A spoke is a mapping with `EksSpoke`'s argument names. Any leaf may be UNKNOWN.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from hubspoke.problems import Problems, known, listing, quote
from hubspoke.rules import allowlist, arns, aws_identity, cidrs, names

LIMIT = 40
"""Of ranges in `publicAccessCidrs`."""
OPEN = "0.0.0.0/0"
IAM_KEYS = ("role_arn", "permissions_boundary", "access_entry", "group")
"""The keys of a cluster that only a spoke with `auth: iam` uses."""

_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
_RESERVED_GROUPS = ("system:", "eks:", "aws:", "amazon:", "iam:")


@dataclass(frozen=True)
class Facts:
    """A cluster as AWS describes it."""

    arn: str
    name: str
    region: str
    server: str
    ca_data: str
    mode: str = "API"
    issuer: str | None = None
    public: bool = True
    private: bool = False
    public_cidrs: tuple[str, ...] = (OPEN,)
    ipv6: bool = False
    vpc_id: str = ""
    security_group_id: str = ""

    @property
    def partition(self) -> str:
        return self.arn.split(":")[1]

    @property
    def account(self) -> str:
        return arns.account_of(self.arn)


def is_open(public_cidrs: Iterable[str]) -> bool:
    """To EKS, unlike GKE, no ranges means every address."""
    ranges = list(public_cidrs)
    return not ranges or OPEN in ranges


def listable(ranges: Iterable[str], *, ipv6: bool) -> list[str]:
    """The ranges that a cluster takes. One without IPv6 refuses them, and cannot be reached from them."""
    return [cidr for cidr in cidrs.ordered(ranges) if ipv6 or cidrs.network(cidr).version == 4]


def role_name(hub: str, region: str, cluster: str) -> str:
    """At most 64 characters. IAM names span regions and ignore case, so the hash keeps those apart."""
    likeness = f"hubspoke-{hub[:16]}-{cluster}"[:53]
    return f"{likeness}-{names.digest([hub, region, cluster])}"


def default_group(hub: str) -> str:
    return f"hubspoke:{hub}"


def needs_rbac(cluster: Mapping[str, Any], access: Mapping[str, Any] | None) -> bool:
    """Whether the rights are granted through the Kubernetes API: an access policy can only say `admin`."""
    return cluster.get("group") is not None or (cluster.get("access_entry") is not False and _custom(access))


def _custom(access: Mapping[str, Any] | None) -> bool:
    given = {key: value for key, value in (access or {}).items() if value not in (None, False)}
    return bool(given.keys() - {"preset", "name", "namespace"}) or given.get("preset", "admin") != "admin"


def lists_hub(spoke: Mapping[str, Any]) -> bool:
    """Whether the hub's addresses are to be admitted. Behind a proxy the cluster never sees them."""
    wanted = spoke.get("allow_list")
    return spoke.get("proxy_url") is None if wanted is None else bool(wanted)


def check_public_ranges(ranges: Any, at: Problems) -> Any:
    """The ranges for `publicAccessCidrs`, ordered."""
    valid = cidrs.check_cidrs(ranges, at)
    if known(valid):
        if private := [cidr for cidr in valid if cidrs.covers(_PRIVATE, cidr)]:
            at.error(
                f"EKS admits only public addresses to a public endpoint, not {listing(private)}",
                f"give the hub's public addresses; `endpoint: private` takes {at.word('internal_cidrs')}",
            )
        if len(valid) > LIMIT:
            at.error(f"EKS takes at most {LIMIT} ranges, not {len(valid)}", "give fewer and wider ones")
    return valid


def check_access(
    cluster: Mapping[str, Any], identity: Mapping[str, Any], hub_name: str, at: Problems
) -> None:
    """The IAM chain from the hub's identity to a cluster. `at` is the cluster."""
    role, region = cluster.get("role_arn"), cluster.get("region")
    arns.check_partition(region, aws_identity.region(identity), "the hub's identity", at / "region")
    arns.check_role(role, at / "role_arn")
    arns.check_partition(role, region, "the cluster", at / "role_arn")
    arns.check_policy(cluster.get("permissions_boundary"), at / "permissions_boundary")
    if known(role) and not aws_identity.may_assume(identity, hub_name, str(role)):
        (at / "role_arn").error(
            f"the hub's role may assume only roles under {aws_identity.spoke_path(identity, hub_name)}, "
            f"so {arns.EXIT_20}",
            f"add this ARN to {at.word('extra_roles')} of the hub's AWS identity",
        )
    group = cluster.get("group")
    if known(group) and (not str(group).strip() or str(group).startswith(_RESERVED_GROUPS)):
        (at / "group").error(
            f"{quote(group)} is empty or reserved for Kubernetes or EKS",
            f"use a group of your own, such as {default_group(hub_name)}",
        )


def check_rights(cluster: Mapping[str, Any], access: Mapping[str, Any] | None, at: Problems) -> None:
    """Refuse rights that would be declared and never granted. `at` is the spoke."""
    if _custom(access) and not needs_rbac(cluster, access):
        (at / "access").error(
            "the role is mapped elsewhere and no group is named, so these rights would go to nobody",
            "set the cluster's `group` to one that the role is mapped to, or remove `access`",
        )


def check_spoke(
    spoke: Mapping[str, Any], identity: Mapping[str, Any] | None, hub_name: str, at: Problems, here: Problems
) -> None:
    """All that can be known without AWS. `at` is the spoke, and `here` its cluster."""
    cluster, auth = spoke["cluster"], spoke.get("auth") or "iam"
    aws_identity.check_cluster(cluster, here)
    if auth not in ("iam", "token"):
        (at / "auth").error(f"EKS has no {quote(auth)}", "use `iam` or `token`")
    elif auth == "token":
        if cluster.get("role_arn") is not None:  # The other IAM keys may be a fleet's defaults.
            (here / "role_arn").error("a token has no use for a role", "remove it, or use `auth: iam`")
    elif identity is None:
        here.error(
            f"the hub has no AWS identity to sign in with, so {arns.EXIT_20}",
            "declare the hub's `identity` for AWS, or set `auth: token` on this spoke",
        )
    else:
        check_access(cluster, identity, hub_name, here)
        check_rights(cluster, spoke.get("access"), at)
    endpoint = spoke.get("endpoint") or "public"
    if endpoint not in ("public", "private"):
        (at / "endpoint").error(f"EKS has no {quote(endpoint)} endpoint", "use `public` or `private`")
    elif endpoint == "private" and lists_hub(spoke) and not spoke.get("internal_cidrs"):
        (at / "endpoint").error(
            "the hub's internal ranges are not known, so the cluster's security group cannot admit it",
            f"set {at.word('internal_cidrs')} to its nodes' ranges, or {at.word('allow_list')} to false",
        )


def check_live(
    facts: Facts, spoke: Mapping[str, Any], hub_name: str, at: Problems, *, has_egress: bool
) -> None:
    """All that only AWS knows. `at` is the spoke's cluster."""
    _check_endpoint(facts, spoke, Problems(at.path[:-1], at.spelling, at.found), has_egress=has_egress)
    if spoke.get("auth") != "token":
        check_mode(facts, spoke["cluster"], hub_name, at)


def check_mode(facts: Facts, cluster: Mapping[str, Any], hub_name: str, at: Problems) -> None:
    """Refuse an access entry on a cluster that reads only `aws-auth`."""
    if facts.mode == "CONFIG_MAP" and cluster.get("access_entry") is not False:
        ours = arns.role(facts.partition, facts.account, "/", role_name(hub_name, facts.region, facts.name))
        role_arn, group = cluster.get("role_arn") or ours, cluster.get("group") or default_group(hub_name)
        if not (known(role_arn) and known(group)):
            return  # The entry cannot be spelled yet; `EksAccess` asks again once it can.
        entry = {"rolearn": arns.without_path(role_arn), "username": group, "groups": [group]}
        at.error(
            f"cluster {quote(facts.name)} is in CONFIG_MAP authentication mode, which has no access entries",
            f"switch it, for good, with `aws eks update-cluster-config --region {facts.region} --name "
            f"{facts.name} --access-config authenticationMode=API_AND_CONFIG_MAP`. Or set "
            f"{at.word('access_entry')} to false and `group` to {quote(group)}, and add this to mapRoles in "
            f"kube-system/aws-auth:\n      - {json.dumps(entry)}",
        )


def _check_endpoint(facts: Facts, spoke: Mapping[str, Any], at: Problems, *, has_egress: bool) -> None:
    """Whether the hub can reach the endpoint that the spoke chose. `at` is the spoke."""
    name, listed, here = quote(facts.name), lists_hub(spoke), at / "endpoint"
    direct = spoke.get("server") is None and spoke.get("proxy_url") is None
    if spoke.get("endpoint") == "private":
        if not facts.private:
            here.error(f"cluster {name} has no private endpoint", "turn it on, or use `endpoint: public`")
        elif facts.public and direct:
            here.warn(
                f"cluster {name} has a public endpoint too, and outside its VPC its name resolves to that",
                "make sure that the hub resolves names in the cluster's VPC, or use `endpoint: public`",
            )
    elif not facts.public and listed:
        here.error(
            f"cluster {name} has no public endpoint, so the hub's outbound addresses cannot help",
            "connect the networks and set `endpoint: private`; or, if the hub is admitted already, set "
            f"{at.word('allow_list')} to false",
        )
    elif listed and not has_egress and not is_open(facts.public_cidrs):
        at.error(
            f"cluster {name} admits only {listing(facts.public_cidrs, 5)}, and the hub has no `egress`, so "
            "Argo CD would time out",
            f"name its addresses; or, if the hub is admitted already, set {at.word('allow_list')} to false",
        )


def check_additions(facts: Facts, ranges: Iterable[str], at: Problems) -> None:
    """Whether a cluster's `publicAccessCidrs` can admit the hub's ranges."""
    if is_open(facts.public_cidrs):
        return
    name, wanted = quote(facts.name), listable(ranges, ipv6=facts.ipv6)
    absent = allowlist.missing(facts.public_cidrs, wanted)
    if not wanted:
        at.error(f"the hub has only IPv6 ranges, which cannot reach cluster {name}", "give its IPv4 ones too")
    elif absent and len(facts.public_cidrs) + len(absent) > LIMIT:
        # Only state knows which entries this update frees, so it cannot be refused here.
        at.warn(
            f"cluster {name} admits {len(facts.public_cidrs)} of at most {LIMIT} ranges: no room for "
            f"{listing(absent)}, unless they replace ranges that this stack added",
            "remove ranges that are out of use, or give the hub fewer and wider ones",
        )


def check_nat(nat: Mapping[str, Any], at: Problems) -> None:
    """The arguments of `AwsNatAddresses`."""
    if nat.get("region") is None:
        at.error("the gateways' region is not known", "set `region`")
    arns.check_region(nat.get("region"), at / "region")
    if sum(nat.get(key) not in (None, []) for key in ("vpc_id", "gateway_ids", "cluster_name")) != 1:
        at.error(
            "exactly one way to find the gateways is needed",
            f"set {at.word('vpc_id')} or {at.word('gateway_ids')}",
        )
    gateways = nat.get("gateway_ids") if known(nat.get("gateway_ids")) else ()
    ids = [("vpc", nat.get("vpc_id"), at / "vpc_id")]
    ids += [("nat", value, (at / "gateway_ids").key(n)) for n, value in enumerate(gateways or ())]
    for kind, value, here in ids:
        if known(value) and not re.fullmatch(rf"{kind}-[0-9a-f]+", str(value)):
            here.error(f"{quote(value)} is not such an id", f"write it like {kind}-0123456789abcdef0")
