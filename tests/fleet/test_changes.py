"""Changes to a live spoke, each of which must keep its workloads. The tests run in order."""

from types import SimpleNamespace

import pytest

from sandbox import Secure, decode
from tests.fleet.traffic import Traffic
from tests.support import objects_on, token_of, uid

HUB = "changes"


@pytest.fixture(scope="module")
def live(box, git):
    hub, spoke = box.clusters("changing-hub", "changing-spoke")
    argocd = box.argocd(hub)
    traffic = Traffic(argocd, git, HUB, namespace=spoke.namespace("shop"))
    entry = {**spoke.connection, "labels": traffic.labels}
    stack = box.stack({"hub": argocd.hub(HUB), "spokes": {"edge": entry}})
    stack.up()
    state = SimpleNamespace(stack=stack, traffic=traffic, hub=hub, spoke=spoke, argocd=argocd, entry=entry)
    state.workload = traffic.reaches("edge", spoke)
    yield state
    for server in (argocd, hub, spoke):
        server.stop()


def change(live, key="second", **values):
    live.entry.update(values)
    live.stack.configure({**live.stack.config, "spokes": {key: live.entry}})


def assert_still_deploys(live):
    assert live.traffic.reaches("edge", live.spoke) == live.workload


def test_a_rename_is_refused_in_preview_without_former_keys(live):
    change(live)
    refused = live.stack.preview(check=False)
    assert refused.code
    assert "set `formerKeys` to ['edge']" in refused.output


def test_a_rename_with_former_keys_keeps_every_object(live):
    objects, token = objects_on(live.spoke, HUB), token_of(live.argocd, "edge")
    change(live, formerKeys=["edge"])
    with live.traffic.undisturbed():
        assert [step for step in live.stack.up().steps if step.op != "update"] == []
    assert (objects_on(live.spoke, HUB), token_of(live.argocd, "edge")) == (objects, token)
    change(live, formerKeys=None)
    assert "would change from 'edge' to 'second'" in live.stack.preview(check=False).output
    change(live, name="edge")
    assert live.stack.preview().changes == {}


def test_a_label_change_that_would_delete_workloads_is_warned_of(live):
    change(live, labels={"set": "another"})
    assert f"these Applications and their workloads: '{HUB}-edge'" in live.stack.preview().output
    change(live, labels=live.traffic.labels)


def test_narrowing_and_widening_grant_before_use_and_withdraw_after(live):
    token = token_of(live.argocd, "edge")
    change(live, namespaces=["shop"])
    with live.traffic.undisturbed():
        narrowing = [(step.op, step.type.rpartition(":")[2]) for step in live.stack.up().steps]
        assert not live.spoke.allows(token, "list", "secrets", "default")
        change(live, namespaces=None)
        live.stack.up()
    order = [("create", "RoleBinding"), ("update", "Secret"), ("delete", "ClusterRoleBinding")]
    assert [step for step in narrowing if step in order] == order
    assert live.spoke.allows(token, "list", "secrets", "default")
    assert_still_deploys(live)


def test_a_new_address_and_a_new_ca_change_the_secret_in_place(box, live, git):
    secret = uid(live.argocd.cluster_secrets()["edge"])
    live.spoke.rotate_ca()
    gate = box.gate(live.spoke, "127.0.0.9")
    change(live, **gate.connection)
    live.argocd.application("pinned", repo=git.url, path=HUB, destination=live.spoke.server, automated=False)
    with live.traffic.flowing():
        moved = live.stack.up()
    assert set(moved.changes) == {"update"}
    assert f"name the old address '{live.spoke.server}': 'pinned'" in moved.output
    after = live.argocd.cluster_secrets()["edge"]
    assert (uid(after), decode(after)["server"]) == (secret, gate.server)
    assert_still_deploys(live)


def test_a_rebuilt_spoke_is_named_by_up_and_repaired_with_refresh(live):
    secret, applications = uid(live.argocd.cluster_secrets()["edge"]), live.traffic.applications()
    live.spoke.rebuild()
    live.spoke.namespace("shop")
    failed = live.stack.up(check=False)
    assert failed.code
    assert "up --refresh" in failed.output

    live.stack.up("--refresh")
    assert uid(live.argocd.cluster_secrets()["edge"]) == secret
    assert live.traffic.applications() == applications
    live.workload = live.traffic.reaches("edge", live.spoke)


def test_a_rebuilt_hub_is_repaired_with_refresh(box, live, git):
    live.argocd.stop()
    live.hub.rebuild()
    live.argocd.start()
    live.stack.up("--refresh")
    live.traffic = Traffic(live.argocd, git, HUB, namespace="shop")
    assert_still_deploys(live)
    box.wait("one account", lambda: len(objects_on(live.spoke, HUB)) == 4)


def test_an_up_with_no_change_is_not_green_when_the_hub_has_lost_the_secret(live):
    name = live.argocd.cluster_secrets()["edge"]["metadata"]["name"]
    live.hub.delete("Secret", name, live.argocd.namespace)
    failed = live.stack.up(check=False)
    assert failed.code
    assert "the hub has lost it" in failed.output


@pytest.mark.soak
def test_a_rebuilt_spoke_whose_kubeconfig_is_in_state_takes_two_updates(box, argocd, unique):
    spoke = box.cluster("rebuilt")
    entry = {"kubeconfig": Secure(spoke.kubeconfig.read_text())}
    stack = box.stack({"hub": argocd.hub(unique), "spokes": {"edge": entry}})
    stack.up()

    spoke.rebuild()
    entry["kubeconfig"] = Secure(spoke.kubeconfig.read_text())
    stack.configure()
    assert "up --refresh" in stack.up(check=False).output
    stack.up("--refresh")

    assert spoke.allows(token_of(argocd, "edge"), "delete", "nodes")
    spoke.stop()
