"""Applies Helm values to the objects of an Argo CD that is installed elsewhere, and takes them back.

An edit is a dict: `op`, the `path` of a field, and a `value`. `set` replaces the field, `items` adds to a
list, `flags` to a command line and `lines` to a text. Applying one returns what is needed to undo it.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hubspoke.argocd import network_policy
from hubspoke.argocd import values as helm_values
from hubspoke.argocd.values import get
from hubspoke.problems import Problems, quote
from hubspoke.rules import names

Json = dict[str, Any]

RECORD = names.PREFIX + "patched"
"""The annotation that says who patched an object, and how to undo that."""

_CONFIG_MAPS = {
    "settings": "argocd-cm",
    "knownHosts": "argocd-ssh-known-hosts-cm",
    "certificates": "argocd-tls-certs-cm",
}
_WORKLOADS = {
    "controller": network_policy.CONTROLLER,
    "server": network_policy.SERVER,
    "repoServer": network_policy.REPO_SERVER,
    "applicationSet": network_policy.APPLICATION_SET,
}
PARTS = (*_CONFIG_MAPS, "serviceAccounts", *_WORKLOADS)

_POD = ("spec", "template", "spec")
_POD_LISTS = ("volumes", "initContainers")
"""Volumes come first, so that they are taken back after what mounts them."""
_CONTAINER_LISTS = ("volumeMounts", "env", "envFrom")


def check_parts(parts: Iterable[Any], at: Problems) -> None:
    for index, part in enumerate(parts):
        if part not in PARTS:
            at.key(index).error(f"there is no part {quote(part)}", f"use {', '.join(PARTS)}")


def _edit(op: str, path: Iterable[str], value: Any) -> Json:
    return {"op": op, "path": [*path], "value": value}


def _each(mapping: Any, *path: str) -> list[Json]:
    return [_edit("set", (*path, key), names.as_text(value)) for key, value in (mapping or {}).items()]


def targets(part: str, values: Mapping[str, Any]) -> list[Json]:
    """The objects that a part changes: each a `resource`, `name` and `edits`.

    A `workloads` resource is the Deployment or StatefulSet with that name as its name label.
    """
    if part == "serviceAccounts":
        accounts = {
            pod: get(values, component, "serviceAccount") or {} for component, pod in _WORKLOADS.items()
        }
        found = [
            ("serviceaccounts", a.get("name") or pod, _each(a.get("annotations"), "metadata", "annotations"))
            for pod, a in accounts.items()
        ]
    elif part in _WORKLOADS:
        found = [("workloads", _WORKLOADS[part], [*_workload_edits(part, values.get(part) or {})])]
    else:
        found = [("configmaps", _CONFIG_MAPS[part], _settings_edits(part, values.get("configs")))]
    return [{"resource": resource, "name": name, "edits": edits} for resource, name, edits in found if edits]


def _settings_edits(part: str, configs: Any) -> list[Json]:
    if part == "knownHosts":
        hosts = get(configs, "ssh", "extraHosts")
        return [_edit("lines", ("data", "ssh_known_hosts"), hosts)] if hosts else []
    if part == "certificates":
        return [{**edit, "op": "block"} for edit in _each(get(configs, "tls", "certificates"), "data")]
    return [
        {**edit, "op": "flags"} if edit["path"][1].startswith(helm_values.BUILD_OPTIONS) else edit
        for edit in _each(get(configs, "cm"), "data")
    ]


def _workload_edits(part: str, values: Mapping[str, Any]) -> Iterator[Json]:
    for field in (*_POD_LISTS, *_CONTAINER_LISTS):
        holder = _POD if field in _POD_LISTS else (*_POD, "containers", _WORKLOADS[part])
        items = [*(values.get(field) or ()), *(values.get(f"extra{field[0].upper()}{field[1:]}") or ())]
        if field == "env" and part == "controller" and "replicas" in values:
            items.append({"name": "ARGOCD_CONTROLLER_REPLICAS", "value": names.as_text(values["replicas"])})
        if items:
            yield _edit("items", (*holder, field), items)
    if "replicas" in values:
        yield _edit("set", ("spec", "replicas"), int(values["replicas"]))
    yield from _each(values.get("podAnnotations"), "spec", "template", "metadata", "annotations")


def _holder(live: Json, path: list[Any]) -> Any:
    node: Any = live
    for step in path[:-1]:
        node = _container(node, step) if isinstance(node, list) else node.setdefault(step, {})
    return node


def _container(containers: list[Json], name: str) -> Json:
    """Argo CD's own, as its manifests or its chart name it. A sidecar may stand before it."""
    return next(
        (c for c in containers if c.get("name") in (name, name.removeprefix("argocd-"))), containers[0]
    )


