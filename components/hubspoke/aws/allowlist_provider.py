"""The dynamic resource that keeps the hub's ranges in an EKS cluster's `publicAccessCidrs`.

Inputs are `cluster` (as `api.Eks` takes it, with `arn`) and `cidrs`. EKS's entries carry no label, so state
alone knows which are ours: `owned`, valid for the cluster that was made at `created`.
"""

import sys
from collections.abc import Iterable
from typing import Any

from botocore.exceptions import ClientError
from pulumi import dynamic
from pulumi.runtime import rpc

from hubspoke.aws.api import Eks, code
from hubspoke.dynamic import Props
from hubspoke.problems import Refused, listing, printable
from hubspoke.rules import allowlist, arns, cidrs, eks
from hubspoke.rules.allowlist import Again, Patience

_LATER = "run it again once the cluster's other updates are done"


class PublicAccess(dynamic.ResourceProvider):
    def __init__(self, patience: Patience | None = None) -> None:
        self._patience = patience or Patience(first=1)
        self.borrowed: set[tuple[str, str]] = set()
        """Each cluster and range that a resource found in place during this run of Pulumi.

        A rename or a replacement creates and then deletes, and the delete must not take those away.
        """

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        changed = any(_olds.get(key) != _news.get(key) for key in ("cluster", "cidrs"))
        arn = _news["cluster"].get("arn") if isinstance(_news["cluster"], dict) else rpc.UNKNOWN
        moved = arn not in (_olds["cluster"]["arn"], rpc.UNKNOWN)
        return dynamic.DiffResult(changes=changed, replaces=["cluster"] if moved else [])

    def create(self, props: Props) -> dynamic.CreateResult:
        return dynamic.CreateResult(props["cluster"]["arn"], self._put(props, {}))

    def update(self, _id: str, _olds: Props, _news: Props) -> dynamic.UpdateResult:
        return dynamic.UpdateResult(self._put(_news, _olds))

    def _put(self, props: Props, before: Props) -> Props:
        outs = _Writer(props, before, self._patience).converge(props["cidrs"])
        self.borrowed.update((props["cluster"]["arn"], c) for c in props["cidrs"] if c not in outs["owned"])
        return {**props, **outs}

    def delete(self, _id: str, _props: Props) -> None:
        arn = _props["cluster"]["arn"]
        if owned := [cidr for cidr in _props.get("owned") or () if (arn, cidr) not in self.borrowed]:
            _Writer(_props, {**_props, "owned": owned}, self._patience).converge([])

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        writer = _Writer(props, props, self._patience)
        with writer.api.refusing():
            cluster = writer.look()
        if cluster is None:
            return dynamic.ReadResult("", {})
        live = _ranges(cluster)
        absent = allowlist.missing(live, _needed(cluster, props["cidrs"]))
        # An erased range leaves `cidrs`, so that refresh shows it and the next update puts it back.
        return dynamic.ReadResult(
            id_,
            {
                **props,
                "cidrs": [cidr for cidr in props["cidrs"] if cidr not in absent],
                "owned": cidrs.ordered(writer.owned - set(allowlist.missing(live, writer.owned))),
            },
        )


PROVIDER = PublicAccess()


def _ranges(cluster: dict[str, Any]) -> list[str]:
    return list(cluster["resourcesVpcConfig"].get("publicAccessCidrs") or ())


def _needed(cluster: dict[str, Any], wanted: Iterable[str]) -> list[str]:
    """What the list must hold. An open cluster needs nothing: an entry could only narrow it."""
    live = _ranges(cluster)
    ranges = eks.listable(wanted, ipv6=cluster.get("kubernetesNetworkConfig", {}).get("ipFamily") == "ipv6")
    absent = allowlist.missing(live, ranges) if eks.is_open(live) else []
    return [cidr for cidr in ranges if cidr not in absent]


