"""Each value lands in the manifests.

Set HUBSPOKE_ARGOCD_CHART to an unpacked argo-cd chart to render that, in place of the tests' own small one.
"""

import shutil
from pathlib import Path

import pytest
import yaml

from hubspoke.argocd import installation, ksops, network_policy, patching, repository_secret
from hubspoke.argocd import values as helm_values
from hubspoke.aws import pods
from hubspoke.problems import Problems
from sandbox import Authority, tool
from sandbox.tools import HOST_ENV
from tests.hub.test_config import HOST_KEY

UPSTREAM = HOST_ENV.get("HUBSPOKE_ARGOCD_CHART")
ROLE = "arn:aws:iam::123456789012:role/argocd"
RESOURCES = {"ConfigMap": "configmaps", "ServiceAccount": "serviceaccounts"}


@pytest.fixture(scope="module")
def values():
    trust = [
        {"url": "git@host:r", "known_hosts": f"host {HOST_KEY}"},
        {"url": "https://host/r", "ca_data": Authority().pem},
    ]
    keys = {"age_keys": ["set"]}
    sources = [("git", repository_secret.values(trust)), *helm_values.hub_values("strict", None)]
    if UPSTREAM:
        keys |= {
            "aws_kms": {"role_arn": ROLE, "credentials_secret": "aws"},
            "gcp_kms": {"credentials_secret": "gcp"},
        }
        sources += helm_values.hub_values(False, 3)
        for method in ("irsa", "webIdentity"):
            pod = pods.pod(method, ROLE, "eu-west-1", "/aws/token") | {"podAnnotations": {"a": "b"}}
            sources.append((method, pods.chart_values(pod, pods.ACCOUNTS)))
    own = {"configs": {"cm": {helm_values.BUILD_OPTIONS: "--enable-helm"}}}
    merged = helm_values.assemble([*sources, ("ksops", ksops.values(keys))], own, at := Problems())
    assert not at.found
    return merged


@pytest.fixture(scope="module")
def rendered(box, values):
    chart = box.directory("chart") / "argo-cd"
    shutil.copytree(UPSTREAM or Path(__file__).with_name("chart"), chart)
    # Its one dependency, redis-ha, is off by default, and would have to be downloaded.
    about = yaml.safe_load((chart / "Chart.yaml").read_text())
    (chart / "Chart.yaml").write_text(yaml.safe_dump({**about, "dependencies": []}))
    stamp = "--set=configs.cm.annotations.owner=us"
    command = [tool("helm"), "template", installation.RELEASE, chart, "--kube-version=1.34.0", "-f-", stamp]
    output = box.run(command, stdin=yaml.safe_dump(values)).stdout
    return [item for item in yaml.load_all(output, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if item]


def find(rendered, resource, name):
    def identity(item):
        if item["kind"] in ("Deployment", "StatefulSet"):
            return "workloads", item["metadata"]["labels"][network_policy.NAME_LABEL]
        return RESOURCES.get(item["kind"]), item["metadata"]["name"]

    [found] = [item for item in rendered if identity(item) == (resource, name)]
    return found


def test_the_chart_leaves_nothing_for_a_patch_to_do(values, rendered):
    """So each value lands, and a patch writes it to the same place."""
    targets = {part: patching.targets(part, values) for part in patching.PARTS}
    assert all(targets.values()) if UPSTREAM else targets["repoServer"]
    for target in (target for found in targets.values() for target in found):
        assert patching.apply(find(rendered, target["resource"], target["name"]), target["edits"]) == []


def test_the_owner_lands_on_argocd_cm(rendered):
    assert find(rendered, "configmaps", "argocd-cm")["metadata"]["annotations"] == {"owner": "us"}


def test_the_egress_policy_selects_the_pods(rendered):
    others = (network_policy.CONTROLLER, network_policy.SERVER, network_policy.APPLICATION_SET)
    for name in (network_policy.REPO_SERVER, *(others if UPSTREAM else ())):
        pod = find(rendered, "workloads", name)["spec"]["template"]
        assert network_policy.restricting(
            [{"spec": network_policy.spec([name], [])}], pod["metadata"]["labels"]
        )
