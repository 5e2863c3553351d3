"""Reads from AWS while the program runs, through the Pulumi provider."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any, TypeVar

import pulumi
import pulumi_aws as aws

from hubspoke.core import inputs, options
from hubspoke.kube.kubeconfig import Context
from hubspoke.problems import Problems, printable, quote
from hubspoke.rules.eks import Facts

T = TypeVar("T")

AwsProvider = aws.Provider
"""For callers outside this package, which import no cloud SDK."""

SIGN_IN = ("profile", "assume_role")
_GET_CLUSTER = "aws:eks/getCluster:getCluster"


@dataclass(frozen=True)
class Scope:
    """Where a component's lookups and AWS resources go, and where its problems are reported."""

    parent: pulumi.Resource
    opts: pulumi.ResourceOptions | None
    provider: aws.Provider | None
    at: Problems
    gathers: bool = False
    """Leave problems in `at` for the caller to report with others, and give None for what cannot be read."""

    def child(self, **more: Any) -> pulumi.ResourceOptions:
        return options.child(self.parent, self.opts, provider=self.provider, **more)

    @property
    def fresh(self) -> Problems:
        """A cursor for a check that runs later."""
        return self.at if self.gathers else Problems(self.at.path, self.at.spelling)

    def report(self, at: Problems) -> None:
        if not self.gathers:
            inputs.report(at, self.parent)

    def ask(
        self, token: str, result: type[T], args: Mapping[str, Any], what: str, fix: str
    ) -> pulumi.Output[T]:
        """A provider function's result. It is unknown in a preview until what it asks about exists."""
        waits = self.opts.depends_on if self.opts else None
        settings: dict[str, Any] = {"parent": self.parent, "provider": self.provider, "version": _version()}
        if waits or inputs.has_pending(args):
            # Only this form waits for resources that are yet to be made. Its failure cannot be caught.
            later = pulumi.InvokeOutputOptions(depends_on=waits, **settings)
            return pulumi.runtime.invoke_output(token, args, later, result).apply(_unless_empty)

        async def call() -> Any:
            try:
                found = await pulumi.runtime.invoke_async(
                    token, args, pulumi.InvokeOptions(**settings), result
                )
            except Exception as error:  # The SDK raises nothing narrower.
                cause = error
            else:
                return _unless_empty(found)
            return self.refuse(what, cause, fix)

        return pulumi.Output.from_input(None).apply(lambda _: call())

    def refuse(self, what: str, error: Exception, fix: str) -> None:
        at = self.fresh
        at.error(f"Pulumi could not read {what}: {printable(' '.join(str(error).split()))}", fix)
        self.report(at)

    def require(self, value: pulumi.Input[T], rule: Callable[[T, Problems], None]) -> pulumi.Output[T]:
        """The value, once it has passed the rule."""

        def run(resolved: T) -> T:
            at = self.fresh
            rule(resolved, at)
            self.report(at)
            return resolved

        return pulumi.Output.from_input(value).apply(run)


@functools.cache
def _version() -> str:
    return metadata.version("pulumi_aws")


def _unless_empty(found: Any) -> Any:
    """A provider whose own settings are unknown answers with nothing, which the SDK takes for known."""
    empty = found is None or getattr(found, "id", None) is None
    return pulumi.UNKNOWN if empty and pulumi.runtime.is_dry_run() else found


def new_provider(
    name: str, region: pulumi.Input[str], sign_in: Mapping[str, Any], opts: pulumi.ResourceOptions
) -> aws.Provider:
    """A provider for the account that `profile` and `assume_role` lead to."""
    role = sign_in.get("assume_role")
    # Not as a dict: a provider's settings become JSON, and a dict's keys would stay in snake case.
    roles = None if role is None else [aws.ProviderAssumeRoleArgs(role_arn=role, session_name="hubspoke")]
    return aws.Provider(
        name,
        region=region,
        profile=sign_in.get("profile"),
        assume_roles=roles,
        opts=opts,
    )


