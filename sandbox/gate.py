"""A TCP relay in front of a cluster: another address for it, and a place to plant network faults."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from sandbox.cluster import Cluster
from sandbox.pki import LOOPBACK


class Gate:
    """Starts open. Each change of mode cuts the connections that exist, as a real outage would."""

    def __init__(self, cluster: Cluster, address: str, port: int, name: str) -> None:
        if address not in LOOPBACK[1:]:
            raise ValueError(f"A gate listens on {LOOPBACK[1]} to {LOOPBACK[-1]}, not on {address}.")
        self.cluster = cluster
        self.address = address
        self.port = port
        self.server = f"https://{address}:{port}"
        self.name = self.context = name
        self.kubeconfig = cluster.kubeconfig_for(name, self.server)
        self.connections = 0
        """How many have been accepted, whether relayed or left hanging."""
        self._admit: Callable[[str], bool] = lambda _: True
        self._listener: socket.socket | None = None
        self._acceptor: threading.Thread | None = None
        self._sockets: set[socket.socket] = set()
        self.open()

    @property
    def connection(self) -> dict[str, str]:
        """The keys by which a stack file reaches the cluster through this gate."""
        return {"kubeconfig": str(self.kubeconfig), "context": self.context}

    def open(self) -> None:
        self.admit(lambda _: True)

    def hang(self) -> None:
        """Accept connections and never answer."""
        self.admit(lambda _: False)

    def admit(self, decide: Callable[[str], bool]) -> None:
        """Ask `decide(client_address)` about each new connection. One that it turns down hangs."""
        self._admit = decide
        self._cut()
        if self._listener is None:
            self._listener = socket.create_server((self.address, self.port), backlog=128)
            self._acceptor = threading.Thread(target=self._accept, args=(self._listener,), daemon=True)
            self._acceptor.start()

    def refuse(self) -> None:
        """Stop listening, so that clients get "connection refused"."""
        listener, self._listener = self._listener, None
        if listener and self._acceptor:
            # Closing alone would not wake the thread that is blocked in accept.
            _shut(listener)
            listener.close()
            self._acceptor.join()
        self._cut()

    def _cut(self) -> None:
        for each in list(self._sockets):
            _shut(each)

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                client, (address, _) = listener.accept()
                self.connections += 1
                self._sockets.add(client)
                threading.Thread(target=self._handle, args=(client, address), daemon=True).start()

    def _handle(self, client: socket.socket, address: str) -> None:
        with client, suppress(OSError):
            if self._admit(address):
                with socket.create_connection(("127.0.0.1", self.cluster.port)) as upstream:
                    answers = threading.Thread(target=_relay, args=(upstream, client), daemon=True)
                    answers.start()
                    _relay(client, upstream)
                    answers.join()
            else:
                while client.recv(65536):
                    pass
        self._sockets.discard(client)


def _relay(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            target.sendall(data)
    _shut(source)
    _shut(target)


def _shut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
