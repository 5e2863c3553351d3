"""The directory that holds installed programs, shared by every checkout and process of a user."""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

# Read at import: tests replace HOME and the environment later, but installers still need the user's
# proxies, certificates and Go settings, and the cache must not move.
HOST_ENV = dict(os.environ)
CACHE = Path(os.environ.get("HUBSPOKE_CACHE") or Path.home() / ".cache" / "hubspoke").absolute()


class SandboxError(RuntimeError):
    """The sandbox could not do what it was asked."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def once(name: str, fill: Callable[[Path], None]) -> Path:
    """Return the cache's directory `name`, which `fill` populates unless some process already has.

    A marker, not a rename, records completion, because conda packages embed their prefix.
    """
    directory = CACHE / "tools" / name
    marker = directory / ".complete"
    if marker.exists():
        return directory
    directory.parent.mkdir(parents=True, exist_ok=True)
    with (directory.parent / f"{name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for another process to install {name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            fill(directory)
            marker.touch()
    return directory
