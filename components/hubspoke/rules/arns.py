"""AWS names that Argo CD's `awsAuthConfig` takes."""

import re
from collections.abc import Mapping
from typing import Any

from hubspoke.problems import Problems, known, quote

_ROLE = re.compile(
    r"arn:(aws|aws-cn|aws-us-gov|aws-eusc|aws-iso(?:-[bef])?):iam::(\d{12}):role/"
    r"((?:[!-~]{0,510}/)?)([\w+=,.@-]{1,64})",
    re.ASCII,
)


def parse_role(arn: str) -> tuple[str, str, str, str] | None:
    """A role ARN's partition, account, path and name."""
    match = _ROLE.fullmatch(arn)
    return (match[1], match[2], "/" + match[3], match[4]) if match else None


def check_role(arn: Any, at: Problems) -> None:
    if known(arn) and parse_role(str(arn)) is None:
        at.error(
            f"{quote(arn)} is not an IAM role's ARN, so argocd-k8s-auth would fail with exit code 20",
            "write it as arn:aws:iam::123456789012:role/name",
        )


def check_aws_auth_config(config: Mapping[str, Any], at: Problems) -> None:
    if not config.get("cluster_name"):
        at.error(
            "the cluster's name is missing; EKS accepts a token only for the name that it was signed for",
            f"set {at.word('cluster_name')} to the cluster's name in EKS",
        )
    check_role(config.get("role_arn"), at / "role_arn")
    profile = config.get("profile")
    if known(profile) and re.search(r"[/\\]|^[~.]", str(profile)):
        (at / "profile").error(
            f"{quote(profile)} is a file's path, so argocd-k8s-auth would fail with exit code 20",
            "give a profile's name, and set AWS_SHARED_CREDENTIALS_FILE on Argo CD's pods to the path",
        )
