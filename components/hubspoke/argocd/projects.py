"""AppProjects whose destinations come from the spokes that they select. `given` has `ProjectArgs`' names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hubspoke.argocd import repositories, repository_secret, selectors
from hubspoke.problems import Problems, known, nearest, quote
from hubspoke.rules import names

_OWN_FIELDS = ("description", "destinations", "sourceRepos")
_GLOB_PART = re.compile(r"\\.|\*\*|\[[^][]+\]|.", re.DOTALL)


@dataclass(frozen=True)
class Cluster:
    """A spoke, as far as projects and ApplicationSets care."""

    key: str | None
    """None for one that another stack or a person registered."""
    name: str
    server: str
    labels: Mapping[str, Any]
    namespaces: Sequence[str] | None = None


def selects(given: Mapping[str, Any], cluster: Cluster) -> bool:
    selector = given.get("selector")
    named = (cluster.key or cluster.name) in (given.get("spokes") or ())
    return named or (selector is not None and selectors.selects_cluster(selector, cluster.labels))


def _fits(pattern: str, text: str, character: str = ".") -> bool:
    """Argo CD's globs, where a leading `!` negates. `*` and `?` stand for `character`, and `**` for any."""
    if pattern.startswith("!"):
        return not _fits(pattern[1:], text, character)
    wild = {"**": ".*", "*": f"{character}*", "?": character, "{": "(?:", "}": ")"}
    regex, depth = "", 0
    for part in _GLOB_PART.findall(pattern):
        depth += (part == "{") - (part == "}")
        if part.startswith("[") and len(part) > 1:
            regex += "[^" + part[2:] if part[1] == "!" else part
        else:
            regex += "|" if part == "," and depth else wild.get(part) or re.escape(part[-1])
    try:
        return pattern == "*" or re.fullmatch(regex, text) is not None
    except re.error:
        return False


def namespaces_on(given: Mapping[str, Any], cluster: Cluster) -> list[str]:
    """The project's namespaces, as far as the hub may use them on that spoke."""
    wanted = given.get("namespaces") or ["*"]
    if not cluster.namespaces:
        return sorted(set(wanted))
    return sorted(name for name in cluster.namespaces if any(_fits(p, name) for p in wanted))


def permits(given: Mapping[str, Any], cluster: Cluster, namespace: str) -> bool:
    """As Argo CD matches `destinations`: one that denies beats all that allow."""
    allowed = selects(given, cluster) and any(_fits(p, namespace) for p in namespaces_on(given, cluster))
    for destination in given.get("destinations") or ():
        server, name, space = (destination.get(key) or "" for key in ("server", "name", "namespace"))
        by_server = bool(server) and _fits(server, cluster.server)
        by_name, inside = bool(name) and _fits(name, cluster.name), _fits(space, namespace)
        if inside and (by_server or by_name):
            allowed = True
        elif (
            (name.startswith("!") and not by_name)
            or (server.startswith("!") and inside)
            or (space.startswith("!") and by_server)
        ):
            return False
    return allowed


def permits_source(patterns: Iterable[str], url: str) -> bool:
    """As Argo CD matches `sourceRepos`: `*` stops at a slash unless it stands alone, and `**` does not."""

    def fits(pattern: str) -> bool:
        return _fits(repositories.normalize(pattern) or pattern, repositories.normalize(url) or url, "[^/]")

    patterns = list(patterns)
    denied = [fits(pattern[1:]) for pattern in patterns if pattern.startswith("!")]
    return not any(denied) and (bool(denied) or any(map(fits, patterns)))


def spec(given: Mapping[str, Any], clusters: Iterable[Cluster]) -> dict[str, Any]:
    # Argo CD reads a server as a glob, in which an IPv6 address's brackets would be a character class.
    pairs = {
        (re.sub(r"([][{}*?\\])", r"\\\1", cluster.server.rstrip("/")), namespace)
        for cluster in clusters
        if selects(given, cluster)
        for namespace in namespaces_on(given, cluster)
    }
    destinations = [{"server": server, "namespace": namespace} for server, namespace in sorted(pairs)]
    return {
        **(given.get("spec") or {}),
        **({"description": given["description"]} if given.get("description") else {}),
        "sourceRepos": list(given["source_repos"]),
        "destinations": [*destinations, *(given.get("destinations") or ())],
    }


def check(given: Mapping[str, Any], at: Problems) -> None:
    if given.get("selector") is not None:
        selectors.check(given["selector"], at / "selector")
    elif not given.get("spokes") and not given.get("destinations"):
        at.error("the project has nowhere to deploy", "set `selector` or `spokes`; `selector: {}` takes all")
    if not given.get("source_repos"):
        (at / "source_repos").error("the project has no repository", "list URLs or patterns; '*' allows any")
    for index, url in enumerate(given.get("source_repos") or ()):
        # In a pattern, `?` is a wildcard.
        if known(url) and ("@" in url or re.search(r"\?\w+=", url)):
            repository_secret.check_bare(url.lstrip("!"), (at / "source_repos").key(index))
    if given.get("namespaces") is not None and not given["namespaces"]:
        (at / "namespaces").error("the list is empty", "list some, or leave the key out for each spoke's own")
    for index, namespace in enumerate(given.get("namespaces") or ()):
        if known(namespace) and not names.is_dns_label(namespace.replace("*", "x")):
            names.check_dns_label(namespace, (at / "namespaces").key(index))
    for index, destination in enumerate(given.get("destinations") or ()):
        if not (destination.get("server") or destination.get("name")):
            (at / "destinations").key(index).error("this names no cluster", "set `server` or `name`")
    for field in _OWN_FIELDS:
        if field in (given.get("spec") or {}):
            (at / "spec").key(field).error("this has a key of its own", "move it out of `spec`")


def check_selection(
    given: Mapping[str, Any], clusters: Sequence[Cluster], absent: Iterable[str], at: Problems
) -> None:
    """`clusters` are all that the hub will have; the keys in `absent` may be named all the same."""
    present = [*(cluster.key or cluster.name for cluster in clusters), *absent]
    for index, spoke in enumerate(given.get("spokes") or ()):
        if spoke not in present:
            near = nearest(spoke, present)
            (at / "spokes").key(index).error(
                f"neither this stack nor the hub has a spoke {quote(spoke)}",
                f"did you mean {quote(near)}?" if near else "register it first, or remove it here",
            )
