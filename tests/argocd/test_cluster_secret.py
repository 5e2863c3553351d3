"""The Secret's data, against what Argo CD's own CLI prints for the same options.

`project` is left out: the CLI takes the flag, but does not print it.
"""

import json

import pytest
import yaml

from hubspoke.argocd import cluster_secret, registration
from hubspoke.problems import Problems
from sandbox import tool

ROLE = "arn:aws:iam::123456789012:role/argo"
TOKEN = (["--bearer-token", "a<b>&c"], {"bearer_token": "a<b>&c"})
CASES = {
    "token": TOKEN,
    "scoped": (
        [
            *TOKEN[0],
            "--namespace",
            "a",
            "--namespace",
            "b",
            "--cluster-resources",
            "--shard",
            "0",
        ],
        {**TOKEN[1], "namespaces": ["b", "a"], "cluster_resources": True, "shard": 0},
    ),
    "aws": (
        ["--aws-cluster-name", "us", "--aws-role-arn", ROLE, "--aws-profile", "prod"],
        {"aws_auth_config": {"cluster_name": "us", "role_arn": ROLE, "profile": "prod"}},
    ),
    "exec": (
        [
            *("--exec-command", "login", "--exec-command-args", "now", "--exec-command-env", "B=é"),
            *("--exec-command-env", "A=1", "--exec-command-install-hint", "get it"),
            *("--exec-command-api-version", registration.EXEC_API_VERSIONS[0]),
        ],
        {
            "exec_provider_config": {
                "command": "login",
                "args": ["now"],
                "env": {"B": "é", "A": 1},
                "install_hint": "get it",
            }
        },
    ),
}


def generated(box, spoke, tmp_path, flags, cluster=None, user=None):
    config = yaml.safe_load(spoke.kubeconfig.read_text())
    config["clusters"][0]["cluster"] = {
        "server": spoke.server,
        **(cluster or {"certificate-authority-data": spoke.ca_data}),
    }
    config["users"][0]["user"] = user or config["users"][0]["user"]
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    command = [
        tool("argocd"),
        "admin",
        "cluster",
        "generate-spec",
        spoke.context,
        "--name",
        "edge",
        "-o",
        "json",
    ]
    printed = box.run(
        [*command, "--kubeconfig", tmp_path / "config", *flags], env={"KUBECONFIG": str(tmp_path / "config")}
    )
    return json.loads(printed.stdout)["stringData"]


def ours(spoke, **given):
    at = Problems()
    checked = registration.check({"name": "edge", "server": spoke.server, **given}, at, allow_loopback=True)
    at.raise_errors()
    return cluster_secret.data(checked)


@pytest.mark.parametrize("case", CASES)
def test_the_data_equals_the_clis(box, spoke, tmp_path, case):
    flags, given = CASES[case]
    assert ours(spoke, ca_data=spoke.ca_pem, **given) == generated(box, spoke, tmp_path, flags)


def test_a_client_certificate_and_tls_settings_equal_the_clis(box, spoke, tmp_path):
    pair = spoke.client_authority.client("hub")
    (tmp_path / "crt").write_text(pair.cert_pem)
    (tmp_path / "key").write_text(pair.key_pem)
    cluster = {
        "insecure-skip-tls-verify": True,
        "tls-server-name": "api",
        "disable-compression": True,
        "proxy-url": "http://127.0.0.1:1",
    }
    user = {"client-certificate": str(tmp_path / "crt"), "client-key": str(tmp_path / "key")}
    given = {
        "insecure": True,
        "server_name": "api",
        "proxy_url": "http://127.0.0.1:1",
        "disable_compression": True,
    }
    expected = generated(box, spoke, tmp_path, [], cluster, user)
    assert ours(spoke, cert_data=pair.cert_pem, key_data=pair.key_pem, **given) == expected
