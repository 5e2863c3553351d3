"""A live look at an EKS cluster, for `hubspoke doctor`. It needs no Pulumi."""

from collections.abc import Mapping
from typing import Any

from hubspoke.aws.api import Eks
from hubspoke.problems import Refused
from hubspoke.rules import eks


def admits(cluster: Mapping[str, Any]) -> list[str] | None:
    """The ranges that a cluster's public endpoint admits: None for every address, empty if it is off.

    `cluster` has `name` and `region`, and perhaps `profile` and `assume_role`. Raises Refused.
    """
    api = Eks(cluster)
    with api.refusing():
        found = api.describe()
    if found is None:
        raise Refused.because(
            api.place, "the account has no such cluster", "check the name, region and account"
        )
    vpc = found["resourcesVpcConfig"]
    ranges = list(vpc.get("publicAccessCidrs") or ())
    if not vpc.get("endpointPublicAccess"):
        return []
    return None if eks.is_open(ranges) else ranges
