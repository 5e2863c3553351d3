"""Git repositories served over HTTP on loopback, read-only."""

import base64
import gzip
import subprocess
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from sandbox.kubeconfig import to_yaml
from sandbox.process import Supervisor


@dataclass(frozen=True)
class Request:
    repository: str
    credentials: tuple[str, str] | None
    status: int


class GitServer:
    """A repository exists from its first commit. Its name may have slashes; its branch is `main`."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._repositories: dict[str, Path] = {}
        self._credentials: dict[str, tuple[str, str]] = {}
        self._lock = threading.Lock()
        self.requests: list[Request] = []
        self.port = supervisor.port()
        self.base_url = f"http://127.0.0.1:{self.port}"
        self.url = self.url_of("config")
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                owner._answer(self)

            do_POST = do_GET

            def log_message(self, format: str, *args: Any) -> None:
                """Requests are recorded, not printed."""

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def url_of(self, repository: str) -> str:
        return f"{self.base_url}/{repository}.git"

    def commit(self, files: Mapping[str, str | Mapping[str, Any] | None], repository: str = "config") -> str:
        """Write files (a dict becomes YAML, None deletes) and return the commit's id."""
        with self._lock:
            directory = self._repositories.get(repository)
            if directory is None:
                directory = self._supervisor.directory("git")
                self._git(directory, "init", "--initial-branch=main")
            for name, content in files.items():
                path = directory / name
                if content is None:
                    path.unlink()
                else:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(content if isinstance(content, str) else to_yaml(content))
                    path.chmod(0o755 if isinstance(content, str) and content.startswith("#!") else 0o644)
            self._git(directory, "add", "--all")
            self._git(directory, "commit", "--allow-empty", "--message=Change")
            self._repositories[repository] = directory
            return self._git(directory, "rev-parse", "HEAD")

    def checkout(self, repository: str = "config") -> Path:
        return self._repositories[repository]

    def require(self, repository: str, username: str, password: str) -> None:
        """Serve a repository only to these credentials."""
        self._credentials[repository] = (username, password)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _git(self, directory: Path, *arguments: str) -> str:
        identity = ["-c", "user.name=Sandbox", "-c", "user.email=sandbox@example.invalid"]
        return self._supervisor.run(["git", *identity, *arguments], cwd=directory).stdout.strip()

    def _answer(self, request: BaseHTTPRequestHandler) -> None:
        path = request.path.partition("?")[0].removesuffix("/info/refs").removesuffix("/git-upload-pack")
        repository = path.strip("/").removesuffix(".git")
        credentials = _basic_auth(request.headers.get("Authorization", ""))
        body = _body(request)
        headers, answer = {}, b""
        if self._credentials.get(repository, credentials) != credentials:
            status, headers = 401, {"WWW-Authenticate": 'Basic realm="git"'}
        elif repository not in self._repositories:
            status = 404
        else:
            advertise = request.command == "GET"
            flags = ["--advertise-refs"] if advertise else []
            command = ["git", "upload-pack", "--stateless-rpc", *flags, str(self._repositories[repository])]
            answer = subprocess.run(command, input=body, capture_output=True, env=self._supervisor.env).stdout
            if advertise:
                answer = b"001e# service=git-upload-pack\n0000" + answer
            kind = "advertisement" if advertise else "result"
            status, headers = 200, {"Content-Type": f"application/x-git-upload-pack-{kind}"}
        self.requests.append(Request(repository, credentials, status))
        request.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(answer))}.items():
            request.send_header(name, value)
        request.end_headers()
        request.wfile.write(answer)


def _basic_auth(header: str) -> tuple[str, str] | None:
    if not header.startswith("Basic "):
        return None
    username, _, password = base64.b64decode(header.removeprefix("Basic ")).decode().partition(":")
    return username, password


def _body(request: BaseHTTPRequestHandler) -> bytes:
    body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
    return gzip.decompress(body) if request.headers.get("Content-Encoding") == "gzip" else body
