import pytest

from hubspoke.argocd import projects, selectors
from hubspoke.argocd.projects import Cluster
from hubspoke.problems import Problems

CLUSTERS = [
    Cluster("a", "A", "https://a", {"env": "prod"}),
    Cluster("b", "B", "https://[fd00::1]:6443", {"env": "prod", "gpu": "true"}, ["shop-eu", "billing"]),
    Cluster(None, "theirs", "https://c", {"env": "dev"}),
]
B = r"https://\[fd00::1\]:6443"


def where(operator, key, *values):
    return {"match_expressions": [{"key": key, "operator": operator, "values": [*values]}]}


@pytest.mark.parametrize(
    ("selector", "chosen"),
    [
        ({}, "A B theirs"),
        ({"matchLabels": {"env": "prod", "gpu": True}}, "B"),
        (where("In", "env", "dev", "test"), "theirs"),
        (where("NotIn", "gpu", "true"), "A theirs"),
        (where("Exists", "gpu"), "B"),
        (where("DoesNotExist", "gpu"), "A theirs"),
    ],
)
def test_selectors(selector, chosen):
    for form in (selector, selectors.for_clusters(selector)):
        assert [c.name for c in CLUSTERS if selectors.selects_cluster(form, c.labels)] == chosen.split()


def test_an_empty_selector_does_not_reach_the_hub():
    assert not selectors.matches(selectors.for_clusters({}), {})


@pytest.mark.parametrize(
    ("given", "destinations"),
    [
        (
            {"selector": {"match_labels": {"env": "prod"}}},
            [(B, "billing"), (B, "shop-eu"), ("https://a", "*")],
        ),
        ({"spokes": ["b", "theirs"], "namespaces": ["shop-*"]}, [(B, "shop-eu"), ("https://c", "shop-*")]),
        ({"spokes": ["b"], "namespaces": ["other"]}, []),
    ],
)
def test_destinations_come_from_the_spokes(given, destinations):
    for clusters in (CLUSTERS, CLUSTERS[::-1]):
        spec = projects.spec({"source_repos": ["*"], **given}, clusters)
        assert [(d["server"], d["namespace"]) for d in spec["destinations"]] == destinations


@pytest.mark.parametrize(
    ("patterns", "permitted"),
    [
        (["*"], True),
        (["https://HOST/acme/*"], True),
        (["https://host/*"], False),
        (["https://host/**"], True),
        (["*", "!https://host/acme/repo"], False),
        (["https://host/acme/{shop,repo}.git"], True),
        (["https://host/acme/{shop,billing}"], False),
        (["https://host/acme/[q-s]ep?"], True),
        (["https://host/acme/[!r]epo", "https://host/{", "https://host/[z-a]"], False),
    ],
)
def test_source_patterns(patterns, permitted):
    assert projects.permits_source(patterns, "https://host/acme/repo.git") is permitted


@pytest.mark.parametrize(
    ("destination", "permitted"),
    [
        ({"server": "*", "namespace": "!kube-system"}, "A B theirs"),
        ({"name": "{A,B}", "namespace": "sh?p"}, "A B theirs"),
        ({"server": "!https://c", "namespace": "*"}, "A B"),
        ({"server": "https://c", "namespace": "!shop"}, ""),
        ({"server": B, "namespace": "*"}, "B theirs"),
    ],
)
def test_destinations_are_matched_as_argo_cd_does(destination, permitted):
    given = {"spokes": ["theirs"], "destinations": [destination]}
    assert [c.name for c in CLUSTERS if projects.permits(given, c, "shop")] == permitted.split()


def test_a_label_without_a_value_is_refused_since_it_would_select_every_spoke():
    selectors.check({"match_labels": {"env": None}}, at := Problems())
    assert [problem.place for problem in at.found] == ["match_labels.env"]
