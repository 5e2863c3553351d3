"""The chart that installs Argo CD, and what makes its settings valid."""

import re
from collections.abc import Mapping
from typing import Any

from hubspoke.argocd import repository_secret
from hubspoke.argocd import values as helm_values
from hubspoke.problems import Problems, known, quote
from hubspoke.rules import durations

CHART, REPO, VERSION = "argo-cd", "https://argoproj.github.io/argo-helm", "10.1.1"
RELEASE = "argocd"
"""With this name, the chart's objects are named as in Argo CD's plain manifests."""


def is_local(chart: str) -> bool:
    return chart.startswith((".", "/"))


def source(given: Mapping[str, Any]) -> tuple[str, str | None, str | None]:
    """The chart, its repository and its version. A path or a URL needs no repository."""
    chart = given.get("chart") or CHART
    if is_local(chart):
        return chart, None, None
    return chart, None if "://" in chart else given.get("repo") or REPO, given.get("version") or VERSION


def check_source(given: Mapping[str, Any], at: Problems) -> None:
    chart, version = given.get("chart") or CHART, given.get("version")
    repository_secret.check_url(given.get("repo"), at / "repo")
    if known(chart) and "://" in chart:
        repository_secret.check_url(chart, at / "chart")
    if known(chart) and given.get("repo") is not None and (is_local(chart) or "://" in chart):
        (at / "repo").error("`chart` already says where the chart is", "remove `repo`")
    if known(version) and not re.fullmatch(r"v?\d+\.\d+\.\d+([-+][-+.\w]+)?", str(version)):
        (at / "version").error(
            f"{quote(version)} is not one version, so any `up` could upgrade Argo CD",
            f"write the chart's version in full, like {VERSION}",
        )
    elif version is not None and known(chart) and is_local(chart):
        (at / "version").error("a chart on disk has the version that it has", "remove `version`")
    durations.check_duration(given.get("timeout"), at / "timeout")


def check_shards(shards: Any, at: Problems) -> None:
    if shards is not None and (not isinstance(shards, int) or shards < 1):
        at.error("this is not a number of controllers", "write 1 or more")


def check_values(values: Mapping[str, Any], namespace: Any, at: Problems) -> None:
    """What a Release's values must leave as it is."""
    if known(namespace) and (values.get("namespaceOverride") or namespace) != namespace:
        at.key("namespaceOverride").error(
            "Argo CD would not see what hubspoke writes", "remove it, and set the hub's `namespace`"
        )
    if helm_values.get(values, "configs", "cm", "create") is False:
        at.key("configs").key("cm").key("create").error(
            "the chart would then drop argocd-cm, which records the installation's owner", "remove it"
        )
    if helm_values.get(values, "crds", "keep") is False:
        at.key("crds").key("keep").warn(
            "uninstalling would delete every Application, and hang on those that have a finalizer",
            "remove it",
        )