def _is_mounted(volume: Json, pod: Json) -> bool:
    containers = (*pod["containers"], *(pod.get("initContainers") or ()))
    return any(mount["name"] == volume["name"] for c in containers for mount in c.get("volumeMounts") or ())


def _within(wanted: Any, live: Any) -> bool:
    """Equal but for the defaults that the API server fills in."""
    if isinstance(wanted, Mapping) and isinstance(live, Mapping):
        return all(_within(value, live.get(key)) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(live, list):
        return len(wanted) == len(live) and all(map(_within, wanted, live))
    return bool(wanted == live)


def _parts(op: str, value: Any) -> list[Any]:
    if op == "flags":
        return helm_values.flags(value or "")
    return (value or "").splitlines() if op == "lines" else list(value or ())


def _whole(op: str, parts: list[Any]) -> Any:
    return {"flags": " ".join, "lines": lambda lines: "".join(f"{x}\n" for x in lines)}.get(op, list)(parts)


def _key(op: str, field: str, part: Any) -> Any:
    return helm_values.parse_flag(part)[0] if op == "flags" else helm_values.item_key(field, part)


def apply(live: Json, edits: Iterable[Json]) -> list[Json]:
    """Change `live`, and return the changes. What is already as wanted is the user's, and is not recorded."""
    changes = []
    for edit in edits:
        op, path, value = edit["op"], edit["path"], copy.deepcopy(edit["value"])
        holder, field = _holder(live, path), path[-1]
        before = holder.get(field)
        if op == "block":  # A host's CAs: ours go after the user's.
            if value.strip() not in (before or ""):
                added = ("\n" if before and not before.endswith("\n") else "") + value
                holder[field] = (before or "") + added
                changes.append({"op": op, "path": path, "now": added})
        elif op == "set":
            if before != value:
                holder[field] = value
                changes.append({"op": op, "path": path, "now": value, "before": before})
        else:
            parts = _parts(op, before)
            for part in _parts(op, value):
                keys = [_key(op, field, present) for present in parts]
                index = keys.index(key) if (key := _key(op, field, part)) in keys else len(parts)
                if index == len(parts) or not _within(part, parts[index]):
                    was = parts[index] if index < len(parts) else None
                    changes.append({"op": op, "path": path, "now": part, "before": was})
                    parts[index : index + 1] = [part]
                    holder[field] = _whole(op, parts)
    return changes


def undo(live: Json, changes: list[Json]) -> None:
    """Take back each change that still stands. What the user has changed since stays."""
    for change in reversed(changes):
        op, path, now, before = change["op"], change["path"], change["now"], change.get("before")
        holder, field = _holder(live, path), path[-1]
        current = holder.get(field)
        if op == "block":
            result = (current or "").replace(now, "", 1) or None
        elif op == "set":
            result = before if current == now else current
        else:
            parts = _parts(op, current)
            index = next((n for n, part in enumerate(parts) if _within(now, part)), None)
            if index is None or (field == "volumes" and before is None and _is_mounted(now, holder)):
                continue
            parts[index : index + 1] = [] if before is None else [before]
            result = _whole(op, parts) or None
        holder.pop(field, None) if result is None else holder.update({field: result})
