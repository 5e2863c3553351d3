"""The dynamic resource that patches an Argo CD that is installed elsewhere.

Pulumi's own `Patch` resources delete the fields that they set, and so lose what was there before. Here
the way back is an annotation, written in the same request as the change, so that it survives a killed
update and a renamed resource.
"""

import copy
import json
from collections.abc import Collection
from typing import Any

from pulumi import dynamic

from hubspoke.argocd import network_policy, patching
from hubspoke.dynamic import Props
from hubspoke.kube.client import Client, Json, KubeError, operators_route, path, reach
from hubspoke.problems import Problems, quote

_ATTEMPTS = 5


def find(client: Client, namespace: str, target: Json) -> list[tuple[str, Json]]:
    """A target's live objects, each with its path."""
    if target["resource"] != "workloads":
        at = path(target["resource"], namespace, target["name"])
        return [(at, live)] if (live := client.get(at)) else []
    label = f"{network_policy.NAME_LABEL}={target['name']}"
    return [
        (path(kind, namespace, live["metadata"]["name"], "apps/v1"), live)
        for kind in ("deployments", "statefulsets")
        for live in client.list(path(kind, namespace, api="apps/v1"), labelSelector=label)
    ]


def _record(live: Json) -> Json:
    try:
        record = json.loads(live["metadata"]["annotations"][patching.RECORD])
    except (KeyError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


def _is_own(record: Json, props: Props) -> bool:
    return record.get("holder") == props["holder"] and record.get("owner") in props["owners"]


def check(found: list[tuple[str, Json]], target: Json, owners: Collection[str], at: Problems) -> None:
    what = f"{target['resource'].removesuffix('s')} {quote(target['name'])}"
    if len(found) != 1:
        at.error(
            f"Argo CD's namespace has {'more than one' if found else 'no'} {what} to patch",
            "check the hub's `namespace`, or leave this part out and apply the exported values yourself",
        )
    elif (owner := _record(found[0][1]).get("owner")) and owner not in owners:
        at.error(f"{what} is patched by stack {quote(owner)}", "patch Argo CD from one stack only")


def lacks(live: Json, target: Json) -> bool:
    return bool(patching.apply(copy.deepcopy(live), target["edits"]))


def _write(props: Props, target: Json, *, remove: bool) -> None:
    client = reach(props["hub"])
    with operators_route(client, "the hub"):
        for attempt in range(1, _ATTEMPTS + 1):
            found, at = find(client, props["namespace"], target), Problems()
            if remove:  # After a rename, the record is the new resource's.
                found = [item for item in found if _is_own(_record(item[1]), props)]
            else:
                check(found, target, props["owners"], at)
                at.raise_errors()
            try:
                for where, live in found:
                    _change(live, props, None if remove else target["edits"])
                    client.request("PUT", where, live, fieldManager="hubspoke")
                return
            except KubeError as error:
                if error.status != 409 or attempt == _ATTEMPTS:
                    raise


def _change(live: Json, props: Props, edits: list[Json] | None) -> None:
    patching.undo(live, _record(live).get("changes") or [])
    annotations = live["metadata"].setdefault("annotations", {})
    annotations.pop(patching.RECORD, None)
    if edits is not None:
        record = {"owner": props["owner"], "holder": props["holder"], "changes": patching.apply(live, edits)}
        annotations[patching.RECORD] = json.dumps(record, separators=(",", ":"))


def _targets(props: Props) -> list[Json]:
    # As text, since Pulumi would hand every number back as a float.
    targets: list[Json] = json.loads(props["targets"])
    return targets


class _Patch(dynamic.ResourceProvider):
    def diff(self, _id: str, _olds: Props, _news: Props) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=_olds != _news)

    def create(self, props: Props) -> dynamic.CreateResult:
        for target in _targets(props):
            _write(props, target, remove=False)
        return dynamic.CreateResult(props["holder"], props)

    def read(self, id_: str, props: Props) -> dynamic.ReadResult:
        client = reach(props["hub"])
        with operators_route(client, "the hub"):
            reverted = any(
                lacks(live, target)
                for target in _targets(props)
                for _, live in find(client, props["namespace"], target)
            )
        return dynamic.ReadResult(id_, {**props, "reverted": reverted})

    def update(self, _id: str, _olds: Props, _news: Props) -> dynamic.UpdateResult:
        def place(props: Props, target: Json) -> tuple[Any, ...]:
            return props["namespace"], target["resource"], target["name"]

        self.create(_news)
        kept = {place(_news, target) for target in _targets(_news)}
        for target in _targets(_olds):
            if place(_olds, target) not in kept:
                _write({**_olds, "hub": _news["hub"]}, target, remove=True)
        return dynamic.UpdateResult(_news)

    def delete(self, _id: str, _props: Props) -> None:
        for target in _targets(_props):
            _write(_props, target, remove=True)


PROVIDER = _Patch()
