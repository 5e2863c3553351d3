"""The cluster Secret: how a registration is written to the hub, and read back."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hubspoke.argocd import registration, stamps
from hubspoke.problems import camel, known
from hubspoke.rules import names, pem, urls

TYPE_LABEL = "argocd.argoproj.io/secret-type"
SELECTOR = f"{TYPE_LABEL}=cluster"
KEYS = ("name", "server", "config", "namespaces", "clusterResources", "project", "shard")
"""Every key that Argo CD reads."""


def default_name(key: str) -> str:
    return f"hubspoke-cluster-{names.slug(key)}"


def _set(source: Mapping[str, Any], *arguments: str) -> dict[str, Any]:
    return {camel(argument): source[argument] for argument in arguments if source.get(argument)}


def data(r: Mapping[str, Any]) -> dict[str, str]:
    """The Secret's data for a checked registration, byte for byte as Argo CD's CLI writes it."""
    config = _set(r, "username", "password", "bearer_token")
    config["tlsClientConfig"] = {
        "insecure": bool(r.get("insecure")),
        **_set(r, "server_name", "cert_data", "key_data", "ca_data"),
    }
    if aws := r.get("aws_auth_config"):
        config["awsAuthConfig"] = _set(aws, "cluster_name", "role_arn", "profile")
    if plugin := r.get("exec_provider_config"):
        config["execProviderConfig"] = _set(plugin, "command", "args", "env", "api_version", "install_hint")
    config |= _set(r, "disable_compression", "proxy_url")
    text = json.dumps(config, separators=(",", ":"), ensure_ascii=False)
    for character in "<>&\u2028\u2029":  # As Go's encoder escapes them.
        text = text.replace(character, f"\\u{ord(character):04x}")
    return {"name": r["name"], "server": r["server"], "config": text, **optional_data(r)}


def optional_data(r: Mapping[str, Any]) -> dict[str, str]:
    values = {
        "namespaces": ",".join(r.get("namespaces") or ()),
        "clusterResources": "true" if r.get("cluster_resources") else "",
        "project": r.get("project") or "",
        "shard": str(r["shard"]) if "shard" in r else "",
    }
    return {key: value for key, value in values.items() if value}


def summary(r: Mapping[str, Any]) -> dict[str, str]:
    """Annotations that say what the masked data holds, so that a preview shows what changes."""
    scope = ",".join(r.get("namespaces") or ["*"])
    if r.get("insecure"):
        tls = "insecure"
    elif known(r.get("ca_data")):
        tls = ",".join(fingerprint[:23] for fingerprint in pem.fingerprints(r["ca_data"]))
    else:
        tls = "system"
    values = {
        stamps.NAME: r["name"],
        stamps.SERVER: r["server"],
        stamps.SCOPE: scope + (" +clusterResources" if r.get("cluster_resources") else ""),
        stamps.AUTH: registration.methods(r)[0],
        stamps.TLS: tls,
        stamps.SERVER_NAME: r.get("server_name"),
        stamps.PROXY: urls.redact(r["proxy_url"]) if r.get("proxy_url") else None,
        stamps.PROJECT: r.get("project"),
        stamps.SHARD: optional_data(r).get("shard"),
    }
    return {key: value for key, value in values.items() if value}


@dataclass(frozen=True, repr=False, eq=False)
class Registered:
    """A cluster Secret as it is on the hub, whoever wrote it."""

    secret: Mapping[str, Any]

    @property
    def secret_name(self) -> str:
        return str(self.secret["metadata"]["name"])

    @property
    def labels(self) -> dict[str, str]:
        return self.secret["metadata"].get("labels") or {}

    @property
    def annotations(self) -> dict[str, str]:
        return self.secret["metadata"].get("annotations") or {}

    def value(self, key: str) -> str:
        return base64.b64decode((self.secret.get("data") or {}).get(key) or "").decode(errors="replace")

    @cached_property
    def server(self) -> str:
        return self.value("server")

    @cached_property
    def name(self) -> str:
        return self.value("name")

    @property
    def namespaces(self) -> list[str]:
        return [part.strip() for part in self.value("namespaces").split(",") if part.strip()]

    @cached_property
    def config(self) -> dict[str, Any] | None:
        """The parsed `config` key, credentials included; None if it is malformed."""
        try:
            parsed = json.loads(self.value("config") or "{}")
        except (ValueError, RecursionError):
            return None
        return parsed if isinstance(parsed, dict) else None

    @property
    def owner(self) -> str | None:
        """The stack that stamped it."""
        return self.annotations.get(stamps.OWNER)

    @property
    def key(self) -> str | None:
        return self.annotations.get(stamps.KEY)

    @property
    def released(self) -> bool:
        return stamps.RETAINED in self.annotations

    @property
    def access(self) -> dict[str, Any]:
        """What its stack last declared on the spoke."""
        try:
            parsed = json.loads(self.annotations.get(stamps.ACCESS, "{}"))
        except ValueError:
            return {}
        return parsed if isinstance(parsed, dict) else {}
