"""The command run in this process, and stack files and repositories to run it on."""

import contextlib
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from unittest import mock

from hubspoke.cli import main

HUB = {"name": "central", "kubeconfig": "absent", "context": "hub"}
SECURE = {"secure": "v1:sealed"}


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def hubspoke(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    argv = ["hubspoke", *map(str, arguments)]
    with (
        mock.patch.object(sys, "argv", argv),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            return Ran(stop.code or 0, out.buffer.getvalue().decode(), err.getvalue())


def managed(context="edge", **more):
    return {"kubeconfig": "absent", "context": context, **more}


def supplied(host="vendor", **more):
    return {"server": f"https://{host}.example", "bearerToken": SECURE, **more}


def application(labels, **more):
    where = {"repoUrl": "https://git.example/config.git", "path": "app", "namespace": "shop"}
    return {**where, "selector": {"matchLabels": labels}, **more}


def write_stack(folder, stack, spokes=None, hub=None, **sections):
    sections = {"hub": {**HUB, **(hub or {})}, "spokes": spokes or {}, **sections}
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"Pulumi.{stack}.yaml"
    file.write_text(json.dumps({"config": {f"hubspoke:{k}": v for k, v in sections.items()}}, indent=1))
    return file


def git(folder, *arguments):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *author, "-C", folder, *arguments], text=True).strip()


def commit(folder):
    if not (folder / ".git").exists():
        git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", "change")
    return git(folder, "rev-parse", "HEAD")


def project(folder):
    """Returns where its stack files go."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "Pulumi.yaml").write_text("name: fleet\nruntime: python\nstackConfigDir: stacks\n")
    (folder / "__main__.py").write_text("")
    return folder / "stacks"


def told(ran):
    """A JSON report's lines by spoke, each danger marked with its kind."""
    lines = {}
    for change in ran.json["changes"]:
        mark = f"[{change['danger']}] " if change["danger"] else ""
        lines.setdefault(change["spoke"], []).append(mark + change["text"])
    return lines
