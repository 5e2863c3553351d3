"""A look at a spoke before its objects change, so that a preview can refuse what `up` would trip on."""

from collections.abc import Collection
from dataclasses import dataclass

from hubspoke.argocd import stamps
from hubspoke.kube.client import Client, operators_route, path
from hubspoke.kube.kubeconfig import Context
from hubspoke.problems import Problem, Problems, Refused, listing, quote


@dataclass(frozen=True)
class Needs:
    """What the spoke's objects need of it."""

    key: str
    namespaces: Collection[str]
    """Must exist."""
    account: tuple[str, str] | None
    """A namespace and name that must not be someone else's."""
    owners: Collection[str]


def check(context: Context, needs: Needs, at: Problems) -> None:
    client = Client(context, timeout=15)
    fix = "or set `offline: true` to leave this spoke as it is while the others go on"
    try:
        with operators_route(client, f"spoke {quote(needs.key)}", fix):
            client.request("GET", "/api")
            missing = [name for name in needs.namespaces if not client.get(path("namespaces", name=name))]
            account = client.get(path("serviceaccounts", *needs.account)) if needs.account else None
    except Refused as refusal:
        at.found.extend(Problem(at.path, problem.cause, problem.fix) for problem in refusal.problems)
        return
    if missing:
        at.error(
            f"these namespaces do not exist on the spoke: {listing(missing)}",
            f"create them, or set {at.word('access.create_namespaces')} for those in `namespaces`",
        )
    if (
        account
        and (owner := account["metadata"].get("annotations", {}).get(stamps.OWNER)) not in needs.owners
    ):
        whose = f"stack {quote(owner)}" if owner else "someone else"
        at.error(
            f"ServiceAccount {quote(account['metadata']['name'])} on the spoke belongs to {whose}",
            f"give each hub its own name, or set {at.word('access.name')}",
        )
