"""What a pod needs to use an AWS role, as values of the argo-cd chart. Pure functions."""

import posixpath
from collections.abc import Mapping
from typing import Any

from hubspoke.aws import policies
from hubspoke.rules import aws_identity, names

ACCOUNTS = {
    "controller": "argocd-application-controller",
    "server": "argocd-server",
    "application_set": "argocd-applicationset-controller",
}
"""The parts of Argo CD that contact spokes, with the usual names of their ServiceAccounts."""

ROLE_ANNOTATION = "eks.amazonaws.com/role-arn"
RESTART_ANNOTATION = names.PREFIX + "aws-identity"
_VOLUME = "hubspoke-aws-token"


def pod(method: str, role_arn: str, region: str, token_file: str, revision: Any = None) -> dict[str, Any]:
    """One part's values. A pod gets its identity only as it starts, so an annotation follows each change."""
    values: dict[str, Any] = {
        "env": [{"name": "AWS_REGION", "value": region}],
        "podAnnotations": {RESTART_ANNOTATION: names.digest([method, role_arn, region, revision])},
    }
    if method == aws_identity.IRSA:
        values["serviceAccount"] = {"annotations": {ROLE_ANNOTATION: role_arn}}
    elif method == aws_identity.WEB_IDENTITY:
        folder, file = posixpath.split(token_file)
        token = {"audience": policies.AUDIENCE, "expirationSeconds": 3600, "path": file}
        values["volumes"] = [{"name": _VOLUME, "projected": {"sources": [{"serviceAccountToken": token}]}}]
        values["volumeMounts"] = [{"name": _VOLUME, "mountPath": folder, "readOnly": True}]
    return values


def chart_values(part: Mapping[str, Any], accounts: Mapping[str, str]) -> dict[str, Any]:
    """`part` for each of `ACCOUNTS`, in the chart's words for it."""
    extra = {"env": "extraEnv", "volumes": "extraVolumes", "volumeMounts": "extraVolumeMounts"}
    values = {}
    for key, account in accounts.items():
        own = dict(part)
        if account != ACCOUNTS[key]:
            own["serviceAccount"] = {**own.get("serviceAccount", {}), "name": account}
        if key == "application_set":
            values["applicationSet"] = {extra.get(word, word): value for word, value in own.items()}
        else:
            values[key] = own
    return values
