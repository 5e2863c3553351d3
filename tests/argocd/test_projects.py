import pytest

from hubspoke.argocd import projects, selectors
from hubspoke.argocd.projects import Cluster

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
    ],
)
def test_source_patterns(patterns, permitted):
    assert projects.permits_source(patterns, "https://host/acme/repo.git") is permitted
