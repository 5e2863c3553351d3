"""Starts, watches and stops the sandbox's processes."""

import itertools
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from sandbox import environment, ports, reaper
from sandbox.tools.cache import SandboxError

T = TypeVar("T")
Command = Sequence[str | Path]

# Far above any normal wait: it is reached only on failure, and a CI machine may be very busy.
TIMEOUT = 300.0
"""Longer than the three minutes after which an ApplicationSet retries a cluster that it did not know yet."""


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


class CommandFailed(SandboxError):
    def __init__(self, name: str, result: Result) -> None:
        super().__init__(f"`{name}` exited with code {result.code}:\n{result.output}")
        self.result = result


class Process:
    """A child that leads a session of its own, so that all its descendants can be found."""

    def __init__(
        self,
        name: str,
        child: "subprocess.Popen[bytes]",
        log: Path,
        errors: Path,
        forget: Callable[[int], None],
    ) -> None:
        self.name = name
        self.pid = child.pid
        self.log = log
        self.stopped = False
        self._errors = errors
        self._child = child
        self._forget = forget

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def tail(self, lines: int = 30) -> str:
        text = "".join(path.read_text(errors="replace") for path in dict.fromkeys((self.log, self._errors)))
        return "\n".join(line[:500] for line in text.splitlines()[-lines:])

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def stop(self) -> None:
        """Kill it and its descendants. Nothing here has state that a graceful stop would save."""
        if not self.stopped:
            self.stopped = True
            reaper.end(self.pid)
            self._child.wait()
            self._forget(self.pid)

    def wait(self, timeout: float = TIMEOUT) -> Result:
        try:
            self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise SandboxError(f"`{self.name}` did not end in {timeout:.0f} s:\n{self.tail()}") from None
        finally:
            self.stop()
        errors = "" if self._errors == self.log else self._errors.read_text(errors="replace")
        return Result(self._child.returncode, self.log.read_text(errors="replace"), errors)


class Supervisor:
    """Owns a temporary directory, ports and processes, until `close`."""

    def __init__(self) -> None:
        # Not under TMPDIR, which can be too long for the Unix sockets that Argo CD makes here.
        self.root = Path(tempfile.mkdtemp(prefix="hubspoke-", dir="/tmp")).resolve()
        self.cleanup = ExitStack()
        """Closed with the sandbox."""
        self._servers: list[Process] = []
        self._processes: dict[int, Process] = {}
        self._serial = itertools.count(1)
        self._lock = threading.RLock()
        self._closed = False
        self._logs = self.directory("logs")
        self.env = environment.scrubbed(self.directory("home"), self.directory("tmp"), self.port())
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", reaper.__file__, self.root],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            env=self.env,
            start_new_session=True,
        )

    def directory(self, name: str) -> Path:
        """Make a new, empty directory."""
        path = self.root / f"{name}-{next(self._serial)}"
        path.mkdir()
        return path

    def port(self) -> int:
        """Reserve a loopback port, on which nothing listens yet."""
        return int(self.cleanup.enter_context(ports.reserve()).getsockname()[1])

    def serve(
        self, name: str, command: Command, *, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> Process:
        """Start a process that should live until it is stopped. If it dies, waits fail with its log."""
        process = self._start(name, command, env, cwd, merge=True)
        self._servers.append(process)
        return process

    def spawn(
        self,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        stdin: str = "",
    ) -> Process:
        """Start a process that is expected to end."""
        name = shlex.join([Path(command[0]).name, *map(str, command[1:3])])
        return self._start(name, command, env, cwd, merge=False, stdin=stdin)

    def run(
        self,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        stdin: str = "",
        check: bool = True,
        timeout: float = TIMEOUT,
    ) -> Result:
        """Run a command to its end in the scrubbed environment, plus `env`."""
        process = self.spawn(command, env=env, cwd=cwd, stdin=stdin)
        result = process.wait(timeout)
        if check and result.code:
            raise CommandFailed(process.name, result)
        return result

    def wait(
        self,
        what: str,
        condition: Callable[[], T | None],
        *,
        timeout: float = TIMEOUT,
        explain: Callable[[], str] | None = None,
    ) -> T:
        """Poll until `condition` returns something true, and return that."""
        deadline = time.monotonic() + timeout
        pause = 0.05
        while not (value := condition()):
            self.check()
            if time.monotonic() > deadline:
                detail = f"\n{explain()}" if explain else ""
                raise SandboxError(f"Waited {timeout:g} s for {what}.{detail}")
            time.sleep(pause)
            pause = min(pause * 1.3, 0.3)
        return value

    def check(self) -> None:
        """Raise, once for each, if a server has died."""
        if self._closed:
            raise SandboxError("The sandbox is closed.")
        for process in list(self._servers):
            if not process.running and not process.stopped:
                code = process.wait().code
                raise SandboxError(f"{process.name} died with code {code}. Its log ends:\n{process.tail()}")

    def logs(self, lines: int = 8) -> str:
        """The end of each running server's log."""
        return "\n".join(f"--- {p.name}\n{p.tail(lines)}" for p in self._servers if not p.stopped)

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
        try:
            for process in reversed(list(self._processes.values())):
                process.stop()
            self.cleanup.close()
        finally:
            assert self._reaper.stdin
            with self._lock:
                self._reaper.stdin.close()
            self._reaper.wait()

    def _start(
        self,
        name: str,
        command: Command,
        env: Mapping[str, str] | None,
        cwd: Path | None,
        *,
        merge: bool,
        stdin: str = "",
    ) -> Process:
        log = self._logs / f"{next(self._serial)}-{name.split()[0]}.log"
        errors = log if merge else log.with_suffix(".err")
        with self._lock:
            if self._closed:
                raise SandboxError("The sandbox is closed.")
            with (
                log.open("ab") as out,
                errors.open("ab") as err,
                tempfile.TemporaryFile(dir=self._logs) as source,
            ):
                source.write(stdin.encode())
                source.seek(0)
                child = subprocess.Popen(
                    command,
                    stdin=source,
                    stdout=out,
                    stderr=err,
                    env={**self.env, **(env or {})},
                    cwd=cwd or self.root,
                    start_new_session=True,
                )
            self._tell(f"+{child.pid}")
            process = self._processes[child.pid] = Process(name, child, log, errors, self._forget)
        return process

    def _forget(self, pid: int) -> None:
        self._processes.pop(pid, None)
        self._tell(f"-{pid}")

    def _tell(self, line: str) -> None:
        with self._lock:
            if self._reaper.stdin and not self._reaper.stdin.closed:
                self._reaper.stdin.write(f"{line}\n".encode())


def script(path: Path, body: str) -> Path:
    """Write an executable shell script."""
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path
