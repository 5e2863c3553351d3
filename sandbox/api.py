"""A Kubernetes client for tests: dicts in, dicts out, and objects named by kind."""

import base64
import http.client
import json
import socket
import ssl
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from sandbox.tools.cache import SandboxError

Object = dict[str, Any]

# The peer is our own child on loopback, and tests give it certificates that are bad on purpose.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_TLS.check_hostname = False
_TLS.verify_mode = ssl.CERT_NONE


@dataclass(frozen=True)
class Response:
    status: int
    body: Any


class ApiError(SandboxError):
    def __init__(self, request: str, response: Response) -> None:
        message = response.body.get("message") if isinstance(response.body, dict) else response.body
        super().__init__(f"{request}: {response.status} {message}")
        self.status = response.status


def decode(secret: Object) -> dict[str, str]:
    """A Secret's data as text."""
    return {key: base64.b64decode(value).decode() for key, value in secret.get("data", {}).items()}


class Api:
    """Acts as the cluster's administrator, unless a request names another token."""

    def __init__(self, port: int, token: str) -> None:
        self.port = port
        self.token = token
        self._kinds: dict[str, tuple[str, str]] = {}

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        token: str | None = None,
        content_type: str = "application/json",
    ) -> Response:
        """Send any request. An error status is returned, not raised."""
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=_TLS, timeout=60)
        headers = {
            "Authorization": f"Bearer {self.token if token is None else token}",
            "Content-Type": content_type,
        }
        try:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        finally:
            connection.close()
        is_json = "json" in response.getheader("Content-Type", "")
        return Response(response.status, json.loads(text) if is_json else text)

    def find(self, kind: str, name: str, namespace: str | None = None) -> Object | None:
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def get(self, kind: str, name: str, namespace: str | None = None) -> Object:
        return self._call("GET", self.path(kind, name, namespace))

    def apply(self, manifest: Object, *, manager: str = "sandbox") -> Object:
        """Create or update by server-side apply, taking over fields that others own."""
        metadata = manifest["metadata"]
        path = self.path(manifest["kind"], metadata["name"], metadata.get("namespace"))
        query = urlencode({"fieldManager": manager, "force": "true"})
        return self._call("PATCH", f"{path}?{query}", manifest, "application/apply-patch+yaml")

    def patch(
        self, kind: str, name: str, namespace: str | None, patch: Object, *, manager: str = "sandbox-edit"
    ) -> Object:
        """Apply a JSON merge patch, in which None removes a key."""
        path = f"{self.path(kind, name, namespace)}?fieldManager={manager}"
        return self._call("PATCH", path, patch, "application/merge-patch+json")

    def delete(self, kind: str, name: str, namespace: str | None = None) -> None:
        """Ask for deletion, without waiting for finalizers. An absent object is no error."""
        try:
            self._call("DELETE", self.path(kind, name, namespace))
        except ApiError as error:
            if error.status != 404:
                raise

    def namespace(self, name: str) -> str:
        """Make sure that a namespace exists, and return its name."""
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        return name

    def accepts(self, token: str) -> bool:
        """Whether the token authenticates. The server remembers a good one for 10 s."""
        return self.request("GET", "/api", token=token).status == 200

    def allows(self, token: str, verb: str, resource: str, namespace: str = "", *, group: str = "") -> bool:
        """Whether RBAC lets the token's holder do this."""
        attributes = {"verb": verb, "resource": resource, "namespace": namespace, "group": group}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        response = self.request("POST", path, {"spec": {"resourceAttributes": attributes}}, token=token)
        if response.status >= 400:
            raise ApiError(f"POST {path}", response)
        return bool(response.body["status"]["allowed"])

    @contextmanager
    def watch(self, kind: str, namespace: str | None = None) -> Iterator[Sequence[Object]]:
        """Collect each change made inside the block, as `{"type": "DELETED", "object": {...}}`."""
        path = self.path(kind, None, namespace)
        version = self._call("GET", f"{path}?limit=1")["metadata"]["resourceVersion"]
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=_TLS)
        query = urlencode({"watch": "true", "resourceVersion": version, "timeoutSeconds": 86400})
        connection.request("GET", f"{path}?{query}", headers={"Authorization": f"Bearer {self.token}"})
        stream, response = connection.sock, connection.getresponse()
        if response.status != 200:
            raise ApiError(f"watch {path}", Response(response.status, response.read().decode()))
        events: list[Object] = []

        def read() -> None:
            with suppress(OSError, ValueError, http.client.HTTPException):
                for line in response:
                    events.append(json.loads(line))

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        try:
            yield events
            # Lets the last events arrive. A watch that ended early would pass for "nothing happened".
            reader.join(0.5)
            if not reader.is_alive():
                raise SandboxError(f"The watch on {path} ended early, so it may have missed events.")
        finally:
            with suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)
            reader.join()
            connection.close()

    def path(self, kind: str, name: str | None = None, namespace: str | None = None) -> str:
        if kind not in self._kinds:
            self._discover()
        if kind not in self._kinds:
            raise SandboxError(f"The cluster serves no kind {kind!r}.")
        prefix, plural = self._kinds[kind]
        return "/".join(
            [prefix, *(["namespaces", namespace] if namespace else []), plural, *([name] if name else [])]
        )

    def _discover(self) -> None:
        groups = self._call("GET", "/apis")["groups"]
        for prefix in [
            "/api/v1",
            *(f"/apis/{group['preferredVersion']['groupVersion']}" for group in groups),
        ]:
            response = self.request("GET", prefix)
            for resource in response.body["resources"] if response.status == 200 else []:
                if "/" not in resource["name"]:
                    self._kinds.setdefault(resource["kind"], (prefix, resource["name"]))

    def _call(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> Object:
        response = self.request(method, path, body, content_type=content_type)
        if response.status >= 400:
            raise ApiError(f"{method} {path}", response)
        return dict(response.body)

    def list(self, kind: str, namespace: str | None = None, *, labels: str = "") -> list[Object]:
        query = urlencode({"labelSelector": labels})
        return [*self._call("GET", f"{self.path(kind, None, namespace)}?{query}")["items"]]