def provider_for(
    name: str, args: Mapping[str, Any], parent: pulumi.Resource, opts: pulumi.ResourceOptions | None
) -> aws.Provider | None:
    """The given provider; else one for the cluster's `profile` and `assume_role`; else the inherited one."""
    cluster, given = args["cluster"], args.get("provider")
    if given is None and any(cluster.get(key) is not None for key in SIGN_IN):
        return new_provider(name, cluster["region"], cluster, options.child(parent, opts))
    return given


def describe(cluster: Mapping[str, Any], scope: Scope) -> pulumi.Output[Facts]:
    """A cluster as AWS describes it."""
    args = {"name": cluster["name"], "region": cluster["region"]}
    found = scope.ask(_GET_CLUSTER, aws.eks.GetClusterResult, args, *_about(cluster))
    return found.apply(lambda result: _ready_facts(result, scope))


def describe_now(cluster: Mapping[str, Any], scope: Scope) -> Facts:
    """As `describe`, for a caller that cannot wait. The cluster must exist."""
    opts = pulumi.InvokeOptions(parent=scope.parent, provider=scope.provider)
    what, fix = _about(cluster)
    found = None
    try:
        found = aws.eks.get_cluster(name=cluster["name"], region=cluster["region"], opts=opts)
    except Exception as error:  # The SDK raises nothing narrower.
        scope.refuse(what, error, fix)
    facts: Facts = _ready_facts(found, scope)
    return facts


def _about(cluster: Mapping[str, Any]) -> tuple[str, str]:
    shown = inputs.visible(cluster)
    return (
        f"cluster {quote(shown['name'])} in {printable(shown['region'])}",
        "check the name and region, and that Pulumi has eks:DescribeCluster in the cluster's account",
    )


def _ready_facts(found: aws.eks.GetClusterResult | None, scope: Scope) -> Any:
    if found is None or (found.endpoint and found.certificate_authorities):
        return found and _facts(found)
    at = scope.fresh
    at.error(
        f"cluster {quote(found.name)} has no endpoint; its status is {quote(found.status)}",
        "wait until it is ACTIVE",
    )
    scope.report(at)
    return None


def _facts(found: aws.eks.GetClusterResult) -> Facts:
    vpc = found.vpc_config
    return Facts(
        arn=found.arn,
        name=found.name,
        region=found.arn.split(":")[3],
        server=found.endpoint,
        ca_data=found.certificate_authorities[0].data,
        mode=next((access.authentication_mode for access in found.access_configs or ()), "CONFIG_MAP"),
        issuer=next((oidc.issuer for each in found.identities or () for oidc in each.oidcs or ()), None),
        public=bool(vpc.endpoint_public_access),
        private=bool(vpc.endpoint_private_access),
        public_cidrs=tuple(vpc.public_access_cidrs or ()),
        ipv6=any(network.ip_family == "ipv6" for network in found.kubernetes_network_configs or ()),
        vpc_id=vpc.vpc_id,
        security_group_id=vpc.cluster_security_group_id,
    )


def kubeconfig(facts: Facts, sign_in: Mapping[str, Any]) -> str:
    """The operator's route to a cluster. The AWS CLI makes each token, so state holds none that expires."""
    args = ["eks", "get-token", "--output", "json", "--region", facts.region, "--cluster-name", facts.name]
    for flag, key in (("--profile", "profile"), ("--role-arn", "assume_role")):
        args += [flag, sign_in[key]] if sign_in.get(key) is not None else []
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "aws",
        "args": args,
        "interactiveMode": "Never",
        "installHint": "hubspoke reaches EKS through the AWS CLI; put `aws` on the PATH",
    }
    cluster = {"server": facts.server, "certificate-authority-data": facts.ca_data}
    return Context(facts.arn, cluster, {"exec": plugin}).content
