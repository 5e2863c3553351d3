import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sandbox import Sandbox, SandboxError
from sandbox.reaper import members

# The server's child moves to a process group of its own, as Pulumi's plugins do.
SERVER = """
import os, time
if os.fork() == 0:
    os.setpgid(0, 0)
    print("ready", flush=True)
time.sleep(600)
"""

OWNER = f"""
import select, signal, sys
from sandbox import Sandbox

# A shell's background job starts with SIGINT ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
with Sandbox() as box:
    server = box.serve("server", [sys.executable, "-c", {SERVER!r}])
    box.wait("the server", server.tail)
    print(server.pid, box.root, flush=True)
    # Not input(): a signal that comes just before it blocks is handled only when it returns.
    while not select.select([sys.stdin], [], [], 0.05)[0]:
        pass
    raise RuntimeError("a failure")
"""


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL", "failure"])
def test_everything_stops_however_the_owner_ends(ending: str, pytestconfig: pytest.Config) -> None:
    with subprocess.Popen(
        [sys.executable, "-c", OWNER],
        cwd=pytestconfig.rootpath,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as owner:
        assert owner.stdin and owner.stdout
        session, root = owner.stdout.readline().split()
        assert len(members(int(session))) == 2
        if ending == "failure":
            print(file=owner.stdin, flush=True)
        else:
            owner.send_signal(signal.Signals[ending])
        assert owner.wait(60) != 0

    # Only after SIGKILL does the cleaning go on when the owner has gone.
    deadline = time.monotonic() + (60 if ending == "SIGKILL" else 0)
    while Path(root).exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert members(int(session)) == []
    assert not Path(root).exists()


def test_a_wait_ends_with_the_log_of_a_server_that_died() -> None:
    with Sandbox() as box:
        box.serve("doomed", ["sh", "-c", "echo last words >&2; exit 3"])
        with pytest.raises(SandboxError, match=r"doomed died with code 3.*\nlast words"):
            box.wait("nothing", lambda: False)


def test_a_wait_is_bounded() -> None:
    with Sandbox() as box, pytest.raises(SandboxError, match=r"Waited 0\.1 s for rain\.\nblue sky"):
        box.wait("rain", lambda: False, timeout=0.1, explain=lambda: "blue sky")


def test_children_inherit_nothing_of_the_user(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in ("KUBECONFIG", "HTTPS_PROXY", "AWS_ACCESS_KEY_ID", "HOME"):
        monkeypatch.setenv(name, "canary")
    with Sandbox() as box:
        seen = box.run(["env"]).stdout
    assert "canary" not in seen
    assert f"HOME={box.root}" in seen
    assert "AWS_EC2_METADATA_DISABLED=true" in seen
