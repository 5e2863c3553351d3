"""The one place where values for the argo-cd Helm chart are merged."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hubspoke.problems import UNKNOWN, Path, Problems, known, quote
from hubspoke.rules import names

Values = dict[str, Any]
Source = tuple[str, Mapping[str, Any]]

USER = "your values"
BUILD_OPTIONS = "kustomize.buildOptions"
COMPONENTS = ("controller", "server", "repoServer", "applicationSet")
MASK = "[secret]"

_HOSTS = ("configs", "ssh", "extraHosts")
_CREDENTIAL_PATH = re.compile(
    r"configs/secret/(\w+Secret(?<!createSecret)|bitbucketUUID|argocdServerAdminPassword|extra/.*|azureDevops/password)"
    r"|configs/(repositories|credentialTemplates|clusterCredentials)/.*/"
    r"(password|bearerToken|\w*PrivateKey|tlsClientCertKey|keyData|gcpServiceAccountKey|\w*ClientSecret)"
    r"|externalRedis/password|notifications/secret/items/.*|\w+/certificateSecret/key"
    r"|extraObjects/\d+/stringData/.*"
)
_CREDENTIAL_TEXT = re.compile(
    r"PRIVATE KEY-----|AGE-SECRET-KEY-1|://[^/\s:@]*:[^/\s@$]+@|\b(clientSecret|bindPW): *[\"']?[^\s\"'$]"
)
_CREDENTIAL_VARIABLE = re.compile(r"(SECRET|TOKEN|PASSWORD|SECRET_ACCESS_KEY|AGE_KEY)$")


def get(values: Any, *path: str) -> Any:
    for key in path:
        values = values.get(key) if isinstance(values, Mapping) else None
    return values


def flags(text: str) -> list[str]:
    """Each flag with its argument, such as `--load-restrictor LoadRestrictionsNone`."""
    return [flag for flag in re.split(r" (?=-)", " ".join(text.split())) if flag]


def parse_flag(flag: str) -> tuple[str, str]:
    name, _, value = flag.replace("=", " ", 1).partition(" ")
    return name, value or "true"


def item_key(field: str, item: Any) -> Any:
    """What makes two items of a list the same one, as Kubernetes sees it."""
    key = "mountPath" if field.lower().endswith("volumemounts") else "name"
    return (key, item[key]) if isinstance(item, Mapping) and key in item else item


def merge(sources: Iterable[Source], at: Problems) -> Values:
    """Maps merge, lists are appended, flags and host keys are united. Any other difference is an error."""
    merged: Values = _merge((), [(name, values) for name, values in sources if known(values)], at) or {}
    return merged


def _merge(path: Path, given: list[tuple[str, Any]], at: Problems) -> Any:
    if not given:
        return None
    found = [value for _, value in given]
    if all(isinstance(value, Mapping) for value in found):
        keys = sorted({key for value in found for key in value}, key=str)
        return {
            key: _merge((*path, key), [(name, v[key]) for name, v in given if key in v], at.key(key))
            for key in keys
        }
    if len(given) == 1:
        return copy.deepcopy(found[0])
    if any(value is UNKNOWN for value in found):
        return UNKNOWN
    if all(isinstance(value, list | tuple) for value in found):
        return _unite(given, lambda item: item_key(str(path[-1]), item), lambda item: item, at)
    if all(isinstance(value, str) for value in found):
        if path[:2] == ("configs", "cm") and str(path[-1]).startswith(BUILD_OPTIONS):
            lists = [(name, flags(value)) for name, value in given]
            return " ".join(_unite(lists, lambda flag: parse_flag(flag)[0], parse_flag, at))
        if path == _HOSTS:
            lines = dict.fromkeys(line for value in found for line in value.splitlines() if line.strip())
            return "".join(f"{line}\n" for line in lines)
    for name, value in given[1:]:
        if names.as_text(value) != names.as_text(found[0]):
            _conflict("this", given[0][0], name, at)
    return copy.deepcopy(found[0])


def _unite(given: list[tuple[str, Any]], key: Any, meaning: Any, at: Problems) -> list[Any]:
    """A source may repeat itself, as in `[--flag, a, --flag, b]`; only other sources' items are compared."""
    united: list[tuple[str, Any]] = []
    for name, items in given:
        earlier = [*united]
        for item in items:
            # Bare words are arguments, whose meaning depends on their neighbours.
            positional = isinstance(item, str) and key(item) is item and not item.startswith("-")
            twins = [] if positional else [(by, other) for by, other in earlier if key(other) == key(item)]
            if not twins:
                united.append((name, copy.deepcopy(item)))
            elif all(meaning(other) != meaning(item) for _, other in twins):
                what = key(item)
                _conflict(quote(what[1] if isinstance(what, tuple) else what), twins[0][0], name, at)
    return [item for _, item in united]


