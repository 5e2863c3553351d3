"""Loopback ports that no other sandbox will pick."""

import random
import socket

# Below the ephemeral range, so that no outgoing connection takes a port while its server restarts.
_RANGE = range(12000, 32000)
_random = random.SystemRandom()


def reserve() -> socket.socket:
    """Reserve a TCP port until the returned socket closes.

    The socket holds the UDP port of the same number: a lock that every process on the machine sees, and
    that the kernel releases.
    """
    for _ in range(1000):
        address = ("127.0.0.1", _random.choice(_RANGE))
        lock = socket.socket(type=socket.SOCK_DGRAM)
        try:
            lock.bind(address)
            with socket.socket() as trial:
                trial.bind(address)
        except OSError:
            lock.close()
        else:
            return lock
    raise OSError(f"No loopback port is free between {_RANGE.start} and {_RANGE.stop}.")


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        client.settimeout(1)
        return client.connect_ex(("127.0.0.1", port)) == 0
