"""Runs tests on the oldest Python with the lowest dependencies, and on the newest with the newest."""

import subprocess
import sys
import tempfile
from pathlib import Path

from sandbox.tools import PROGRAMS, tool

ROOT = Path(__file__).parents[1]
TEST_TOOLS = ("asyncssh", "hypothesis", "jsonschema", "pip", "psutil", "py-rattler", "pytest", "pytest-xdist")
ON_THE_ENGINE = (
    "tests/fleet/test_registration.py",
    "tests/kube/test_client.py",
    "tests/spoke/test_components.py",
)


def passes(version: str, resolution: str) -> bool:
    uv = [sys.executable, "-m", "uv", "--quiet", "--native-tls"]
    with tempfile.TemporaryDirectory() as venv:
        python = Path(venv, "bin", "python")
        install = [*uv, "pip", "install", "--compile-bytecode", "--python", str(python)]
        pytest = [str(python), "-m", "pytest", "-q", "-n", "2", "--dist", "loadfile"]
        commands = [
            [*uv, "venv", "--python", str(tool("python", version)), venv],
            # The sandbox has one version of the Kubernetes provider, and the SDK must match it.
            [*install, "--resolution", resolution, "--editable", ".[gcp,aws]", "pulumi-kubernetes==4.25.0"],
            [*install, *TEST_TOOLS],
            [*pytest, "-m", "not e2e and not soak"],
            [*pytest, *ON_THE_ENGINE],
        ]
        print(f"Python {version}, {resolution} dependencies", flush=True)
        return all(subprocess.run(command, cwd=ROOT, check=False).returncode == 0 for command in commands)


if __name__ == "__main__":
    oldest, newest = PROGRAMS["python"].versions
    sys.exit(not all([passes(oldest, "lowest-direct"), passes(newest, "highest")]))
