"""The dynamic resource that keeps its own entries among a GKE cluster's authorized networks.

Inputs: `cluster`, `cidrs`, `owner`, `endpoint` and `timeout`. State adds `mark`; see `holders.py`.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from google.cloud import container_v1
from pulumi import dynamic

from hubspoke.dynamic import Props
from hubspoke.gcp import holders, inspect
from hubspoke.gcp.api import Gke, Missing
from hubspoke.gcp.cluster import Cluster, check_additions
from hubspoke.problems import Problems, Refused, listing
from hubspoke.rules import allowlist, cidrs
from hubspoke.rules.allowlist import Patience

_MOST_WRITES = 6
"""Two are needed at most. More means that something keeps undoing them."""


class AuthorizedNetworksProvider(dynamic.ResourceProvider):
    def __init__(self, patience: Patience | None = None) -> None:
        self._patience = patience or Patience()

    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        changed = [key for key in _news if key != "__provider" and _olds.get(key) != _news[key]]
        # A replacement keeps the old entries until the end of the update, when the hub has moved.
        replaces = [key for key in changed if key in ("cluster", "endpoint")]
        return dynamic.DiffResult(changes=bool(changed), replaces=replaces, delete_before_replace=False)

    def create(self, props: Props) -> dynamic.CreateResult:
        mark = holders.new_mark(props["owner"])
        self._converge(props, props["cidrs"], mark, lambda holder: holder.startswith(props["owner"]))
        return dynamic.CreateResult(f"{props['cluster']}/{mark}", {**props, "mark": mark})

    def update(self, _id: str, _olds: Props, _news: Props) -> dynamic.UpdateResult:
        before, owner = _olds["mark"], _news["owner"]
        mark = owner + before[holders.OWNER_LENGTH :]
        self._converge(_news, _news["cidrs"], mark, lambda h: h == before or h.startswith(owner))
        return dynamic.UpdateResult({**_news, "mark": mark})

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        try:
            entries = inspect.describe(props["cluster"]).networks
        except Missing:
            return dynamic.ReadResult("", {})
        if entries is None:
            return dynamic.ReadResult(id_, props)
        # An entry that only other resources hold would go with them, so it does not count.
        theirs = {allowlist.spelled(cidr) for cidr, name in entries if holders.of(name) is None}
        present = [*theirs.intersection(props["cidrs"]), *holders.held(entries, props["mark"])]
        return dynamic.ReadResult(id_, {**props, "cidrs": cidrs.ordered(present)})

    def delete(self, _id: str, _props: Props) -> None:
        with suppress(Missing):
            self._converge(_props, [], _props["mark"], lambda holder: holder == _props["mark"])

    def _converge(
        self, props: Props, wanted: Sequence[str], mark: str, is_mine: Callable[[str], bool]
    ) -> None:
        path, writes = props["cluster"], 0
        api, patience = Gke(path), replace(self._patience, timeout=props["timeout"])

        def attempt() -> None:
            nonlocal writes
            live = api.get()
            cluster = inspect.facts(path, live)
            if cluster.networks is None:  # Every address may connect. Switching it on would lock others out.
                return
            entries = holders.step(cluster.networks, wanted, mark, is_mine, path)
            if entries == cluster.networks:
                if writes:
                    _warn_of_unused(cluster)
                return
            at = Problems((path,))
            check_additions(cluster, wanted, at)
            at.raise_errors()
            if writes == _MOST_WRITES:
                raise Refused.because(
                    path,
                    f"the authorized networks were changed back after each of {writes} updates",
                    "add the hub's ranges wherever the list is managed",
                )
            # A copy keeps both optional flags as they are, unset included.
            networks = container_v1.MasterAuthorizedNetworksConfig(inspect.networks_of(live))
            networks.cidr_blocks = [
                networks.CidrBlock(cidr_block=cidr, display_name=name) for cidr, name in entries
            ]
            api.wait(api.set_networks(networks, live.etag), patience)
            writes += 1
            attempt()  # For the removals, and since gcloud and Terraform overwrite without an etag.

        patience.until(attempt, path, "run `pulumi up` again when the cluster is idle")


PROVIDER = AuthorizedNetworksProvider()


def _warn_of_unused(cluster: Cluster) -> None:
    if unused := [cidr for cidr, name in cluster.networks or () if holders.of(name) == set()]:
        print(
            f"{cluster.path}: {listing(unused)} stays authorized, since hubspoke never empties the list\n"
            "    fix: remove it yourself, above all if the address is released",
            file=sys.stderr,
            flush=True,
        )
