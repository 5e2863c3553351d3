"""Kubernetes label selectors, as a cluster generator applies them.

A selector is a mapping in Kubernetes' spelling (`matchLabels`), or in a component's (`match_labels`).
"""

from collections.abc import Mapping
from typing import Any

from hubspoke.argocd.cluster_secret import TYPE_LABEL
from hubspoke.problems import UNKNOWN, Problems, camel, quote
from hubspoke.rules import names

OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


def _part(selector: Mapping[str, Any], name: str) -> Any:
    return selector.get(name) or selector.get(camel(name))


def requirements(selector: Mapping[str, Any]) -> list[tuple[str, str, list[str]]]:
    """Each (key, operator, values) that must hold."""
    equal = [(key, "In", [value]) for key, value in (_part(selector, "match_labels") or {}).items()]
    rest = [(e.get("key"), e.get("operator"), e.get("values") or []) for e in _expressions(selector)]
    return [(key, operator, [*map(names.as_text, values)]) for key, operator, values in (*equal, *rest)]


def _expressions(selector: Mapping[str, Any]) -> list[Any]:
    return list(_part(selector, "match_expressions") or ())


def matches(selector: Mapping[str, Any], labels: Mapping[str, Any]) -> bool:
    """An empty selector matches everything; one with an unknown operator, nothing."""
    return all(
        {
            "In": key in labels and names.as_text(labels[key]) in values,
            "NotIn": key not in labels or names.as_text(labels[key]) not in values,
            "Exists": key in labels,
            "DoesNotExist": key not in labels,
        }.get(operator, False)
        for key, operator, values in requirements(selector)
    )


def selects_cluster(selector: Mapping[str, Any], labels: Mapping[str, Any]) -> bool:
    """As `matches`, for a spoke's own labels: its Secret also has Argo CD's."""
    return matches(selector, {**labels, TYPE_LABEL: "cluster"})


def for_clusters(selector: Mapping[str, Any]) -> dict[str, Any]:
    """A cluster generator's selector. It is never empty, since an empty one adds the hub itself."""
    equal = {key: names.as_text(value) for key, value in (_part(selector, "match_labels") or {}).items()}
    expressions = [
        {"key": key, "operator": operator, **({"values": values} if values else {})}
        for key, operator, values in requirements({"match_expressions": _expressions(selector)})
    ]
    result: dict[str, Any] = {"matchLabels": {TYPE_LABEL: "cluster", **equal}}
    return {**result, "matchExpressions": expressions} if expressions else result


def check(selector: Mapping[str, Any], at: Problems) -> None:
    equal = _part(selector, "match_labels") or {}
    names.check_labels({k: v for k, v in equal.items() if k != TYPE_LABEL}, at / "match_labels")
    for key in (key for key, value in equal.items() if value is None):
        (at / "match_labels").key(key).error(
            "this has no value, so every spoke would match it", "give it one, or remove it"
        )
    for index, expression in enumerate(_expressions(selector)):
        here = (at / "match_expressions").key(index)
        key, operator, values = (expression.get(part) for part in ("key", "operator", "values"))
        for value in [] if key in (TYPE_LABEL, UNKNOWN) else values or [""]:
            names.check_labels({key: value}, here)
        if operator not in OPERATORS:
            (here / "operator").error(f"{quote(operator)} is no operator", f"use {', '.join(OPERATORS)}")
        elif bool(values) != (operator in OPERATORS[:2]):
            (here / "values").error(
                f"{operator} takes {'no values' if values else 'at least one value'}",
                "use In or NotIn with values, and Exists or DoesNotExist without",
            )


def generates(spec: Mapping[str, Any], labels: Mapping[str, Any]) -> bool:
    """Whether an ApplicationSet makes an Application for a cluster with these labels."""
    return any(_selects(generator, labels) for generator in spec.get("generators") or ())


def _selects(generator: Mapping[str, Any], labels: Mapping[str, Any]) -> bool | None:
    """None for a generator that does not go by clusters."""
    if "clusters" in generator:
        return selects_cluster((generator["clusters"] or {}).get("selector") or {}, labels)
    # A merge makes only what its first generator does; a matrix needs both of its own.
    matrix, merge = ((generator.get(kind) or {}).get("generators") or [] for kind in ("matrix", "merge"))
    answers = [answer for part in matrix or merge[:1] if (answer := _selects(part, labels)) is not None]
    return all(answers) if answers else None
