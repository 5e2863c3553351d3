"""Checks a stack file itself: its lines, its quoting and its `secure:` marks, which a program never sees."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path as FilePath
from typing import Any

from pydantic import SecretStr

from hubspoke.config.base import SEALED, Model, plain
from hubspoke.config.checks import Checked, check_config, to_source
from hubspoke.config.models import NAMESPACE, SECTIONS, FleetConfig
from hubspoke.kube import documents, kubeconfig
from hubspoke.kube.documents import Document
from hubspoke.problems import Path, Problem, Refused, Severity, camel
from hubspoke.rules import credentials


def project_folder(file: FilePath) -> FilePath:
    """Where Pulumi runs a stack file's program, and so where its relative paths start."""
    folder = file.absolute().parent
    projects = (
        f for f in (folder, *folder.parents) if (f / "Pulumi.yaml").is_file() or (f / "Pulumi.yml").is_file()
    )
    return next(projects, folder)


def check_file(file: FilePath) -> Checked:
    """Check a stack file offline. Raises Refused only if the file cannot be opened."""
    try:
        text = documents.read_file(file)
    except Refused as refusal:
        if not file.is_file():
            raise
        return Checked(FleetConfig(), refusal.problems)
    return check_text(text, project_folder(file))


def check_text(text: str, base: FilePath | None = None) -> Checked:
    """Check a stack file's text offline. Problems come in the order of their lines."""
    try:
        document = documents.parse(text)
        raw = sections(document)
        checked = check_config(raw, offline=True, base=base)
    except Refused as refusal:
        return Checked(FleetConfig(), refusal.problems)
    checked.problems = located([*checked.problems, *file_problems(document, raw, checked.config)], document)
    return checked


def sections(document: Document) -> dict[str, Any]:
    """The `hubspoke:` keys without their prefix, with SEALED in place of each secure value."""
    config = document.data.get("config") if isinstance(document.data, dict) else None
    if not isinstance(config, dict):
        raise Refused.because(
            "config", "the file has no `config` map", "put the `hubspoke:` keys under `config:`"
        )
    ours = {key.removeprefix(NAMESPACE): _seal(v) for key, v in config.items() if key.startswith(NAMESPACE)}
    stray = [
        Problem((key,), "Pulumi would not hand this key to hubspoke", fix, line=document.line((*above, key)))
        for above, keys, fix in (
            ((), [key for key in document.data if key.startswith(NAMESPACE)], "indent it under `config:`"),
            (
                ("config",),
                [key for key in config if key in (*SECTIONS, "hubspoke") and not ours],
                "spell it like `hubspoke:hub`",
            ),
        )
        for key in keys
    ]
    if stray:
        raise Refused(stray)
    return ours


def _seal(value: Any) -> Any:
    if isinstance(value, dict):
        secure = list(value) == ["secure"] and isinstance(value["secure"], str)
        return SEALED if secure else {key: _seal(item) for key, item in value.items()}
    return [_seal(item) for item in value] if isinstance(value, list) else value


def located(problems: list[Problem], document: Document) -> list[Problem]:
    placed = (p if p.line else replace(p, line=document.line(("config", *p.path))) for p in problems)
    return sorted(dict.fromkeys(placed), key=lambda problem: problem.line or 0)


def file_problems(
    document: Document, raw: dict[str, Any], config: FleetConfig, plain_credential: Severity = "error"
) -> Iterator[Problem]:
    """What only the file shows. `raw` is its `sections`, and `config` is made from those."""
    for problem in document.repeated:
        yield replace(problem, path=problem.path[1:] if problem.path[0] == "config" else problem.path)
    in_plain_text = set()
    for path, value in _leaves(config, ()):
        path = (f"{NAMESPACE}{path[0]}", *path[1:])
        secret = isinstance(value, SecretStr)
        if value == SEALED and path[1:3] == ("install", "values"):
            cause = "Helm values are readable in state, previews and outputs"
            problem = Problem(path, cause, "keep it in a Secret that the values name")
        elif value == SEALED:
            problem = Problem(
                path,
                "only credentials are kept secret: this value will be readable in state",
                "drop `secure:`",
                "warning",
            )
        elif secret and not isinstance(plain(value), str):
            problem = Problem(path, "its value is secure", "", "unchecked")
        elif secret and _is_credential(path, plain(value), config):
            problem = to_source(
                Problem(path, "this credential is written in plain text", "", plain_credential), raw
            )
            in_plain_text.add(problem.path)
            command = f"pulumi config set --secret --path '{problem.place}'"
            problem = replace(problem, fix=f"run `{command}`, and replace the credential if it was committed")
        else:
            continue
        yield to_source(problem, raw)
    for path, read_as in document.altered.items():
        if (
            path[0] == "config"
            and len(path) > 1
            and path[1:] not in in_plain_text
            and str(path[1]).startswith(NAMESPACE)
        ):
            yield Problem(path[1:], f"unquoted, Pulumi reads this as {read_as}", "put it in quotes")


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, Model):
        value = {camel(name): item for name, item in value.__dict__.items() if item is not None}
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def _is_credential(path: Path, text: str, config: FleetConfig) -> bool:
    """Some keys take a credential only in some of their forms."""
    if path[-1] == "kubeconfig":
        return kubeconfig.is_content(text)
    if path[-1] in ("proxyUrl", "proxy"):
        return "@" in text
    if path[-3:-1] == ("execProviderConfig", "env"):
        return credentials.in_variable(str(path[-1]), text)
    if path[-3:-1] == ("execProviderConfig", "args"):
        plugin = plain(config.spokes[str(path[1])].exec_provider_config)
        return credentials.in_argument([str(argument) for argument in plugin["args"]], int(path[-1]))
    return True
