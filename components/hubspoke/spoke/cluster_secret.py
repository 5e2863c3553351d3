"""A spoke's registration on the hub."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

from hubspoke.argocd import cluster_secret, destinations, ownership, registration, stamps
from hubspoke.argocd.bridge import with_bridge
from hubspoke.core import inputs, options
from hubspoke.dynamic import Provider
from hubspoke.kube.client import path
from hubspoke.kube.survey import Survey
from hubspoke.problems import UNKNOWN, Problems, quote
from hubspoke.rules import durations, names, pem, urls
from hubspoke.spoke.args import ClusterSecretArgs, LifecycleArgs, RegistrationArgs

FIELDS = (*RegistrationArgs.__annotations__, "namespaces", "cluster_resources", "secret_name")
_CREDENTIALS = (
    "bearer_token",
    "cert_data",
    "key_data",
    "username",
    "password",
    "exec_provider_config",
    "aws_auth_config",
)


class Handover(pulumi.dynamic.Resource, module="hubspoke", name="Handover"):
    """What follows a write of the hub's Secret, and guards its deletion. See `handover.py`."""


def identity(name: str, args: LifecycleArgs) -> tuple[str, list[str], pulumi.ResourceOptions]:
    """A spoke's key, its former keys, and the options that follow from them, `retain` and `offline`."""
    key, former = args.get("key") or name, list(args.get("former_keys") or ())
    prefix = name.removesuffix(key)
    return (
        key,
        former,
        options.lifecycle(
            former_names=[prefix + old for old in former if old != key and name.endswith(key)],
            retain=bool(args.get("retain")),
            offline=bool(args.get("offline")),
        ),
    )


