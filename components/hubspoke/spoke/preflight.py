"""A look at a spoke before its objects change, so that a preview can refuse what `up` would trip on."""

from collections.abc import Collection, Mapping
from typing import Any

from hubspoke.argocd import rbac, stamps
from hubspoke.kube.client import Client, operators_route, path
from hubspoke.kube.kubeconfig import Context
from hubspoke.problems import Problem, Problems, Refused, listing, quote

_OFFLINE = "or set `offline: true` to leave this spoke as it is while the others go on"


def check(
    context: Context,
    wanted: Mapping[str, Any],
    before: Mapping[str, Any],
    owners: Collection[str],
    at: Problems,
) -> None:
    """`wanted` and `before` are records of the spoke's access (see `record.py`)."""
    namespaces = set(wanted["namespaces"] or ())
    needed = namespaces | ({wanted["namespace"]} - {rbac.DEFAULT_NAMESPACE} if wanted["token"] else set())
    needed -= namespaces if wanted["createNamespaces"] else set()
    new_account = wanted["token"] and any(wanted[key] != before.get(key) for key in ("namespace", "name"))
    client = Client(context, timeout=15)
    try:
        with operators_route(client, f"spoke {quote(at.path[-1])}", _OFFLINE):
            account = client.get(path("serviceaccounts", wanted["namespace"], wanted["name"]))
            missing = [name for name in sorted(needed) if not client.get(path("namespaces", name=name))]
    except Refused as refusal:
        at.found.extend(Problem(at.path, problem.cause, problem.fix) for problem in refusal.problems)
        return
    if missing:
        at.error(
            f"these namespaces do not exist on the spoke: {listing(missing)}",
            f"create them, or set {at.word('access.create_namespaces')} for those in `namespaces`",
        )
    if wanted["token"] and not new_account and not account:
        at.warn(
            f"the hub's ServiceAccount {quote(wanted['name'])} is not on this cluster",
            "if it was rebuilt, use `pulumi up --refresh`; if it is another cluster, remove the spoke first, "
            "or its account stays valid on the old one",
        )
    owner = account["metadata"].get("annotations", {}).get(stamps.OWNER) if account else None
    if account and new_account and owner not in owners:
        whose = f"stack {quote(owner)}" if owner else "someone else"
        at.error(
            f"ServiceAccount {quote(wanted['name'])} on the spoke belongs to {whose}",
            f"give each hub its own name, or set {at.word('access.name')}",
        )
