"""`pulumi up` killed in the middle of a create, a rotation and a removal, and the runbook's recovery."""

import time

import pytest

from sandbox import decode
from tests.fleet.traffic import Traffic
from tests.support import config_of, objects_on, tokens_on

STEPS = {
    "account": "$kubernetes:core/v1:ServiceAccount::",
    "role": ":ClusterRole::",
    "binding": ":ClusterRoleBinding::",
    "token": "SpokeToken$kubernetes:core/v1:Secret::",
    "registration": "ClusterSecret$kubernetes:core/v1:Secret::",
    "handover": ":Handover::",
}
ROTATION_STEPS = ("token", "registration", "handover")


def kill_at(stack, step, delay):
    update = stack.start_up()
    while update.running and not any(STEPS[step] in begun.urn for begun in update.steps):
        time.sleep(0.005)
    time.sleep(delay)
    assert any(STEPS[step] in begun.urn for begun in update.steps), update.kill().output
    update.kill()


def recover(stack):
    for sidecar in stack.backend.rglob("*.attrs"):
        if not sidecar.stat().st_size:  # The local backend does not write these atomically.
            sidecar.unlink()
    stack.cancel()
    stack.run("refresh", "--yes", "--skip-preview", "--clear-pending-creates")
    stack.up()


def held_tokens(argocd, name):
    secret = argocd.cluster_secrets().get(name)
    return [config_of(secret)["bearerToken"]] if secret else []


@pytest.fixture(autouse=True)
def _one_failure_fails_no_other(argocd):
    yield
    for secret in argocd.cluster_secrets().values():
        argocd.cluster.delete("Secret", secret["metadata"]["name"], argocd.namespace)


def cases():
    yield pytest.param("token", "registration", "account", 0.05, id="short")
    for index, step in enumerate(STEPS):
        for delay in (0, 0.1):  # As the request leaves, and once it has probably landed.
            yield pytest.param(step, ROTATION_STEPS[index % 3], step, delay, marks=pytest.mark.soak)


@pytest.mark.parametrize(("creating", "rotating", "removing", "delay"), list(cases()))
def test_the_hub_never_holds_a_dead_token_and_recovery_leaves_nothing_over(
    box, argocd, hub, spoke, git, unique, creating, rotating, removing, delay
):
    traffic = Traffic(argocd, git, unique, preserve=True)
    entry = {**spoke.connection, "labels": traffic.labels}
    stack = box.stack({"hub": argocd.hub(unique), "spokes": {unique: entry}})

    def existing_tokens():
        return [decode(secret).get("token") for secret in tokens_on(spoke, unique)]

    def interrupt(step, spokes):
        stack.configure({**stack.config, "spokes": spokes})
        kill_at(stack, step, delay)
        assert set(held_tokens(argocd, unique)) <= set(existing_tokens())
        recover(stack)
        box.wait("only the hub's token", lambda: existing_tokens() == held_tokens(argocd, unique))
        assert hub.list("Application", argocd.namespace, labels="hubspoke/probe") == []
        assert hub.list("AppProject", argocd.namespace, labels="hubspoke/probe") == []
        assert not stack.export()["deployment"].get("pending_operations")

    interrupt(creating, {unique: entry})
    workload = traffic.reaches(unique, spoke)
    [first] = held_tokens(argocd, unique)

    with traffic.undisturbed():
        interrupt(rotating, {unique: {**entry, "token": {"rotation": "2"}}})
    assert held_tokens(argocd, unique) not in ([first], [])
    assert len(objects_on(spoke, unique)) == 4

    interrupt(removing, {})
    assert held_tokens(argocd, unique) == objects_on(spoke, unique) == []
    assert spoke.get("ConfigMap", unique, "default")["metadata"]["uid"] == workload
