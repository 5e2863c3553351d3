"""One `up` takes an empty cluster to a hub that deploys, on the real engine, provider and Argo CD.

The tests share one stack, and each takes it a step further.
"""

import base64
import json
import secrets
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from sandbox import Secure, config_map, decode, kubelet, pki, tool
from sandbox.git_secure import HttpsGitServer, SshGitServer
from tests.support import assert_absent, uid

CHART = Path(__file__).with_name("chart")
IN_CLUSTER = "https://kubernetes.default.svc"
GENERATOR = {
    "apiVersion": "viaduct.ai/v1",
    "kind": "ksops",
    "metadata": {"name": "sops", "annotations": {"config.kubernetes.io/function": "exec:\n  path: ksops\n"}},
    "files": ["secret.enc.yaml"],
}


def age_key(box):
    return box.run([tool("age-keygen")]).stdout


def encrypted(box, key, name, password):
    recipient = box.run([tool("age-keygen"), "-y"], stdin=key).stdout.strip()
    file = box.directory("sops") / "secret.yaml"
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
    file.write_text(yaml.safe_dump({**secret, "stringData": {"password": password}}))
    command = [tool("sops"), "encrypt", f"--age={recipient}", "--encrypted-regex=^stringData$", file]
    return box.run(command).stdout


def github_app(forge, repository):
    """Serves a repository to App 1's installation 2 alone, as GitHub would. Returns the App's key."""
    key, token = pki.service_account_key(), secrets.token_hex(8)

    def exchange(header):
        signed, _, signature = header.removeprefix("Bearer ").rpartition(".")
        public = load_pem_private_key(key.encode(), None).public_key()
        public.verify(base64.urlsafe_b64decode(signature + "=="), signed.encode(), PKCS1v15(), SHA256())
        claims = json.loads(base64.urlsafe_b64decode(signed.partition(".")[2] + "=="))
        answer = {"token": token, "expires_at": "2099-01-01T00:00:00Z"}
        return json.dumps(answer).encode() if str(claims["iss"]) == "1" else None

    forge.pages["/api/v3/app/installations/2/access_tokens"] = exchange
    forge.require(repository, "x-access-token", token)
    return key


def helm_repository(box, forge, name, login):
    """Serves the chart `hello`, which makes a ConfigMap, to that login alone."""
    folder = box.directory("charts")
    (folder / "hello" / "templates").mkdir(parents=True)
    (folder / "hello" / "Chart.yaml").write_text("{apiVersion: v2, name: hello, version: 1.0.0}")
    (folder / "hello" / "templates" / "map.yaml").write_text(yaml.safe_dump(config_map(name)))
    box.run([tool("helm"), "package", "hello"], cwd=folder)
    box.run([tool("helm"), "repo", "index", "."], cwd=folder)
    wanted = "Basic " + base64.b64encode(login.encode()).decode()
    for file in ("index.yaml", "hello-1.0.0.tgz"):
        forge.pages[f"/charts/{file}"] = {wanted: (folder / file).read_bytes()}.get
    return f"{forge.base_url}/charts"


