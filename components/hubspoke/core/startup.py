"""Shortens the start of each preview and update. Nothing here changes what is declared."""

import asyncio
import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import pulumi

try:  # What Pulumi's own invokes use. It is private, so an SDK without it costs only time.
    from pulumi.runtime.sync_await import _sync_await
except ImportError:
    _sync_await = None  # type: ignore[assignment]

_PATIENCE = 1.0
"""Seconds. A parent of the user's may be waiting for a cluster."""
_TO_SEND = 0.02


@contextmanager
def without_collection() -> Iterator[None]:
    """Importing an SDK makes objects by the hundred thousand, and none is garbage."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def head_start(parents: Iterable[pulumi.Resource], then: Callable[[], object]) -> None:
    """Send these components' providers to the engine now, and after them whatever `then` declares.

    The SDK sends nothing until the program has returned, and the engine starts providers one at a time. This
    way it does so while the program still imports and declares.
    """

    async def send() -> None:
        # A failure is the SDK's to report, when the program ends.
        urns = asyncio.gather(*(parent.urn.future() for parent in parents), return_exceptions=True)
        await asyncio.wait([urns], timeout=_PATIENCE)

    if _sync_await is not None:
        _sync_await(send())
        then()
        _sync_await(asyncio.sleep(_TO_SEND))
