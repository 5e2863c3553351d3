"""Limits how many probes Argo CD works on at once, without letting slow ones hold up the rest."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Turns:
    """Argo CD has 20 workers for all its Applications, so probes take fewer.

    A turn lapses after `patience` seconds: a probe that lasts so long waits for a network, not for Argo CD.
    """

    def __init__(self, width: int = 12, patience: float = 3.0) -> None:
        self._free = threading.Semaphore(width)
        self._patience = patience

    @contextmanager
    def take(self) -> Iterator[None]:
        self._free.acquire()
        once = threading.Lock()

        def release() -> None:
            if once.acquire(blocking=False):
                self._free.release()

        timer = threading.Timer(self._patience, release)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            release()
