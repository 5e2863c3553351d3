"""The command as a process: exit codes, output, and what it does not import."""

import json
import subprocess
import sys

from sandbox import Authority

HUB = "config:\n  hubspoke:hub: {name: central, kubeconfig: absent, context: hub}\n"


def hubspoke(*arguments, flags=()):
    command = [sys.executable, *flags, "-m", "hubspoke", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_good_file_exits_0_without_pulumi_or_a_cloud_sdk(tmp_path):
    file = tmp_path / "Pulumi.prod.yaml"
    spoke = {"server": "https://a.example", "caData": Authority().pem, "bearerToken": {"secure": "v1:x"}}
    file.write_text(f"{HUB}  hubspoke:spokes: {json.dumps({'a': spoke})}\n")
    result = hubspoke("check", file, "--json", flags=["-X", "importtime"])
    assert result.returncode == 0
    understood = json.loads(result.stdout)["fleet"]["spokes"]["a"]
    assert (understood["bearerToken"], understood["caData"][0][:7]) == ("[secret]", "sha256:")
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"pulumi", "pulumi_kubernetes", "kubernetes", "boto3", "google"}


def test_findings_exit_1_with_file_and_line(tmp_path):
    file = tmp_path / "Pulumi.prod.yaml"
    file.write_text(HUB + '  hubspoke:spokes:\n    "\\e[31m": {inCluster: true}\n')
    result = hubspoke("check", file)
    assert result.returncode == 1
    assert f"{file}:4: error: hubspoke:spokes.\\x1b[31m: " in result.stdout


def test_a_missing_file_exits_2_without_a_traceback(tmp_path):
    result = hubspoke("check", tmp_path / "absent.yaml", "--json")
    assert result.returncode == 2
    assert "cannot be read" in json.loads(result.stdout)["error"]
    assert "Traceback" not in result.stderr
