"""The wall time and peak memory of a command with all its descendants."""

import statistics
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from sandbox import CommandFailed, Sandbox, reaper
from sandbox.process import Command

_SAMPLE_EVERY = 0.1


@dataclass(frozen=True)
class Cost:
    seconds: float
    mib: float
    providers: int = 0
    """The most Kubernetes providers that ran at once."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mib:,.0f} MiB"


def median(costs: Iterable[Cost]) -> Cost:
    runs = list(costs)
    return Cost(
        statistics.median(run.seconds for run in runs),
        statistics.median(run.mib for run in runs),
        max(run.providers for run in runs),
    )


def in_turn(costs: Iterable[Cost]) -> Cost:
    """Commands that ran one after another."""
    steps = list(costs)
    return Cost(sum(s.seconds for s in steps), max(s.mib for s in steps), max(s.providers for s in steps))


def measure(
    box: Sandbox, command: Command, *, env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> tuple[Cost, str]:
    """Its cost and its output. A command that fails raises, so that no failure passes for a fast run."""
    started = sampled = time.perf_counter()
    process = box.spawn(command, env=env, cwd=cwd)
    peak = providers = 0
    while process.running:
        if time.perf_counter() >= sampled:
            memory, count = _sample(process.pid)
            peak, providers = max(peak, memory), max(providers, count)
            sampled = time.perf_counter() + _SAMPLE_EVERY
        time.sleep(0.01)
    seconds = time.perf_counter() - started
    result = process.wait()
    if result.code:
        raise CommandFailed(process.name, result)
    return Cost(seconds, peak / 2**20, providers), result.stdout


def _sample(session: int) -> tuple[int, int]:
    """Each process's private memory, and each program's code once.

    A sum of RSS would count one provider's code fifty times, and reading PSS would skew the times.
    """
    private, providers = 0, 0
    shared: dict[str, int] = {}
    for pid in reaper.members(session):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            memory, program = process.memory_info(), process.exe()
            private += memory.rss - memory.shared
            shared[program] = max(shared.get(program, 0), memory.shared)
            providers += "-kubernetes" in Path(program).name
    return private + sum(shared.values()), providers
