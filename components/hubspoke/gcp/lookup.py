"""Looks things up for a component: at once for a plain name, and when it resolves for an Output."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import pulumi

from hubspoke import extras
from hubspoke.core import inputs
from hubspoke.gcp.cluster import Cluster
from hubspoke.problems import Problem, Problems, Refused, printable
from hubspoke.rules import gke


def describe(path: Any, at: Problems) -> Cluster | None:
    """The cluster's facts; None after reporting why there are none."""
    # Not at the top: Google's client cannot share a process with Pulumi's schema analyzer, as both define
    # google.rpc.Status.
    with inputs.refusing(), extras.needed("gcp"):
        from hubspoke.gcp import inspect

    mistakes = Problems(at.path, at.spelling)
    gke.check_path(path, mistakes)
    at.found.extend(mistakes.found)
    try:
        return None if mistakes.found else inspect.describe(path)
    except Refused as refusal:
        for problem in refusal.problems:
            at.error(f"{problem.place}: {problem.cause}", problem.fix)
        return None


def examine(path: pulumi.Input[str], at: Problems, rule: Callable[[Cluster, Problems], Any]) -> Any:
    """The result of `rule(cluster, at)`, as an Output if `path` is one. Stops the program on errors."""

    def run(resolved: Any) -> Any:
        found = Problems(at.path, at.spelling)
        cluster = describe(resolved, found)
        result = rule(cluster, found) if cluster else None
        if inputs.is_pending(path) and pulumi.runtime.is_dry_run() and any(found.of("error")):
            # This program may be about to create the cluster, or to change the very setting.
            for problem in found.found:
                pulumi.log.warn(f"unless this update changes it: {problem}")
            return pulumi.UNKNOWN
        inputs.report(found)
        return result

    return then(run, path)


@dataclass(frozen=True)
class Asker:
    """Calls pulumi-gcp's functions for a component, and refuses a failure at `at`, with `fix`."""

    parent: pulumi.Resource
    at: Problems
    fix: str
    waits: Any = None
    """The component's `depends_on`."""

    def ask(self, token: str, result: type, args: Mapping[str, Any], what: str) -> pulumi.Output[Any]:
        settings: dict[str, Any] = {"parent": self.parent, "version": metadata.version("pulumi_gcp")}
        if self.waits or inputs.has_pending(args):
            # Only this form waits for resources that are yet to be made. Its failure cannot be caught.
            later = pulumi.InvokeOutputOptions(depends_on=self.waits, **settings)
            return pulumi.runtime.invoke_output(token, args, later, result)

        async def call() -> Any:
            try:
                return await pulumi.runtime.invoke_async(
                    token, args, pulumi.InvokeOptions(**settings), result
                )
            except Exception as error:  # The SDK raises nothing narrower.
                raise unreadable(what, error, self.fix, self.at) from None

        return inputs.lift(None).apply(lambda _: call())


def unreadable(what: str, error: Exception, fix: str, at: Problems) -> pulumi.RunError:
    """A provider's failure, as the error that Pulumi prints without a traceback."""
    said = printable(" ".join(str(error).split()))
    return pulumi.RunError(str(Problem(at.path, f"Pulumi could not read {what}: {said}", fix)))


def then(function: Callable[..., Any], *values: Any) -> Any:
    """`function(*values)`, as an Output only if a value is one: a plain result can be checked earlier."""
    if not inputs.has_pending(values):
        return function(*values)
    return pulumi.Output.all(*values).apply(lambda resolved: function(*resolved))


def after(value: Any, *checks: Any) -> pulumi.Output[Any]:
    """A value that is held back until the checks have passed."""
    return pulumi.Output.all(value, *checks).apply(lambda resolved: resolved[0])