class _Writer:
    def __init__(self, props: Props, before: Props, patience: Patience) -> None:
        self.api = Eks(props["cluster"])
        self.owned: set[str] = set(before.get("owned") or ())
        self._arn: str = props["cluster"]["arn"]
        self._created: str | None = before.get("created")
        self._patience = patience
        self._seen: set[str] = set()
        self._overwritten: list[str] = []

    def look(self) -> dict[str, Any] | None:
        """The cluster; None if it is gone. Refuses credentials that lead to another account."""
        cluster = self.api.describe()
        account = arns.account_of(cluster["arn"]) if cluster else self.api.account()
        if account != arns.account_of(self._arn):
            raise Refused.because(
                self.api.place,
                f"it is in account {arns.account_of(self._arn)}, but the credentials lead to {account}",
                "give the cluster a profile or a role to assume; the allow-list cannot use a provider's",
            )
        if cluster is None or cluster.get("status") == "DELETING":
            return None
        if self._created != str(created := cluster["createdAt"].timestamp()):
            self._created, self.owned = str(created), set()
        return cluster

    def converge(self, wanted: list[str]) -> Props:
        with self.api.refusing():
            return self._patience.until(lambda: self._step(wanted), self.api.place, _LATER)

    def _step(self, wanted: list[str]) -> Props:
        """One read, and one write if need be. EKS has no etag, so only a read that needs no write ends it."""
        cluster = self.look()
        if cluster is None or not cluster["resourcesVpcConfig"].get("endpointPublicAccess"):
            if wanted:
                cause = "the cluster is gone" if cluster is None else "its public endpoint is off"
                raise Refused.because(self.api.place, cause, "remove the spoke, or use its private endpoint")
            return {"owned": [], "created": self._created}
        live, needed = _ranges(cluster), _needed(cluster, [*wanted, *self._overwritten])
        plan = allowlist.plan(live, needed, self.owned, limit=eks.LIMIT, place=self.api.place)
        if plan.write is None:
            if plan.stranded:
                print(
                    f"warning: {self.api.place}: {listing(plan.stranded)} stays in publicAccessCidrs, as an "
                    "empty list would open the cluster to every address",
                    file=sys.stderr,
                )
            return {"owned": plan.owned, "created": self._created}
        update = self._write(cluster["resourcesVpcConfig"], plan.write)
        # Another update may have ended just before this one began. Until this one ends, the list shows what
        # that added, and the next write puts it back.
        self._seen.update(live, plan.write)
        overwritten = allowlist.missing(self._seen, _ranges(self.api.describe() or cluster))
        self._patience.until(lambda: self._finished(update), self.api.place, _LATER)
        self.owned = self.owned.union(plan.added).difference(plan.removed, self._overwritten)
        self._overwritten = overwritten
        raise Again("another writer keeps changing the list")

    def _write(self, vpc: dict[str, Any], ranges: list[str]) -> str:
        flags = {key: bool(vpc.get(key)) for key in ("endpointPublicAccess", "endpointPrivateAccess")}
        try:
            answer = self.api.client.update_cluster_config(
                name=self.api.name, resourcesVpcConfig={**flags, "publicAccessCidrs": ranges}
            )
        except ClientError as error:
            if code(error) == "ResourceInUseException":
                raise Again("the cluster is busy with another update") from None
            if "already at the desired configuration" in str(error):
                raise Again("the cluster's description lags behind its list") from None
            raise
        return str(answer["update"]["id"])

    def _finished(self, update_id: str) -> None:
        update = self.api.client.describe_update(name=self.api.name, updateId=update_id)["update"]
        if update["status"] == "InProgress":
            raise Again(f"update {update_id} is still in progress")
        if update["status"] != "Successful":
            said = "; ".join(printable(error.get("errorMessage")) for error in update.get("errors") or ())
            raise Refused.because(
                self.api.place,
                f"the allow-list's update ended as {update['status']}: {said or 'no reason given'}",
                "mend that, and run it again",
            )
