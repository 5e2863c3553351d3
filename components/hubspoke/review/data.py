"""Looks into and compares data that no schema has checked."""

from collections.abc import Mapping
from typing import Any


def dig(value: Any, *keys: str) -> Any:
    """A nested value, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return sorted(key for key in {*old, *new} if old.get(key) != new.get(key))
