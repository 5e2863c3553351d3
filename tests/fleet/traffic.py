"""An ApplicationSet that deploys to every spoke while commits keep arriving."""

import itertools
import threading
from contextlib import ExitStack, contextmanager, suppress

from sandbox import ApiError, config_map
from tests.support import uid


class Traffic:
    """Deploys ConfigMap `name` to the clusters that carry the label `set: <name>`."""

    def __init__(self, argocd, git, name, namespace="default", preserve=False):
        self.argocd, self.git, self.name, self.namespace = argocd, git, name, namespace
        self.labels = {"set": name}
        self._serial = itertools.count()
        self.commit()
        argocd.application_set(
            name, repo=git.url, path=name, namespace=namespace, labels=self.labels, preserve=preserve
        )

    def commit(self):
        self.count = str(next(self._serial))
        return self.git.commit({f"{self.name}/map.yaml": config_map(self.name, count=self.count)})

    def applications(self):
        found = self.argocd.cluster.list("Application", self.argocd.namespace)
        return {a["metadata"]["name"]: uid(a) for a in found if a["metadata"]["name"].startswith(self.name)}

    def reaches(self, name, cluster):
        """A new commit arrives on a spoke. Returns the workload's UID."""
        if f"{self.name}-{name}" not in self.applications():
            # A set that heard of the cluster before Argo CD's cache did would try again in three minutes.
            again = {"metadata": {"annotations": {"argocd.argoproj.io/application-set-refresh": "true"}}}
            self.argocd.cluster.patch("ApplicationSet", self.name, self.argocd.namespace, again)
        self.argocd.wait_synced(f"{self.name}-{name}", self.commit())
        workload = cluster.get("ConfigMap", self.name, self.namespace)
        assert workload["data"] == {"count": self.count}
        return uid(workload)

    @contextmanager
    def flowing(self):
        stop = threading.Event()

        def run():
            while not stop.wait(2):
                self.commit()
                for application in self.applications():
                    with suppress(ApiError):
                        self.argocd.refresh(application)

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    @contextmanager
    def undisturbed(self):
        """No cluster Secret is deleted, no Application made anew and no sync failed inside the block."""
        hub, namespace = self.argocd.cluster, self.argocd.namespace
        before = self.applications()
        assert before
        with ExitStack() as stack:
            secrets = stack.enter_context(hub.watch("Secret", namespace))
            applications = stack.enter_context(hub.watch("Application", namespace))
            stack.enter_context(self.flowing())
            yield
        assert "DELETED" not in [event["type"] for event in secrets]
        assert self.applications() == before
        ours = [event["object"] for event in applications if event["object"]["metadata"]["name"] in before]
        syncs = [a["status"]["operationState"] for a in ours if "operationState" in a.get("status", {})]
        assert syncs
        assert not [s for s in syncs if s["phase"] in ("Failed", "Error") or s.get("retryCount")]
