"""Changing a list of ranges that others write too, as GKE's and EKS's allow-lists are.

Both clouds replace the list whole. So a writer loops: read, `plan`, write `Plan.write`, until that is None.
"""

import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from hubspoke.problems import Refused, listing
from hubspoke.rules import cidrs

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    """The next write to a list."""

    write: list[str] | None
    """The whole list to send, with the others' entries in their order and spelling. None: send nothing."""
    added: list[str]
    """What this write adds. Only these become ours: an entry that was already there never does."""
    removed: list[str]
    """What this write removes."""
    owned: list[str]
    """What is ours once the write has passed."""
    stranded: list[str]
    """Ours and unwanted, but left in place, since a list is never emptied."""


def spelled(cidr: str) -> str:
    """One spelling for comparing entries. Another writer's text that is no range stays as it is."""
    try:
        return str(cidrs.network(cidr))
    except ValueError:
        return cidr


def missing(live: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """The wanted ranges that have no entry. A wider entry does not count, as its owner may remove it."""
    present = set(map(spelled, live))
    return [cidr for cidr in cidrs.ordered(wanted) if cidr not in present]


def plan(
    live: Sequence[str], wanted: Iterable[str], owned: Iterable[str], *, limit: int, place: str = ""
) -> Plan:
    """The next write. Additions come first, and removals in a write of their own after them.

    Only a list too full for that swaps both at once. Raises Refused, at `place`, if there is no room at all.
    """
    wanted = cidrs.ordered(wanted)
    ours = set(map(spelled, owned)) & set(map(spelled, live))
    added, unwanted = missing(live, wanted), ours - set(wanted)
    removed = set() if added and len(live) + len(added) <= limit else unwanted
    result = [*(cidr for cidr in live if spelled(cidr) not in removed), *added]
    if added and len(result) > limit:
        raise Refused.because(
            place,
            f"the allow-list holds {len(live)} of at most {limit} ranges: no room for {listing(added)}",
            "remove ranges that are out of use, or give the hub fewer and wider ones",
        )
    stranded = [] if result else cidrs.ordered(removed)[:1]
    if stranded:
        removed = removed - set(stranded)
        result = [cidr for cidr in live if spelled(cidr) not in removed]
    return Plan(
        write=result if added or removed else None,
        added=added,
        removed=cidrs.ordered(removed),
        owned=cidrs.ordered((ours - removed).union(added)),
        stranded=stranded,
    )


class Again(Exception):
    """An attempt that may pass later, as when the cluster is busy. The text says why."""


@dataclass(frozen=True)
class Patience:
    """How long to keep trying, in seconds. An upgrade can keep a cluster busy for most of an hour."""

    timeout: float = 3600
    first: float = 0.25
    longest: float = 20
    sleep: Callable[[float], None] = time.sleep
    clock: Callable[[], float] = time.monotonic

    def pauses(self) -> Iterator[float]:
        """Doubling, with jitter, so that two writers that collided do not collide again."""
        pause = self.first
        while True:
            yield pause * random.uniform(0.5, 1)
            pause = min(pause * 2, self.longest)

    def until(self, attempt: Callable[[], T], place: str, fix: str) -> T:
        """The result of the first attempt that does not raise `Again`. Raises Refused when time is up."""
        deadline, pauses = self.clock() + self.timeout, self.pauses()
        while True:
            try:
                return attempt()
            except Again as again:
                cause = str(again)
            left = deadline - self.clock()
            if left <= 0:
                raise Refused.because(place, f"gave up after {self.timeout:g} s: {cause}", fix)
            self.sleep(min(next(pauses), left))
