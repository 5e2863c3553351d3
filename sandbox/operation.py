"""One run of `pulumi`, and what its event log says that it did."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sandbox.process import CommandFailed, Process, Result

_TIMEOUT = 600.0


class Step(NamedTuple):
    op: str
    urn: str

    @property
    def type(self) -> str:
        return self.urn.split("::")[2].rpartition("$")[2]

    @property
    def name(self) -> str:
        return self.urn.split("::", 3)[3]


@dataclass(frozen=True)
class Outcome(Result):
    events: list[dict[str, Any]]

    @property
    def changes(self) -> dict[str, int]:
        """The engine's counts, such as `{"create": 5}`, without `same`. Empty means no change."""
        for event in self.events:
            if "summaryEvent" in event:
                counts = event["summaryEvent"].get("resourceChanges") or {}
                return {op: count for op, count in counts.items() if op != "same" and count}
        raise LookupError(f"Pulumi ended with no summary, so its changes are unknown:\n{self.output}")

    @property
    def steps(self) -> list[Step]:
        """Each step other than `same`, in the order begun. For a refresh, what it found changed."""
        return _steps(self.events)


class Operation:
    """A `pulumi` that is running."""

    def __init__(self, process: Process, event_log: Path) -> None:
        self.process = process
        self._event_log = event_log

    @property
    def running(self) -> bool:
        return self.process.running

    @property
    def events(self) -> list[dict[str, Any]]:
        text = self._event_log.read_text(errors="replace") if self._event_log.exists() else ""
        # What follows the last newline may be half written.
        return [json.loads(line) for line in text.split("\n")[:-1]]

    @property
    def steps(self) -> list[Step]:
        """The steps begun so far."""
        return _steps(self.events)

    def kill(self) -> Outcome:
        """Kill the engine, the program and the providers. The stack stays locked until `cancel`."""
        self.process.stop()
        return self.wait(check=False)

    def wait(self, *, check: bool = True, timeout: float = _TIMEOUT) -> Outcome:
        result = self.process.wait(timeout)
        outcome = Outcome(result.code, result.stdout, result.stderr, self.events)
        if check and outcome.code:
            raise CommandFailed(self.process.name, outcome)
        return outcome


def _steps(events: list[dict[str, Any]]) -> list[Step]:
    steps = []
    refreshing = set()
    for event in events:
        if "resourcePreEvent" in event:
            metadata = event["resourcePreEvent"]["metadata"]
            if metadata["op"] == "refresh":
                refreshing.add(metadata["urn"])
        elif "resOutputsEvent" in event and event["resOutputsEvent"]["metadata"]["urn"] in refreshing:
            metadata = event["resOutputsEvent"]["metadata"]
            refreshing.remove(metadata["urn"])
        else:
            continue
        if metadata["op"] not in ("same", "refresh"):
            steps.append(Step(metadata["op"], metadata["urn"]))
    return steps
