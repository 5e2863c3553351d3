import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubspoke.argocd import ksops
from hubspoke.argocd import values as helm
from hubspoke.problems import Problems

KSOPS = ("ksops", ksops.values({"age_keys": ["set"]}))
# A key decides its value's type, as in a chart, so that many pairs merge and some conflict.
trees = st.recursive(
    st.fixed_dictionaries(
        {},
        optional={
            "size": st.integers(1, 2),
            "env": st.dictionaries(st.sampled_from("abc"), st.sampled_from("xy")).map(
                lambda pairs: [{"name": name, "value": value} for name, value in pairs.items()]
            ),
        },
    ).map(lambda leaf: {"leaf": leaf}),
    lambda inner: st.dictionaries(st.sampled_from("pq"), inner),
    max_leaves=4,
)


def merge(*sources):
    at = Problems()
    return helm.merge([(f"source {n}", source) for n, source in enumerate(sources)], at), at.found


def assemble(own, *contributions):
    at = Problems()
    return helm.assemble(contributions, own, at), "\n".join(map(str, at.found))


def facts(value, path=()):
    if isinstance(value, dict):
        return {fact for key, item in value.items() for fact in facts(item, (*path, key))}
    if isinstance(value, list):
        return {((*path, item["name"]), item["value"]) for item in value}
    return {(path, value)}


def options(text):
    return {"configs": {"cm": {helm.BUILD_OPTIONS: text}}}


@given(st.lists(trees, min_size=1, max_size=4))
def test_nothing_is_lost_or_invented_and_every_contradiction_is_reported(sources):
    before, said = copy.deepcopy(sources), set().union(*map(facts, sources))
    merged, conflicts = merge(*sources)
    assert bool(conflicts) == (len(dict(said)) < len(said)) == bool(merge(*reversed(sources))[1])
    assert conflicts or facts(merged) == said
    assert sources == before


@given(trees)
def test_saying_something_twice_changes_nothing(tree):
    assert merge(tree, tree) == (tree, [])


@given(
    st.lists(
        st.sampled_from([*ksops.FLAGS, "--enable-helm", "--load-restrictor LoadRestrictionsNone", "-o=x"]),
        unique=True,
    )
)
def test_both_ksops_flags_join_whatever_the_user_sets(own):
    merged, problems = assemble(options("  ".join(own)), KSOPS)
    assert not problems
    assert sorted(helm.flags(merged["configs"]["cm"][helm.BUILD_OPTIONS])) == sorted({*own, *ksops.FLAGS})


def test_a_pinned_kustomize_gets_the_flags_too():
    merged, _ = assemble({"configs": {"cm": {"kustomize.path.v5.1": "/bin/k"}}}, KSOPS)
    assert not ksops.missing_flags(merged["configs"]["cm"]["kustomize.buildOptions.v5.1"])


def test_one_source_may_repeat_a_flag_or_mount_a_volume_twice():
    mounts = [{"name": "ksops-tools", "mountPath": path} for path in ("/a", "/b")]
    own = {**options("--helm-api-versions a --helm-api-versions b"), "repoServer": {"volumeMounts": mounts}}
    merged, problems = assemble(own, KSOPS)
    assert not problems
    assert len(merged["repoServer"]["volumeMounts"]) == 4


@pytest.mark.parametrize(
    ("own", "said"),
    [
        (options("--enable-exec=false"), "'--enable-exec' is set differently by your values and by ksops"),
        ({"repoServer": {"env": [{"name": "SOPS_AGE_KEY_FILE", "value": "/x"}]}}, "repoServer.env: 'SOPS_"),
        ({"repoServer": {"volumeMounts": [{"name": "x", "mountPath": ksops.BINARY}]}}, "bin/ksops' is set"),
        ({"repoServer": "none"}, "repoServer: this is set differently"),
        ({"configs": {"cm": {"create": False}}}, "would then drop"),
        ({"configs": {"cm": {"kustomize": {"buildOptions": "--enable-helm"}}}}, "keys are flat"),
    ],
)
def test_conflicts(own, said):
    assert said in assemble(own, KSOPS)[1]


def test_pods_restart_when_their_identity_changes():
    def mark(email):
        values = {"server": {"serviceAccount": {"annotations": {"iam.gke.io/gcp-service-account": email}}}}
        return assemble({}, ("identity", values))[0]["server"]["podAnnotations"]

    assert mark("a") == mark("a") != mark("b")


@pytest.mark.parametrize(
    "values",
    [
        {"configs": {"secret": {"githubSecret": "CANARY"}}},
        {"configs": {"secret": {"extra": {"dex.key": "CANARY"}}}},
        {"configs": {"repositories": {"r": {"password": "CANARY"}}}},
        {"configs": {"repositories": {"r": {"url": "https://bot:CANARY@host/repo"}}}},
        {"configs": {"clusterCredentials": {"c": {"config": {"bearerToken": "CANARY"}}}}},
        {"configs": {"cm": {"oidc.config": "issuer: x\nclientSecret: CANARY"}}},
        {"externalRedis": {"password": "CANARY"}},
        {"repoServer": {"env": [{"name": "AWS_SECRET_ACCESS_KEY", "value": "CANARY"}]}},
        {"extraObjects": [{"kind": "Secret", "data": {"a": "CANARY"}}]},
        {"anywhere": ["AGE-SECRET-KEY-1CANARY"]},
    ],
)
def test_a_credential_is_masked_and_refused(values):
    for form in (values, helm.masked(values)):
        helm.check_no_credentials(form, at := Problems())
        assert len(at.found) == 1
    assert "CANARY" not in json.dumps(helm.masked(values))


def test_a_reference_to_a_credential_is_none():
    values = {
        "configs": {"secret": {"createSecret": True}, "cm": {"oidc.config": "clientSecret: $oidc:secret"}},
        "server": {"env": [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]},
        "externalRedis": {"existingSecret": "redis", "password": ""},
    }
    assert helm.masked(values) == values