@pytest.fixture(scope="module")
def world(box, spoke):
    name, cluster = f"w{secrets.token_hex(3)}", box.cluster("empty")
    forge, mirror = HttpsGitServer(box), HttpsGitServer(box)
    token, key = secrets.token_hex(20), age_key(box)
    forge.require("acme/config", "bot", token)
    files = {
        "root/map.yaml": config_map("from-root"),
        "shop/kustomization.yaml": {"generators": ["generator.yaml"], "resources": ["../shared.yaml"]},
        "shop/generator.yaml": GENERATOR,
        "shop/secret.enc.yaml": encrypted(box, key, name, "open sesame"),
        "shared.yaml": config_map(f"{name}-outside"),
    }
    forge.commit(files, "acme/config")
    forge.commit({"map.yaml": config_map(f"{name}-labs")}, "acme-labs/config")
    forge.commit({"map.yaml": config_map(f"{name}-ssh")}, "by-ssh")
    mirror.commit({"prod/map.yaml": config_map(f"{name}-public")}, "acme/config")
    forge.commit({"map.yaml": config_map(f"{name}-app")}, "by-app/config")
    app = {"id": 1, "installationId": 2, "enterpriseBaseUrl": f"{forge.base_url}/api/v3"}
    app_key, charts = (
        github_app(forge, "by-app/config"),
        helm_repository(box, forge, f"{name}-helm", "helm:pw"),
    )
    ssh = SshGitServer(box, forge.checkout("by-ssh"))
    private, labs, public = (
        forge.url_of("acme/config"),
        forge.url_of("acme-labs/config"),
        mirror.url_of("acme/config"),
    )
    shop = {"selector": {"matchLabels": {"team": "shop"}}, "namespace": "default", "project": "shop"}
    options = {"kustomize.buildOptions": "--load-restrictor LoadRestrictionsNone"}
    stack = box.stack(
        {
            "hub": {
                "name": name,
                **cluster.connection,
                "allowLoopback": True,
                "install": {"chart": str(CHART), "values": {"configs": {"cm": options}}},
                "ksops": {"ageKeys": [Secure(key)]},
                "networkPolicy": {},
            },
            # Argo CD's processes start only after the first `up`, so nothing could answer a probe.
            "spokes": {
                "edge": {
                    **spoke.connection,
                    "verify": False,
                    "labels": {"team": "shop"},
                    "gitopsBridge": {"environment": "prod", "addons": {"cert-manager": True}},
                }
            },
            "credentials": {
                "app": {
                    "url": f"{forge.base_url}/by-app",
                    "githubApp": {**app, "privateKey": Secure(app_key)},
                },
                "acme": {
                    "url": f"{forge.base_url}/acme",
                    "username": "bot",
                    "password": Secure(token),
                    "caData": forge.ca_pem,
                },
            },
            "repositories": {
                "charts": {"url": charts, "type": "helm", "username": "helm", "password": Secure("pw")},
                "labs": {"url": labs, "public": True},
                "mirror": {"url": public, "public": True, "caData": mirror.ca_pem},
                "ssh": {
                    "url": ssh.url,
                    "sshPrivateKey": Secure(ssh.private_key.strip()),
                    "knownHosts": ssh.known_hosts,
                    "project": "shop",
                },
            },
            "projects": {
                "hub": {
                    "sourceRepos": [private],
                    "destinations": [{"server": IN_CLUSTER, "namespace": "argocd"}],
                },
                "shop": {"sourceRepos": ["*"], "selector": shop["selector"], "namespaces": ["default"]},
                "all": {"sourceRepos": [public], "selector": {}},
            },
            "applications": {
                "root": {
                    "repoUrl": private,
                    "path": "root",
                    "project": "hub",
                    "preserveResourcesOnDeletion": False,
                },
                "shop": {**shop, "repoUrl": private, "path": "shop"},
                "labs": {**shop, "repoUrl": labs, "path": ".", "preserveResourcesOnDeletion": False},
                "ssh": {**shop, "repoUrl": ssh.url, "path": "."},
                "app": {**shop, "repoUrl": forge.url_of("by-app/config"), "path": "."},
                "helm": {**shop, "repoUrl": charts, "chart": "hello", "targetRevision": "1.0.0"},
                "addon": {
                    "selector": {"matchLabels": {"enable_cert_manager": True}},
                    "repoUrl": public,
                    "path": "{{.metadata.labels.environment}}",
                    "namespace": "default",
                    "project": "all",
                },
            },
        }
    )
    preview, first = stack.preview("--diff"), stack.up()
    argocd = box.argocd(cluster, components=())
    kubelet.mount(box, argocd)
    argocd.start("repo-server", "application-controller", "applicationset-controller")
    yield SimpleNamespace(**locals())
    argocd.stop()
    cluster.stop()


def test_the_root_application_syncs_to_the_hub(world):
    world.argocd.wait_synced("root")
    assert world.cluster.find("ConfigMap", "from-root", "argocd")


def test_an_encrypted_secret_arrives_decrypted_beside_the_users_own_build_option(world, spoke):
    world.argocd.wait_synced("shop-edge")
    assert decode(spoke.get("Secret", world.name, "default")) == {"password": "open sesame"}
    assert spoke.find("ConfigMap", f"{world.name}-outside", "default")


def test_a_credential_reaches_only_its_host_and_path(world, spoke):
    for application in ("shop-edge", "labs-edge", "addon-edge"):
        world.argocd.wait_synced(application)
    assert spoke.find("ConfigMap", f"{world.name}-public", "default")
    assert {header for _, header in world.mirror.authorizations} == {None}
    seen = {(path.split("/")[1], header is not None) for path, header in world.forge.authorizations}
    assert {("acme", True), ("acme-labs", False)} <= seen
    assert ("acme-labs", True) not in seen


