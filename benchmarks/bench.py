"""The clusters that every contender works on."""

import itertools
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from benchmarks.measure import Cost, measure
from sandbox import Cluster, Gate, Sandbox, SandboxError, Stack, decode

HUBSPOKE = [sys.executable, "-m", "hubspoke"]
MAX_SPOKES = 79
"""The sandbox's certificates name 127.0.0.2 to 127.0.0.80."""

_ON_SPOKE = (
    "/api/v1/namespaces/kube-system/secrets",
    "/api/v1/namespaces/kube-system/serviceaccounts",
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
    "/apis/rbac.authorization.k8s.io/v1/clusterroles",
)


class Bench:
    """A hub, and one more API server that stands for every spoke under an address for each."""

    def __init__(self, box: Sandbox) -> None:
        self.box = box
        self._gates: list[Gate] = []
        self._serial = itertools.count()

    @cached_property
    def _clusters(self) -> list[Cluster]:
        clusters = self.box.clusters("hub", "spoke")
        self.box.argocd(clusters[0], components=()).stop()  # For its CRDs.
        return clusters

    @property
    def hub(self) -> Cluster:
        return self._clusters[0]

    @property
    def spoke(self) -> Cluster:
        return self._clusters[1]

    def gates(self, count: int) -> list[Gate]:
        for index in range(len(self._gates), count):
            self._gates.append(self.box.gate(self.spoke, f"127.0.0.{index + 2}", name=f"spoke-{index}"))
        return self._gates[:count]

    @contextmanager
    def fresh(self) -> Iterator[str]:
        """A new name, which is also a namespace on the hub. Sweeping up is quicker than a destroy."""
        name = f"run-{next(self._serial)}"
        self.hub.namespace(name)
        yield name
        for at in _ON_SPOKE:
            self.spoke.request("DELETE", f"{at}?labelSelector=app.kubernetes.io/managed-by%3Dhubspoke")
        self.hub.request("DELETE", f"/api/v1/namespaces/{name}/secrets")

    def hub_entry(self, name: str) -> dict[str, Any]:
        return {"name": name, "namespace": name, "allowLoopback": True, **self.hub.connection}

    def stack(self, config: dict[str, Any], **options: Any) -> Stack:
        stack = self.box.stack(config, **options)
        stack.env.pop("GOGC", None)  # The tests trade memory for time, which users do not.
        stack.initialize()
        return stack

    def pulumi(self, stack: Stack, *arguments: str) -> tuple[Cost, str]:
        return measure(self.box, [stack.pulumi, *arguments], env=stack.env, cwd=stack.directory)

    def confirm(self, namespace: str, count: int) -> None:
        """That the hub holds a working token for each spoke: no contender is timed for less."""
        secrets = self.hub.list("Secret", namespace, labels="argocd.argoproj.io/secret-type=cluster")
        tokens = [json.loads(decode(secret)["config"])["bearerToken"] for secret in secrets]
        if len(tokens) != count or not all(map(self.spoke.accepts, tokens)):
            raise SandboxError(f"{namespace} should hold {count} working registrations.")