def _conflict(what: str, first: str, second: str, at: Problems) -> None:
    at.error(f"{what} is set differently by {first} and by {second}", "set it in one place only")


def hub_values(respect_rbac: Any, shards: int | None) -> list[Source]:
    """What the hub's own settings contribute."""
    sources: list[Source] = []
    if respect_rbac:
        mode = "normal" if respect_rbac is True else respect_rbac
        sources.append(("respectRBAC", {"configs": {"cm": {"resource.respectRBAC": mode}}}))
    if shards is not None:
        sources.append(("shards", {"controller": {"replicas": shards}}))
    return sources


def assemble(contributions: Iterable[Source], own: Mapping[str, Any], at: Problems) -> Values:
    """hubspoke's contributions and the user's `own` values, as the chart should get them."""
    contributions = list(contributions)
    ours = merge(contributions, Problems())
    _check_effect(ours, own, at)
    sources = [(USER, own), *contributions]
    # An Application that pins a kustomize version gets only that version's options.
    options, settings = get(ours, "configs", "cm", BUILD_OPTIONS), get(own, "configs", "cm")
    for key in settings if options and isinstance(settings, Mapping) else ():
        if version := re.fullmatch(r"kustomize\.(?:path|version)\.(.+)", str(key)):
            sources.append(("ksops", {"configs": {"cm": {f"{BUILD_OPTIONS}.{version[1]}": options}}}))
    # A pod gets its cloud identity when it starts, and the chart does not restart it for a new one.
    for component in COMPONENTS:
        if known(identity := get(ours, component, "serviceAccount", "annotations")):
            mark = names.digest({key: str(value) for key, value in identity.items()})
            sources.append(("hubspoke", {component: {"podAnnotations": {names.PREFIX + "identity": mark}}}))
    return merge(sources, at)


def _check_effect(ours: Values, own: Mapping[str, Any], at: Problems) -> None:
    """Refuse values that conflict with no key of ours, and yet would void one."""
    parts = [("configs", name) for name in ("cm", "params", "ssh", "tls")]
    for top, part in [*parts, *((component, "serviceAccount") for component in COMPONENTS)]:
        if get(ours, top, part) and get(own, top, part, "create") is False:
            at.key(top).key(part).key("create").error(
                f"the chart would then drop what hubspoke sets under {top}.{part}", "remove it"
            )
    if isinstance(get(own, "configs", "cm", "kustomize"), Mapping):
        at.key("configs").key("cm").key("kustomize").error(
            "argocd-cm's keys are flat", f"write the key with its dots, like {BUILD_OPTIONS}"
        )


def _credentials(value: Any, path: Path) -> Iterator[Path]:
    if isinstance(value, Mapping):
        variable = _CREDENTIAL_VARIABLE.search(str(value.get("name"))) and path[-2:-1] in [
            ("env",),
            ("extraEnv",),
        ]
        for key, item in value.items():
            inline = (variable and key == "value") or (value.get("kind") == "Secret" and key == "data")
            yield from [(*path, key)] if inline and item else _credentials(item, (*path, key))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _credentials(item, (*path, index))
    elif value and (
        value == MASK
        or _CREDENTIAL_PATH.fullmatch("/".join(map(str, path)))
        or _CREDENTIAL_TEXT.search(str(value))
    ):
        yield path


def masked(values: Mapping[str, Any]) -> Values:
    """A copy with MASK for each credential, which `check_no_credentials` still refuses."""
    result = copy.deepcopy(dict(values))
    for *above, last in _credentials(values, ()):
        holder: Any = result
        for part in above:
            holder = holder[part]
        holder[last] = MASK
    return result


def check_no_credentials(values: Mapping[str, Any], at: Problems) -> None:
    for path in _credentials(values, ()):
        Problems((*at.path, *path), at.spelling, at.found).error(
            "this is a credential, and Helm values are readable in state, previews and outputs",
            "keep it in a Secret that the values name; git credentials go under `repositories`",
        )
