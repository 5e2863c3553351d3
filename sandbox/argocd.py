"""Argo CD as plain processes, against one namespace of a cluster."""

import http.client
import json
import os
import secrets
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from sandbox import kubeconfig, manifests
from sandbox.api import Object, decode
from sandbox.cluster import Cluster
from sandbox.ports import is_listening
from sandbox.process import TIMEOUT, Process, Result, Supervisor, script
from sandbox.tools import tool

Component = Literal["repo-server", "application-controller", "applicationset-controller", "server"]
CONTROLLERS: tuple[Component, ...] = ("repo-server", "application-controller", "applicationset-controller")


class ArgoCD:
    def __init__(
        self,
        supervisor: Supervisor,
        cluster: Cluster,
        namespace: str,
        components: Sequence[Component],
        env: Mapping[str, str],
        path: Sequence[Path],
        settings: Mapping[str, str],
    ) -> None:
        self.cluster = cluster
        self.namespace = namespace
        self.components = [*components]
        self.env = dict(env)
        """Read at each start, as is `path`."""
        self.path = [*path]
        self.directory = supervisor.directory("argocd")
        self.kubeconfig = self.directory / "kubeconfig"
        """An administrator's, with Argo CD's namespace as its default."""
        self._supervisor = supervisor
        self._settings = dict(settings)
        self._processes: dict[str, Process] = {}
        self._ports = {name: supervisor.port() for name in ("redis", *CONTROLLERS, "server")}
        self.address = f"127.0.0.1:{self._ports['server']}"
        self._session: str | None = None
        for name in ("bin", "tmp", "tls", "ssh", "gpg", "plugins"):
            (self.directory / name).mkdir()
        # A symbolic link would inherit the caller's ARGOCD_BINARY_NAME and start a second controller.
        script(
            self.directory / "bin" / "argocd-k8s-auth",
            f'ARGOCD_BINARY_NAME=argocd-k8s-auth exec {shlex.quote(str(tool("argocd")))} "$@"',
        )
        # git runs `argocd` to ask for a repository's password.
        for name in ("argocd", "kustomize", "helm"):
            (self.directory / "bin" / name).symlink_to(tool(name))

    def hub(self, name: str = "central", **more: Any) -> dict[str, Any]:
        """The `hub` of a stack file that points here."""
        return {
            "name": name,
            **self.cluster.connection,
            "namespace": self.namespace,
            "allowLoopback": True,
            **more,
        }

    def start(self, *components: Component) -> None:
        """Start these components, or else all of this instance's. It also installs what the cluster lacks."""
        self._install()
        self.components += [name for name in components if name not in self.components]
        names: list[str] = ["redis", *(components or self.components)]
        for name in names:
            if name not in self._processes or self._processes[name].stopped:
                self._processes[name] = self._supervisor.serve(
                    f"{name} ({self.namespace})", self._command(name), env=self._environment(name)
                )
        for name in names:
            self._wait_for(name)

    def stop(self, *components: Component) -> None:
        """Stop these components, or else everything, Redis and its caches included."""
        for name, process in reversed(self._processes.items()):
            if name in components or not components:
                process.stop()

    def log(self, component: Component) -> str:
        return self._processes[component].log.read_text(errors="replace")

    def configure(self, settings: Mapping[str, str | None]) -> None:
        """Change keys of `argocd-cm`. None removes one."""
        self.cluster.patch("ConfigMap", "argocd-cm", self.namespace, {"data": dict(settings)})

    def cluster_secrets(self) -> dict[str, Object]:
        """The cluster Secrets, by the name that Argo CD shows."""
        found = self.cluster.list("Secret", self.namespace, labels="argocd.argoproj.io/secret-type=cluster")
        return {decode(secret).get("name", ""): secret for secret in found}

    def application(
        self,
        name: str,
        *,
        repo: str,
        path: str,
        destination: str,
        namespace: str = "default",
        project: str = "default",
        automated: bool = True,
    ) -> Object:
        """Create an Application. `destination` is a cluster's name or URL."""
        spec = manifests.application_spec(repo, path, destination, namespace, project, automated)
        return self.cluster.apply(manifests.custom("Application", name, self.namespace, spec))

    def application_set(
        self,
        name: str,
        *,
        repo: str,
        path: str,
        namespace: str = "default",
        labels: Mapping[str, str] | None = None,
        preserve: bool = False,
    ) -> Object:
        """Generate an Application `<name>-<cluster>` for each registered cluster that has these labels."""
        # Without a selector, the generator would include the hub itself.
        selector = {"matchLabels": {"argocd.argoproj.io/secret-type": "cluster", **(labels or {})}}
        application = manifests.application_spec(repo, path, "", namespace, "default", automated=True)
        application["destination"] = {"server": "{{server}}", "namespace": namespace}
        spec = {
            "generators": [{"clusters": {"selector": selector}}],
            "template": {"metadata": {"name": name + "-{{nameNormalized}}"}, "spec": application},
            "syncPolicy": {"preserveResourcesOnDeletion": preserve},
        }
        return self.cluster.apply(manifests.custom("ApplicationSet", name, self.namespace, spec))

    def refresh(self, name: str, *, hard: bool = False) -> None:
        """Make Argo CD look at git now, as a webhook would. It polls only every few minutes."""
        annotations = {"argocd.argoproj.io/refresh": "hard" if hard else "normal"}
        self.cluster.patch("Application", name, self.namespace, {"metadata": {"annotations": annotations}})

    def wait_synced(self, name: str, revision: str | None = None, *, timeout: float = TIMEOUT) -> Object:
        """Wait until an Application exists and is Synced, at `revision` if given. It asks for refreshes."""
        polls = 0

        def synced() -> Object | None:
            nonlocal polls
            application = self.cluster.find("Application", name, self.namespace)
            if application is None:
                return None
            sync = application.get("status", {}).get("sync", {})
            if sync.get("status") == "Synced" and revision in (None, sync.get("revision")):
                return None if "operation" in application else application
            if polls % 12 == 0:
                self.refresh(name)
            polls += 1
            return None

        def explain() -> str:
            application = self.cluster.find("Application", name, self.namespace)
            return json.dumps(application.get("status"), indent=2) if application else "It does not exist."

        return self._supervisor.wait(f"Application {name} to sync", synced, timeout=timeout, explain=explain)

    def cli(
        self,
        *arguments: str,
        version: str | None = None,
        env: Mapping[str, str] | None = None,
        check: bool = True,
    ) -> Result:
        """Run `argocd` as its admin. The first command that needs the API server starts it."""
        session = {"KUBECONFIG": str(self.kubeconfig)} if arguments[:1] == ("admin",) else self.login()
        return self._supervisor.run(
            [tool("argocd", version), *arguments], env={**session, **(env or {})}, check=check
        )

    def login(self) -> dict[str, str]:
        """Start the API server if need be, and return the environment in which `argocd` talks to it."""
        if "server" not in self._processes or self._processes["server"].stopped:
            self.start("server")
            self._session = None
        if self._session is None:
            self._session = self._supervisor.wait(
                "a session on Argo CD", self._new_session, explain=self._processes["server"].tail
            )
        return {
            "ARGOCD_SERVER": self.address,
            "ARGOCD_AUTH_TOKEN": self._session,
            "ARGOCD_OPTS": "--plaintext",
            "KUBECONFIG": str(self.kubeconfig),
        }

    def _new_session(self) -> str | None:
        secret = self.cluster.find("Secret", "argocd-initial-admin-secret", self.namespace)
        if secret is None:
            return None
        connection = http.client.HTTPConnection(self.address, timeout=60)
        try:
            body = json.dumps({"username": "admin", "password": decode(secret)["password"]})
            connection.request("POST", "/api/v1/session", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return str(json.load(response)["token"]) if response.status == 200 else None
        except (OSError, http.client.HTTPException):
            return None
        finally:
            connection.close()

    def _install(self) -> None:
        cluster, namespace = self.cluster, self.namespace
        entry = kubeconfig.entry(cluster.server, cluster.ca_pem, cluster.token, namespace)
        kubeconfig.write(self.kubeconfig, {cluster.context: entry})
        if cluster.find("Secret", "argocd-secret", namespace):
            return
        for kind in manifests.KINDS:
            cluster.apply(manifests.crd(kind))

        def served() -> bool:
            response = cluster.request("GET", f"/apis/{manifests.GROUP}/v1alpha1")
            return response.status == 200 and {r["kind"] for r in response.body["resources"]} >= {
                *manifests.KINDS
            }

        self._supervisor.wait("Argo CD's CRDs", served)
        cluster.namespace(namespace)
        cluster.apply(manifests.default_project(namespace))
        cluster.apply(manifests.settings("ConfigMap", "argocd-cm", namespace, self._settings))
        cluster.apply(manifests.settings("ConfigMap", "argocd-rbac-cm", namespace, {}))
        cluster.apply(
            manifests.settings(
                "Secret", "argocd-secret", namespace, {"server.secretkey": secrets.token_hex(16)}
            )
        )

    def _wait_for(self, name: str) -> None:
        port = self._ports[name]
        self._supervisor.wait(
            f"Argo CD's {name}", lambda: is_listening(port), explain=self._processes[name].tail
        )

    def _environment(self, name: str) -> dict[str, str]:
        path = [*self.path, self.directory / "bin", self._supervisor.env["PATH"]]
        return {
            "PATH": os.pathsep.join(map(str, path)),
            "TMPDIR": f"{self.directory}/tmp",
            "KUBECONFIG": str(self.kubeconfig),
            "ARGOCD_BINARY_NAME": f"argocd-{name}",
            "ARGOCD_FAKE_IN_CLUSTER": "true",
            "ARGOCD_GPG_ENABLED": "false",
            # A killed repo-server leaves its socket behind.
            "ARGOCD_ASK_PASS_SOCK": f"{self.directory}/ask-{secrets.token_hex(4)}.sock",
            "ARGOCD_PLUGINSOCKFILEPATH": f"{self.directory}/plugins",
            "ARGOCD_TLS_DATA_PATH": f"{self.directory}/tls",
            "ARGOCD_SSH_DATA_PATH": f"{self.directory}/ssh",
            "ARGOCD_GPG_DATA_PATH": f"{self.directory}/gpg",
            "ARGOCD_APP_CONF_PATH": str(self.directory),
            **self.env,
        }

    def _command(self, name: str) -> list[str]:
        port, spare = self._ports[name], self._supervisor.port
        if name == "redis":
            return [str(tool("redis-server")), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        redis = f"--redis=127.0.0.1:{self._ports['redis']}"
        repo_server = f"127.0.0.1:{self._ports['repo-server']}"
        client = [
            f"--kubeconfig={self.kubeconfig}",
            f"--namespace={self.namespace}",
            "--repo-server-plaintext",
        ]
        listen = ["--address=127.0.0.1", f"--port={port}", "--metrics-address=127.0.0.1"]
        if name == "repo-server":
            flags = [*listen, f"--metrics-port={spare()}", redis, "--disable-tls"]
        elif name == "application-controller":
            flags = [*client, redis, f"--repo-server={repo_server}", f"--metrics-port={port}"]
        elif name == "applicationset-controller":
            flags = [
                *client,
                f"--argocd-repo-server={repo_server}",
                f"--probe-addr=127.0.0.1:{port}",
                f"--metrics-addr=127.0.0.1:{spare()}",
                f"--webhook-addr=127.0.0.1:{spare()}",
            ]
        else:
            flags = [
                *client,
                *listen,
                f"--metrics-port={spare()}",
                redis,
                f"--repo-server={repo_server}",
                "--insecure",
            ]
        return [str(tool("argocd")), *flags]
