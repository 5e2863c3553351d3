"""Markdown on stdout, and progress on stderr."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    what: str
    ratio: float
    limit: float

    @property
    def cells(self) -> list[str]:
        verdict = "met" if self.ratio <= self.limit else "**missed**"
        return [self.what, f"{self.limit:g}", f"{self.ratio:.2f}", verdict]


def heading(title: str, text: str, *columns: str) -> None:
    print(f"\n### {title}\n\n{text}\n")
    row(columns)
    print("|---" * len(columns) + "|", flush=True)


def row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def progress(text: str) -> None:
    print(f"  {text}", file=sys.stderr, flush=True)