@pulumi.type_token("hubspoke:index:ClusterSecret")
class ClusterSecret(pulumi.ComponentResource):
    """The Secret by which Argo CD knows a cluster. An update never deletes it."""

    secret: k8s.core.v1.Secret
    """The Secret on the hub."""
    server: pulumi.Output[str]
    """The server as registered, for Applications and AppProjects to name."""
    cluster_name: pulumi.Output[str]
    """The name shown in Argo CD."""
    labels: pulumi.Output[dict[str, str]]
    """The labels that selectors see."""

    def __init__(
        self,
        name: str,
        args: ClusterSecretArgs,
        opts: pulumi.ResourceOptions | None = None,
        *,
        notes: Mapping[str, pulumi.Input[str]] | None = None,
    ) -> None:
        """`notes` are annotations in which `Spoke` records what it declared on the spoke."""
        inputs.check_args(args, ClusterSecretArgs, Problems((name,)))
        self._hub = hub = args["hub"]
        self._key, self._former, lifecycle = identity(name, args)
        at = hub.problems(self._key)
        self._token = args.get("token")
        self._access = self._token.access if self._token else args.get("access")
        recorded = hub.recorded([self._key, *self._former])
        self.secret_name = args.get("secret_name") or (
            recorded.secret_name if recorded else cluster_secret.default_name(self._key)
        )
        given = self._registration(args, at)
        durations.check_duration(args.get("verify_timeout"), at / "verify_timeout")
        whole = inputs.checked(given, at, self._check)
        # The public part must stay readable in a preview that does not know the credential yet.
        hidden = {argument: UNKNOWN for argument in _CREDENTIALS if argument in given}
        public = whole
        if inputs.has_pending([given[argument] for argument in hidden]):
            public = inputs.checked(given | hidden, hub.problems(self._key), self._check_quietly)
        super().__init__(
            "hubspoke:index:ClusterSecret", name, None, lifecycle.merge(opts or pulumi.ResourceOptions())
        )
        self._aliased = bool(self._former or (opts and opts.aliases))
        claimed = hub.look(self._claim, [public, self.urn])
        self.server = claimed["server"]
        self.cluster_name = public["name"]
        self.labels = public.apply(lambda r: r.get("labels", {}))
        retained = {stamps.RETAINED: "true"} if args.get("retain") or (opts and opts.retain_on_delete) else {}
        data = pulumi.Output.all(whole, self.server).apply(
            lambda both: cluster_secret.data({**both[0], "server": both[1]})
        )
        annotations = claimed.apply(lambda c: {**c["annotations"], **retained, **(notes or {})})
        waits = [*(args.get("after") or ()), *([self._access] if self._access else ())]
        self.secret = k8s.core.v1.Secret(
            name,
            type="Opaque",  # An imported Secret without it is replaced.
            metadata={
                "name": self.secret_name,
                "namespace": hub.namespace,
                "labels": self.labels.apply(lambda own: {**own, cluster_secret.TYPE_LABEL: "cluster"}),
                "annotations": annotations,
            },
            data=inputs.secret(data.apply(lambda d: {k: pem.encode(v) for k, v in d.items()})),
            opts=hub.child(self, opts, waits),
        )
        declared = pulumi.Output.all(claimed, self.secret.metadata).apply(
            lambda both: self._declared(both[0], both[1], [*retained, *(notes or ())])
        )
        self.handover = Handover(
            Provider("handover"),
            name,
            {
                "key": self._key,
                "hub": hub.connection.reach,
                "namespace": hub.namespace,
                "secret": self.secret_name,
                "declared": declared,
                "content": inputs.secret(data.apply(lambda d: names.digest(d, 32))),
                "offline": bool(args.get("offline")),
                **self._spoke_side(args),
            },
            options.child(
                self, None, depends_on=[self.secret, *waits], retain_on_delete=bool(retained) or None
            ),
        )
        self.register_outputs({})

    def _registration(self, args: Mapping[str, Any], at: Problems) -> dict[str, Any]:
        given = {field: args[field] for field in FIELDS if args.get(field) is not None}
        given = {"name": self._key, **given, "secret_name": self.secret_name}
        if self._token:
            if "bearer_token" in given:
                at.error("authentication is mixed (`token`, `bearer_token`)", "keep one of them")
            given["bearer_token"] = self._token.token
        if self._access:
            if "namespaces" in given or "cluster_resources" in given:
                at.error("the scope is set both here and on `access`", "set it on `access` alone")
            given |= {
                "namespaces": self._access.namespaces,
                "cluster_resources": self._access.cluster_resources,
            }
        return given

    def _check(self, given: dict[str, Any], at: Problems) -> dict[str, Any]:
        checked = registration.check(with_bridge(given), at, allow_loopback=self._hub.allow_loopback)
        self._hub.claims.add(self._key, checked, at)
        return checked

    def _check_quietly(self, given: dict[str, Any], at: Problems) -> dict[str, Any]:
        checked = self._check(given, at)
        at.found[:] = at.of("error")
        return checked

    def _claim(self, survey: Survey, resolved: list[Any]) -> dict[str, Any]:
        """Refuse what is not this stack's to write, and work out what depends on the live Secret."""
        r, urn = resolved
        hub, at = self._hub, self._hub.problems(self._key)
        resource = urn.split("::", 2)[2]
        existing = survey.secret(self.secret_name)
        claim = ownership.Claim(
            self._key,
            self._former,
            self.secret_name,
            r["server"],
            r["name"],
            None if self._aliased else resource,
        )
        ownership.check_claim(claim, existing, survey.registry, hub.owners, at)
        inputs.report(at, self)
        if existing and not existing.owner and self.secret_name != cluster_secret.default_name(self._key):
            pulumi.log.info(_adoption_note(self.secret_name), self)
        # Generated Applications hold the adopted spelling of the server, a trailing slash included.
        keep = existing and existing.server.rstrip("/") == r["server"]
        server = existing.server if existing and keep else r["server"]
        own = {**hub.stamp, stamps.KEY: self._key, stamps.RESOURCE: resource}
        keys = {"name", "server", "config", *cluster_secret.optional_data(r)}
        live = set(existing.secret.get("data") or ()) if existing else set()
        return {
            "server": server,
            "labels": sorted(r.get("labels", {})),
            "annotations": {**r.get("annotations", {}), **cluster_secret.summary(r), **own},
            "keys": sorted(keys),
            "strays": bool(live.intersection(cluster_secret.KEYS) - keys),
            "new": existing is None,
            "survey": survey,
            "moved": existing
            and urls.server_identity(existing.server) != urls.server_identity(server)
            and existing,
        }

    def _declared(self, claimed: dict[str, Any], metadata: Any, notes: list[str]) -> dict[str, Any]:
        """The keys that the Secret should have. Runs once Pulumi has written it, or found it unchanged."""
        at, survey = self._hub.problems(self._key), claimed["survey"]
        with inputs.refusing():
            if claimed["moved"]:
                _warn_of_move(claimed["moved"], survey, at)
            secret = path("secrets", survey.namespace, self.secret_name)
            if claimed["new"] and not pulumi.runtime.is_dry_run() and not survey.get(secret):
                at.error(
                    "Pulumi's state has this spoke's Secret, but the hub does not: it was deleted or rebuilt",
                    "run `pulumi up --refresh`",
                )
        inputs.report(at, self)
        return {
            "uid": metadata.uid,
            "keys": claimed["keys"],
            "labels": claimed["labels"],
            "annotations": sorted([*claimed["annotations"], *notes]),
            "strays": claimed["strays"],
        }

    def _spoke_side(self, args: ClusterSecretArgs) -> dict[str, Any]:
        access, token = self._access, self._token
        props: dict[str, Any] = {}
        if access and access.connection:
            props["spoke"] = access.connection.reach
        if args.get("verify"):
            props["verify"] = {
                "timeout": durations.seconds(args.get("verify_timeout") or "90s"),
                "egress": self._hub.egress,
                "promised": access
                and {"subject": access.subject, "namespaces": access.namespaces, **asdict(access.grant)},
            }
        if token and token.revoked_by_registration:
            props["revoke"] = {
                "namespace": token.access.account_namespace,
                "account": token.access.object_name,
                "current": token.secret.metadata.name,
            }
        return props


def _warn_of_move(before: cluster_secret.Registered, survey: Survey, at: Problems) -> None:
    stranded = [
        application
        for application in destinations.targeting(survey.applications, before)
        if application["spec"]["destination"].get("server") and not destinations.is_generated(application)
    ]
    if stranded:
        (at / "server").warn(
            f"these Applications name the old address {quote(before.server)}: {destinations.names_of(stranded)}",
            "their workloads keep running, but they stop syncing until they name the new one or the cluster's name",
        )


def _adoption_note(secret_name: str) -> str:
    return (
        f"Adopting Secret {quote(secret_name)} in place; the preview calls this a create. Afterwards, make its "
        "former owner let go without deleting it (Helm: annotate it helm.sh/resource-policy=keep; Terraform: "
        "`state rm`), and retire the old argocd-manager account with kubectl, never with `argocd cluster rm`. "
        "`hubspoke adopt` prints the commands."
    )