@pytest.mark.parametrize("way", ["ssh", "app", "helm"])
def test_a_private_repository_syncs(world, spoke, way):
    world.argocd.wait_synced(f"{way}-edge")
    assert spoke.find("ConfigMap", f"{world.name}-{way}", "default")


def test_each_layer_waits_for_the_one_before(world):
    state = {resource["urn"]: resource for resource in world.stack.resources()}

    def needs(kind):
        found = [r for r in state.values() if r["type"].endswith(kind)]
        each = [{state[urn]["type"].rpartition(":")[2] for urn in r["dependencies"]} for r in found]
        return set.intersection(*each)

    assert {"Namespace", "Secret"} <= needs(":Release")
    assert {"Release", "NetworkPolicy"} <= needs(":ApplicationSet")
    assert {"Release", "Secret", "Handover"} <= needs(":AppProject")
    assert {"AppProject", "Handover"} <= needs(":Application") & needs(":ApplicationSet")
    [registration] = [r for r in state.values() if r["urn"].count("ClusterSecret$kubernetes")]
    assert {"Release", "NetworkPolicy"} <= {
        urn.split("::")[2].rpartition(":")[2] for urn in registration["dependencies"]
    }


def test_no_credential_is_readable(world):
    values = world.stack.outputs()["argocdValues"]
    assert values["configs"]["cm"]["kustomize.buildOptions"].endswith("--enable-alpha-plugins --enable-exec")
    keys = [key.splitlines()[3] for key in (world.ssh.private_key, world.app_key)]
    credentials = [world.token, world.key.strip(), *keys]
    text = world.preview.output + world.first.output + json.dumps([world.stack.export(), values])
    assert_absent(credentials, text)


def test_nothing_changes_after_argo_cd_has_run(world):
    assert world.stack.preview("--refresh").changes == {}


def test_a_new_spoke_is_deployed_to_and_keys_rotate_in_place(world, box, hub, spoke):
    cluster, config, names = world.cluster, world.stack.config, ("hubspoke-creds-acme", "hubspoke-sops-age")
    before = [uid(cluster.get("Secret", name, "argocd")) for name in names]
    token, key = secrets.token_hex(20), age_key(box)
    config["credentials"]["acme"]["password"] = Secure(token)
    config["hub"]["ksops"]["ageKeys"].append(Secure(key))
    config["spokes"]["lab"] = {**hub.connection, "gitopsBridge": config["spokes"]["edge"].pop("gitopsBridge")}
    world.stack.configure()

    steps = world.stack.up().steps
    assert not [step for step in steps if step.type.endswith(":Release") and step.op != "same"]
    assert [uid(cluster.get("Secret", name, "argocd")) for name in names] == before

    world.argocd.wait_synced("addon-lab")
    assert hub.find("ConfigMap", f"{world.name}-public", "default")
    box.wait("the set to let go", lambda: not cluster.find("Application", "addon-edge", "argocd"))
    assert spoke.find("ConfigMap", f"{world.name}-public", "default")

    kubelet.mount(box, world.argocd)
    world.forge.require("acme/config", "bot", token)
    files = {
        "shop/generator.yaml": {**GENERATOR, "files": ["secret.enc.yaml", "new.enc.yaml"]},
        "shop/new.enc.yaml": encrypted(box, key, f"{world.name}-new", "rotated"),
    }
    world.argocd.wait_synced("shop-edge", world.forge.commit(files, "acme/config"))
    assert decode(spoke.get("Secret", f"{world.name}-new", "default")) == {"password": "rotated"}


def test_a_project_keeps_an_application_off_a_spoke_that_it_does_not_select(world, box, hub):
    world.argocd.application("stray", repo=world.labs, path=".", destination="lab", project="shop")

    def refusal():
        status = world.cluster.get("Application", "stray", "argocd").get("status", {})
        return json.dumps(status["conditions"]) if status.get("conditions") else None

    assert "allowed destinations in project 'shop'" in box.wait("Argo CD to refuse", refusal)
    assert not hub.find("ConfigMap", f"{world.name}-labs", "default")
    world.cluster.delete("Application", "stray", "argocd")


def test_destroy_ends_and_deletes_only_the_workloads_that_were_to_go(world, spoke):
    world.stack.destroy()

    for kind in ("Application", "ApplicationSet", "AppProject", "Secret", "NetworkPolicy", "Deployment"):
        assert world.cluster.list(kind, "argocd") == []
    assert not world.cluster.find("ConfigMap", "from-root", "argocd")
    assert not spoke.find("ConfigMap", f"{world.name}-labs", "default")
    assert spoke.find("Secret", world.name, "default")
