"""What a spoke's hub Secret records of the spoke's own objects, since a program cannot read its state.

It tells whether they are about to change, how old the token is, and which exist while a spoke is offline.
"""

from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

from hubspoke.argocd import rbac, registration, stamps
from hubspoke.argocd.cluster_secret import Registered
from hubspoke.problems import Problems
from hubspoke.rules import durations, names


def of_access(hub: str, key: str, given: Mapping[str, Any], before: Mapping[str, Any]) -> dict[str, Any]:
    """The record for `SpokeArgs`. A renamed spoke keeps the object names that `before` has."""
    access = given.get("access", {})
    kept = before.get("name") if before.get("hub") == hub and before.get("defaultName") else None
    return {
        "hub": hub,
        "name": access.get("name") or kept or rbac.account_name(hub, key),
        "defaultName": not access.get("name"),
        "namespace": access.get("namespace") or rbac.DEFAULT_NAMESPACE,
        "namespaces": registration.check_namespaces(given.get("namespaces"), Problems()),
        "createNamespaces": bool(access.get("create_namespaces")),
        "clusterRules": bool(access.get("cluster_rules")),
        "token": not registration.methods(given),
        "rights": names.digest([access.get(k) for k in ("preset", "kinds", "rules", "cluster_rules")]),
    }


def restored(given: Mapping[str, Any], before: Mapping[str, Any], at: Problems) -> dict[str, Any]:
    """An offline spoke's arguments, with those that decide which resources exist set back."""
    managed = "connection" in given or "provider" in given
    if bool(before) != managed or (managed and before["token"] == bool(registration.methods(given))):
        (at / "offline").error(
            "an offline spoke cannot change its way to authenticate", "make that change when it is back"
        )
    if not (before and managed):
        return dict(given)
    access = {key: value for key, value in given.get("access", {}).items() if key in ("user", "group")}
    access |= {
        "name": before["name"],
        "namespace": before["namespace"],
        "create_namespaces": before["createNamespaces"],
        # Any rule will do, as every change to the role is ignored.
        "cluster_rules": [rbac.READ] if before["clusterRules"] else None,
    }
    scope = {"namespaces": before["namespaces"], "cluster_resources": before["clusterRules"]}
    return {key: value for key, value in {**given, "access": access, **scope}.items() if value is not None}


def generation(recorded: Registered | None, max_age: str | None) -> int:
    """How often age has rotated a spoke's token, counting now if it is due."""
    annotations = recorded.annotations if recorded else {}
    try:
        count = int(annotations[stamps.TOKEN_GENERATION])
        issued = datetime.strptime(annotations[stamps.TOKEN_ISSUED], "%Y-%m-%dT%H:%M:%S%z")
    except (KeyError, ValueError):
        return 0
    age = (datetime.now(timezone.utc) - issued).total_seconds()
    return count + 1 if max_age and age > durations.seconds(max_age) else count


def rotation(value: Any, generation: int) -> str:
    """The text whose change replaces a token."""
    text = "" if value is None else str(names.as_text(value))
    return f"{text}#{generation}" if generation else text
