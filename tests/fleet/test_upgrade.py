"""State that a release wrote must open whole, preview with no replacement, and destroy.

`recorded/<version>.json` is never edited. At a release, add one by running this file's `record`:
`python -m tests.fleet.test_upgrade <version>`.
"""

import json
import sys
from pathlib import Path

import pytest

from sandbox import Sandbox, Secure, decode
from sandbox.kubeconfig import b64
from tests.support import objects_on, tokens_on

RECORDED = Path(__file__).parent / "recorded"
HUB = "upgrade"
SECRET_MARK = "4dabf18193072939515e22adb298388d"


def declare(box, argocd, spoke):
    """The stack, and the values in its state that differ from one sandbox to the next."""
    gate = box.gate(spoke, "127.0.0.30")
    repository = "https://git.example/acme/config.git"
    config = {
        "hub": argocd.hub(HUB),
        "defaults": {"verify": False},
        "spokes": {
            "whole": {**spoke.connection, "labels": {"env": "prod"}, "token": {"rotation": "1"}},
            "scoped": {**gate.connection, "namespaces": ["upgrade"], "access": {"createNamespaces": True}},
            "vendor": {"server": "https://k8s.vendor.example", "bearerToken": Secure("not-a-token")},
        },
        "removed": ["gone"],
        "repositories": {
            "config": {"url": repository, "username": "bot", "password": Secure("not-a-password")}
        },
    }
    varying = {"@HUB_KUBECONFIG@": argocd.cluster.kubeconfig, "@NAMESPACE@": argocd.namespace}
    for name, way in (("GATE", gate), ("SPOKE", spoke)):
        varying |= {f"@{name}_KUBECONFIG@": way.kubeconfig, f"@{name}_SERVER@": way.server}
    varying |= {"@GATE_CONTEXT@": f'"{gate.context}"'}
    return box.stack(config), {mark: str(value) for mark, value in varying.items()}


def revealed(value):
    if isinstance(value, dict) and SECRET_MARK in value:
        return revealed(json.loads(value["plaintext"]))
    return {key: revealed(item) for key, item in value.items()} if isinstance(value, dict) else value


@pytest.mark.parametrize("file", sorted(RECORDED.glob("*.json")), ids=lambda file: file.stem)
def test_recorded_state_previews_with_no_replacement_and_destroys(box, hub, spoke, unique, tmp_path, file):
    argocd = box.argocd(hub, namespace=unique, components=())
    stack, varying = declare(box, argocd, spoke)
    text = file.read_text()
    for mark, value in varying.items():
        text = text.replace(f'"{mark}"' if value.startswith('"') else mark, value)
    recorded = json.loads(text)
    # The clusters hold what that release wrote, since the program looks at them.
    for resource in recorded["resources"]:
        if resource["type"].startswith("kubernetes:"):
            manifest = revealed(resource["inputs"])
            (hub if manifest["metadata"].get("namespace") == unique else spoke).apply(manifest)
    providers = {"type": "passphrase", "state": {"salt": stack.file.read_text().split()[1]}}
    deployment = {
        "manifest": recorded["manifest"],
        "secrets_providers": providers,
        "resources": recorded["resources"],
    }
    (tmp_path / "state.json").write_text(json.dumps({"version": 3, "deployment": deployment}))
    stack.run("stack", "import", "--file", str(tmp_path / "state.json"))

    assert sorted(resource["urn"] for resource in stack.resources()) == recorded["urns"]
    # Updates are due, as this sandbox has another CA.
    assert set(stack.preview().changes) <= {"update"}

    stack.destroy()
    assert argocd.cluster_secrets() == {}
    box.wait("the hub's objects to go", lambda: objects_on(spoke, HUB) == [])
    argocd.stop()


def record(version):
    with Sandbox() as box:
        hub, spoke = box.clusters("hub", "spoke")
        stack, varying = declare(box, box.argocd(hub, namespace="recorded-hub", components=()), spoke)
        stack.up()
        deployment = stack.export(show_secrets=True)["deployment"]
        tokens = [decode(secret)["token"] for secret in tokens_on(spoke, HUB)]
    resources = deployment["resources"]
    for resource in resources:
        for noise in ("sourcePosition", "stackTrace"):
            resource.pop(noise, None)
        for part in (resource.get("inputs", {}), resource.get("outputs", {})):
            part.get("metadata", {}).pop("managedFields", None)
            # The sandbox's tokens are dead, but secret scanners cannot know that.
            for holder in (part, part.get("__inputs", {})):
                if "SpokeToken$" in resource["urn"] and "data" in holder:
                    holder["data"]["plaintext"] = json.dumps({"token": b64("recorded")})
                elif "ClusterSecret$" in resource["urn"] and "data" in holder:
                    data = revealed(holder["data"])
                    holder["data"]["plaintext"] = json.dumps(
                        {**data, "config": b64('{"bearerToken":"recorded"}')}
                    )
    urns = sorted(resource["urn"] for resource in resources)
    text = json.dumps({"urns": urns, "manifest": deployment["manifest"], "resources": resources}, indent=1)
    for mark, value in varying.items():
        text = text.replace(value, f'"{mark}"' if value.startswith('"') else mark)
    assert not [token for token in tokens if b64(token) in text]
    RECORDED.mkdir(exist_ok=True)
    (RECORDED / f"{version}.json").write_text(text + "\n")


if __name__ == "__main__":
    record(sys.argv[1])
