"""Where a Pulumi project keeps its stack files. It loads no model, so that `hubspoke affected` is quick."""

import re
from collections.abc import Iterable
from pathlib import Path

from hubspoke.kube import documents
from hubspoke.problems import Refused, quote

# Pulumi's own rule for a stack's name, so that the name is safe in a CI matrix.
_STACK_FILE = re.compile(r"Pulumi\.([A-Za-z0-9_.-]{1,100})(?<!\.deploy)\.ya?ml")
PROJECT_FILES = ("Pulumi.yaml", "Pulumi.yml")

HUB_WIDE_SETTINGS = ("install", "ksops", "networkPolicy")
HUB_WIDE_SECTIONS = ("repositories", "credentials", "projects", "applications")
"""With the settings under `hub` above, what only one of a hub's stacks may declare."""


def is_stack_file(path: Path) -> bool:
    return _STACK_FILE.fullmatch(path.name) is not None


def stack_name(path: Path) -> str:
    match = _STACK_FILE.fullmatch(path.name)
    return match[1] if match else path.stem


def is_ours(text: str) -> bool:
    """A project may also have stacks that are not a fleet's."""
    return "hubspoke:" in text


def stacks_folder(folder: Path) -> Path:
    """A project's `stackConfigDir`; any other folder is taken to hold stack files itself."""
    for name in PROJECT_FILES:
        if (folder / name).is_file():
            project = documents.parse(documents.read_file(folder / name)).data
            return folder / str((isinstance(project, dict) and project.get("stackConfigDir")) or "")
    return folder


def find(paths: Iterable[Path] | None, *, required: bool = True) -> list[Path]:
    """The stack files that these files, folders or projects stand for. None means this folder."""
    found: dict[Path, Path] = {}
    for path in paths or [Path()]:
        files = _within(stacks_folder(path)) if path.is_dir() else [path]
        if required and not files:
            raise Refused.because(
                "",
                f"{quote(path)} has no Pulumi.<stack>.yaml with `hubspoke:` keys",
                "name a stack file, its folder or its Pulumi project; `hubspoke init` starts one",
            )
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _within(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.glob("Pulumi.*")) if is_stack_file(file) and _may_be_ours(file)]


def _may_be_ours(file: Path) -> bool:
    try:
        return is_ours(documents.read_file(file))
    except Refused:
        return True  # Its check will say what is wrong with it.
