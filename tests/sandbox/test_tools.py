import io
import shlex
import socket
import tarfile
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from sandbox import Sandbox
from sandbox.process import script
from sandbox.tools import cache, go, pulumi


@pytest.fixture
def download_from(box: Sandbox, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Callable[[int], None]:
    """Give `provider()` an empty cache, a quick build, and the real `pulumi` pointed at a loopback port."""
    real = shlex.quote(str(pulumi.engine("quick")))
    monkeypatch.setattr(cache, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(pulumi, "HOST_ENV", box.env)
    monkeypatch.setattr(
        go, "build_provider", lambda directory, *_: script(directory / "pulumi-resource-kubernetes", "built")
    )

    def point(port: int) -> None:
        wrapper = script(tmp_path / "pulumi", f'exec {real} "$@" --server http://127.0.0.1:{port}')
        monkeypatch.setattr(pulumi, "engine", lambda _: wrapper)

    return point


def test_a_slow_download_of_the_provider_is_waited_for(download_from: Callable[[int], None]) -> None:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        member = tarfile.TarInfo("pulumi-resource-kubernetes")
        member.size, member.mode = len(b"downloaded"), 0o755
        tar.addfile(member, io.BytesIO(b"downloaded"))
    body = archive.getvalue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:10])
            time.sleep(pulumi._FIRST_BYTE_SECONDS + 1)
            self.wfile.write(body[10:])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        download_from(server.server_port)
        assert pulumi.provider().read_text() == "downloaded"


def test_the_provider_is_built_when_its_download_hangs(
    download_from: Callable[[int], None], monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(pulumi, "_FIRST_BYTE_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        download_from(silent.getsockname()[1])
        assert "built" in pulumi.provider().read_text()


def test_an_interrupted_install_starts_again(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(cache, "CACHE", tmp_path)

    def interrupted(directory: Path) -> None:
        (directory / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.once("thing", interrupted)
    directory = cache.once("thing", lambda directory: (directory / "whole").touch())
    assert cache.once("thing", interrupted) == directory
    assert {path.name for path in directory.iterdir()} == {"whole", ".complete"}
