"""Ends process sessions. Run as a script, it cleans up after a sandbox whose owner was killed outright."""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress

import psutil


def members(session: int) -> list[int]:
    """The living processes of a session."""
    found = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
    return found


def end(session: int) -> None:
    """Kill a session. A process group is not enough: Pulumi gives each plugin a group of its own."""
    deadline = time.monotonic() + 30
    while (pids := members(session)) and time.monotonic() < deadline:
        # The leader goes first, so that it has no time to react to the death of its children.
        for pid in sorted(pids, key=lambda pid: pid != session):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def _main(directory: str) -> None:
    sessions: set[int] = set()
    # The pipe closes however the owner ends.
    for line in sys.stdin:
        (sessions.add if line[0] == "+" else sessions.discard)(int(line[1:]))
    for session in sessions:
        end(session)
    shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    _main(sys.argv[1])
