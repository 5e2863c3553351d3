import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubspoke.argocd import ksops, patching

VALUES = ksops.values({"age_keys": ["set"]})
VALUES["configs"] |= {"ssh": {"extraHosts": "ours key\n"}, "tls": {"certificates": {"host": "OURS\n"}}}
VALUES["configs"]["cm"]["resource.respectRBAC"] = "normal"


def edits(*parts):
    return [edit for part in parts for target in patching.targets(part, VALUES) for edit in target["edits"]]


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "kustomize.buildOptions": st.sampled_from(
                ["--enable-helm", "--enable-exec", "--enable-exec=false -a b"]
            ),
            "resource.respectRBAC": st.sampled_from(["normal", "strict"]),
            "ssh_known_hosts": st.sampled_from(["# note\ntheirs key\n", "ours key\n"]),
            "host": st.sampled_from(["THEIRS", "THEIRS\n", "OURS\n"]),
        },
    )
)
def test_undoing_restores_the_users_settings_and_applying_twice_adds_nothing(data):
    live, wanted = {"data": dict(data)}, edits("settings", "knownHosts", "certificates")
    changes = patching.apply(live, wanted)
    assert not ksops.missing_flags(live["data"]["kustomize.buildOptions"])
    assert patching.apply(copy.deepcopy(live), wanted) == []
    patching.undo(live, changes)
    assert live == {"data": data}


def test_what_the_user_changed_meanwhile_stays():
    live = {"data": {"kustomize.buildOptions": "--enable-helm"}}
    changes = patching.apply(live, edits("settings"))
    live["data"]["kustomize.buildOptions"] += " --reorder none"
    live["data"]["resource.respectRBAC"] = "strict"
    patching.undo(live, changes)
    assert live["data"] == {
        "kustomize.buildOptions": "--enable-helm --reorder none",
        "resource.respectRBAC": "strict",
    }


def test_shards_set_the_replicas_and_tell_the_controller():
    live = {"spec": {"replicas": 1, "template": {"spec": {"containers": [{}]}}}}
    [target] = patching.targets("controller", {"controller": {"replicas": 3}})
    patching.apply(live, target["edits"])
    assert live["spec"]["replicas"] == 3
    assert live["spec"]["template"]["spec"]["containers"] == [
        {"env": [{"name": "ARGOCD_CONTROLLER_REPLICAS", "value": "3"}]}
    ]


def repo_server(*names):
    pod = {"containers": [{"name": name} for name in names]}
    return {"spec": {"template": {"spec": pod}}}, pod


@pytest.mark.parametrize("main", ["argocd-repo-server", "repo-server"])
def test_the_keys_go_to_argo_cds_container_wherever_a_sidecar_stands(main):
    """kustomize puts a sidecar that it adds first."""
    live, pod = repo_server("plugin", main)
    changes = patching.apply(live, edits("repoServer"))
    assert pod["containers"][0] == {"name": "plugin"}
    assert "sops-age" in str(pod["containers"][1]["volumeMounts"])
    pod["containers"].reverse()
    patching.undo(live, changes)
    assert live == repo_server(main, "plugin")[0]


def test_a_volume_stays_while_the_user_mounts_it():
    """The API server would refuse the object otherwise, and the patch could never be removed."""
    live, pod = repo_server("repo-server")
    changes = copy.deepcopy(patching.apply(live, edits("repoServer")))
    pod["initContainers"][0]["image"] = "mirror.example/ksops:v4.5.1"
    patching.undo(live, changes)
    assert [volume["name"] for volume in pod["volumes"]] == ["ksops-tools"]
