"""Which Applications an ApplicationSet makes for a spoke, and where to learn of sets declared elsewhere."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hubspoke.argocd import applications, destinations, selectors, stamps
from hubspoke.argocd.cluster_secret import Registered
from hubspoke.kube import documents
from hubspoke.problems import Refused, known, quote
from hubspoke.review.data import dig
from hubspoke.review.model import SpokeState
from hubspoke.rules import pem

Spec = Mapping[str, Any]

_PARAMETER = re.compile(
    r"""\{\{-?\s*(?:index\s+\.(metadata\.labels)\s+"([^"]+)"|\.?([\w./-]+))\s*(\|\s*normalize\s*)?-?\}\}"""
)


@dataclass
class Elsewhere:
    """What a hub holds that no stack declares, such as the sets that a root Application syncs."""

    sets: dict[str, Spec] = field(default_factory=dict)
    applications: list[Mapping[str, Any]] = field(default_factory=list)

    def add(self, objects: Iterable[Any]) -> None:
        for item in objects:
            kind, name, spec = dig(item, "kind"), dig(item, "metadata", "name"), dig(item, "spec")
            if isinstance(items := dig(item, "items"), list):
                self.add(items)
            elif kind == "ApplicationSet" and isinstance(name, str) and isinstance(spec, dict):
                self.sets[name] = spec
            elif kind == "Application" and name and isinstance(dig(spec, "destination"), dict):
                self.applications.append(item)

    def made_by(self, name: str, spoke: SpokeState) -> list[str]:
        """The Applications that a set has in fact made for a spoke, where they were read."""
        facts = {"name": spoke.facts.get(stamps.NAME), "server": spoke.facts.get(stamps.SERVER)}
        cluster = Registered({"data": {key: pem.encode(text) for key, text in facts.items() if known(text)}})
        return sorted(
            application["metadata"]["name"]
            for application in destinations.targeting(self.applications, cluster)
            for owner in application["metadata"].get("ownerReferences") or ()
            if (owner.get("kind"), owner.get("name")) == ("ApplicationSet", name)
        )


def manifests(path: Path) -> Iterator[Any]:
    """The objects in a file, or in those files under a folder that are plain YAML and hold a set."""
    if not path.is_dir():
        yield from _objects(documents.read_file(path))
        return
    for file in sorted(path.rglob("*")):
        if file.suffix in (".yaml", ".yml", ".json") and file.is_file():
            try:
                if "ApplicationSet" in (text := documents.read_file(file)):
                    yield from _objects(text)
            except Refused:  # A Helm template, for one.
                continue


def _objects(text: str) -> list[Any]:
    return [documents.parse(part).data for part in re.split(r"^---(?=\s|$)", text, flags=re.MULTILINE)]


def selects(name: str, spec: Spec, spoke: SpokeState) -> bool:
    try:
        return selectors.generates(spec, spoke.labels)
    except (AttributeError, TypeError):
        cause = f"the generators of ApplicationSet {quote(name)} are malformed"
        raise Refused.because("", cause, "correct its manifest") from None


def application_name(spec: Spec, spoke: SpokeState) -> str:
    """The template's name with what the spoke supplies. Other parameters stay as they are written."""
    name = spoke.facts.get(stamps.NAME)
    name = name if known(name) else spoke.key
    values = {f"metadata.labels.{key}": str(value) for key, value in spoke.labels.items() if known(value)}
    values |= {"name": name, "nameNormalized": _normalized(name)}

    def fill(match: re.Match[str]) -> str:
        value = values.get(match[3] or f"{match[1]}.{match[2]}")
        return match[0] if value is None else _normalized(value) if match[4] else value

    return _PARAMETER.sub(fill, str(dig(spec, "template", "metadata", "name") or ""))


def _normalized(name: str) -> str:
    return re.sub(r"[^-a-z0-9.]", "-", name.lower())[:253].strip("-.")


def keeps_workloads(spec: Spec) -> bool:
    finalizers = dig(spec, "template", "metadata", "finalizers") or ()
    cascades = any(str(finalizer).startswith(applications.FINALIZER) for finalizer in finalizers)
    return dig(spec, "syncPolicy", "preserveResourcesOnDeletion") is True and not cascades
