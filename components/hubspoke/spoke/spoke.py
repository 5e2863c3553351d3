"""One spoke: access, token and registration, in that order."""

import asyncio
import json
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any, cast

import pulumi

from hubspoke.argocd import rbac, registration, stamps
from hubspoke.argocd.bridge import with_bridge
from hubspoke.argocd.cluster_secret import Registered
from hubspoke.core import inputs, options
from hubspoke.kube import route
from hubspoke.kube.kubeconfig import Context
from hubspoke.problems import UNKNOWN, Problems, known
from hubspoke.rules import durations, names
from hubspoke.spoke import preflight
from hubspoke.spoke.access import SpokeAccess
from hubspoke.spoke.args import ClusterSecretArgs, SpokeArgs
from hubspoke.spoke.cluster_secret import FIELDS, ClusterSecret, identity
from hubspoke.spoke.token import SpokeToken


@pulumi.type_token("hubspoke:index:Spoke")
class Spoke(pulumi.ComponentResource):
    """Registers one cluster with a hub.

    Given a `connection` or `provider`, it makes the hub's account, rights and token on the cluster.
    Given a credential instead, it touches only the hub.
    """

    access: SpokeAccess | None
    """The hub's account and rights, where this spoke makes them."""
    token: SpokeToken | None
    """The account's token, where the hub uses one."""
    cluster_secret: ClusterSecret
    """The registration."""
    server: pulumi.Output[str]
    """The server as registered."""
    cluster_name: pulumi.Output[str]
    """The name shown in Argo CD."""
    labels: pulumi.Output[dict[str, str]]
    """The labels that selectors see."""
    namespaces: list[str] | None
    """The namespaces that the hub may use; None for the whole cluster."""

    def __init__(self, name: str, args: SpokeArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        inputs.check_args(args, SpokeArgs, Problems((name,)))
        self._hub = hub = args["hub"]
        self.key, former, lifecycle = identity(name, args)
        self._keys = [self.key, *former]
        self._recorded = hub.recorded(self._keys)
        at = hub.problems(self.key)
        given: dict[str, Any] = {argument: value for argument, value in args.items() if value is not None}
        if given.get("offline") and self._recorded:
            given = _as_recorded(given, self._recorded, at)
        self._connection = args.get("connection")
        managed = "connection" in given or "provider" in given
        self.auth = next(iter(registration.methods(given)), "token")
        """`token` for one that this spoke makes, else the name of the supplied method."""
        given |= self._route(given, at)
        self._refuse_mistakes(given, managed, at)
        super().__init__(
            "hubspoke:index:Spoke", name, None, lifecycle.merge(opts or pulumi.ResourceOptions())
        )
        self._opts = opts
        self.namespaces = registration.check_namespaces(given.get("namespaces"), at)
        self.cluster_resources = bool(given.get("cluster_resources"))
        self.access = self.token = None
        own = (
            ("access", "token", "retain", "offline")
            if not managed
            else ("access", "token", "namespaces", "cluster_resources")
        )
        secret_args = {
            k: v for k, v in given.items() if k in ClusterSecretArgs.__annotations__ and k not in own
        }
        secret_args |= {"key": self.key, "retain": given.get("retain"), "offline": given.get("offline")}
        notes: dict[str, pulumi.Input[str]] = {}
        if managed:
            notes = self._declare_on_spoke(name, given)
            secret_args |= {"access": self.access, "token": self.token}
        if opts and opts.aliases:
            secret_args["former_keys"] = self._keys
        self.cluster_secret = ClusterSecret(
            name, cast(ClusterSecretArgs, secret_args), options.child(self, opts), notes=notes
        )
        self.server = self.cluster_secret.server
        self.cluster_name = self.cluster_secret.cluster_name
        self.labels = self.cluster_secret.labels
        self.register_outputs({})

    def _route(self, given: Mapping[str, Any], at: Problems) -> dict[str, Any]:
        """The hub's address and CA for this spoke, with the connection's as defaults."""
        wanted = {key: given.get(key) for key in (*route.KEYS, "insecure")}
        connection = self._connection
        if not inputs.has_pending(wanted) and (connection is None or connection.plain_context):
            return route.for_hub(connection.plain_context if connection else None, wanted, at)
        context = connection.public(lambda context: context) if connection else None

        def resolve(values: dict[str, Any], at: Problems) -> dict[str, Any]:
            return route.for_hub(values["context"] if known(values["context"]) else None, values, at)

        resolved = inputs.checked({**wanted, "context": context}, Problems(at.path, at.spelling), resolve)
        own = ("server", "server_name") if wanted["server"] is not None else ()
        late = {key: wanted[key] if key in own else resolved[key] for key in route.KEYS}
        if not inputs.is_pending(wanted["ca_data"]) and (
            wanted["ca_data"] or wanted["insecure"] is True or not connection
        ):
            late["ca_data"] = route.for_hub(None, wanted, at)["ca_data"]
        return late

    def _refuse_mistakes(self, given: Mapping[str, Any], managed: bool, at: Problems) -> None:
        """Everything that can be known now, at once and before any child exists."""
        access = given.get("access", {})
        for_identity = access.get("user") is not None or access.get("group") is not None
        fields = {
            "name": self.key,
            **{key: inputs.visible(given.get(key)) for key in FIELDS if given.get(key) is not None},
        }
        if managed and self.auth == "token" and not for_identity:
            fields["bearer_token"] = UNKNOWN
        elif managed and not for_identity:
            at.error(
                f"authentication is mixed: a connection makes a token, and {self.auth} is set too",
                "keep one; to grant rights to a cloud identity, set `access.user` or `access.group`",
            )
        if "token" in given and self.auth != "token":
            (at / "token").error("the hub uses no token that this spoke makes", "remove `token`")
        if managed:
            rbac.grant(
                access,
                at / "access",
                scoped="namespaces" in given,
                cluster_resources=bool(given.get("cluster_resources")),
                respect_rbac=self._hub.respect_rbac,
            )
        elif "access" in given:
            (at / "access").error(
                "rights can be granted only on a spoke that Pulumi reaches", "set `connection`"
            )
        durations.check_duration(given.get("token", {}).get("max_age"), at / "token" / "max_age")
        quiet = Problems(at.path, at.spelling)  # `ClusterSecret` gives the warnings.
        registration.check(with_bridge(fields), quiet, allow_loopback=self._hub.allow_loopback)
        at.found.extend(quiet.of("error"))
        inputs.report(at)

    def _declare_on_spoke(self, name: str, given: Mapping[str, Any]) -> dict[str, pulumi.Input[str]]:
        """Declare access and token, and return the record of them that the hub's Secret keeps."""
        before = self._recorded.access if self._recorded else {}
        settings = {key: value for key, value in given.get("access", {}).items() if value is not None}
        usual = rbac.account_name(self._hub.hub_name, self.key)
        # A renamed spoke keeps the objects that it has.
        kept = (
            before.get("name") if before.get("hub") == self._hub.hub_name and before.get("default") else None
        )
        passed = {
            key: given.get(key)
            for key in ("hub", "connection", "provider", "namespaces", "cluster_resources")
        }
        access_args: Any = {"name": kept or usual, **settings, **passed}
        record = {
            "hub": self._hub.hub_name,
            "name": access_args["name"],
            "default": "name" not in settings,
            "namespace": settings.get("namespace", rbac.DEFAULT_NAMESPACE),
            "namespaces": self.namespaces,
            "createNamespaces": bool(settings.get("create_namespaces")),
            "clusterRules": bool(settings.get("cluster_rules")),
            "token": self.auth == "token",
            "rights": names.digest(
                inputs.visible([settings.get(k) for k in ("preset", "kinds", "rules", "cluster_rules")])
            ),
        }
        token_settings = given.get("token", {})
        generation = self._hub.look(
            lambda survey, _: _generation(
                survey.registry.recorded(self._keys, self._hub.owners), token_settings.get("max_age")
            )
        )
        rotation = pulumi.Output.all(token_settings.get("rotation"), generation).apply(
            lambda both: _rotation(*both)
        )
        gate = self._preflight(given, record, before, rotation)
        self.access = SpokeAccess(name, access_args, options.child(self, self._opts, depends_on=gate))
        notes: dict[str, pulumi.Input[str]] = {stamps.ACCESS: json.dumps(record, separators=(",", ":"))}
        if self.auth == "token":
            self.token = SpokeToken(
                name,
                {
                    "access": self.access,
                    "rotation": rotation,
                    "revoked_by_registration": bool(self._connection),
                },
                options.child(self, self._opts),
            )
            notes[stamps.ROTATION] = rotation
            notes[stamps.TOKEN_GENERATION] = generation.apply(str)
            notes[stamps.TOKEN_ISSUED] = self.token.secret.metadata.creation_timestamp.apply(
                lambda at: at or ""
            )
        return notes

    def _preflight(
        self,
        given: Mapping[str, Any],
        record: Mapping[str, Any],
        before: Mapping[str, Any],
        rotation: pulumi.Output[str],
    ) -> pulumi.Output[list[pulumi.Resource]] | None:
        """A dependency that holds the spoke's objects back until it has been looked at, if they change."""
        connection, hub, recorded = self._connection, self._hub, self._recorded
        # What the spoke waits for may be the cluster itself, or its namespaces.
        waits = self._opts and self._opts.depends_on
        if (
            not (connection and connection.plain_context and hub.plain_survey)
            or given.get("offline")
            or waits
        ):
            return None
        listed = () if record["createNamespaces"] else self.namespaces or ()
        account = (record["namespace"], record["name"])
        ours = (before.get("namespace"), before.get("name")) == account
        home = {account[0]} - {rbac.DEFAULT_NAMESPACE, *(self.namespaces or ())} if record["token"] else set()
        needs = preflight.Needs(
            self.key, sorted({*listed, *home}), None if ours or not record["token"] else account, hub.owners
        )

        async def look(context: Context, value: str) -> list[pulumi.Resource]:
            if not recorded or record != before or recorded.annotations.get(stamps.ROTATION, value) != value:
                at = hub.problems(self.key)
                await asyncio.to_thread(preflight.check, context, needs, at)
                inputs.report(at)
            return []

        context = connection.plain_context
        return rotation.apply(lambda value: look(context, value))


def _generation(recorded: Registered | None, max_age: str | None) -> int:
    """How often age has rotated this spoke's token, counting now if it is due."""
    annotations = recorded.annotations if recorded else {}
    try:
        count = int(annotations.get(stamps.TOKEN_GENERATION, "0"))
        issued = datetime.fromisoformat(annotations.get(stamps.TOKEN_ISSUED, "").replace("Z", "+00:00"))
    except ValueError:
        return 0
    age = (datetime.now(timezone.utc) - issued).total_seconds()
    return count + 1 if max_age and age > durations.seconds(max_age) else count


def _rotation(value: Any, generation: int) -> str:
    text = "" if value is None else str(names.as_text(value))
    return f"{text}#{generation}" if generation else text


def _as_recorded(given: Mapping[str, Any], recorded: Registered, at: Problems) -> dict[str, Any]:
    """An offline spoke's arguments, set back to those that decide which resources it has."""
    before = recorded.access
    managed = "connection" in given or "provider" in given
    if bool(before) != managed or (managed and before["token"] == bool(registration.methods(given))):
        (at / "offline").error(
            "an offline spoke cannot change its way to authenticate", "make that change when it is back"
        )
    if not (before and managed):
        return dict(given)
    subject = {key: value for key, value in given.get("access", {}).items() if key in ("user", "group")}
    access = {
        **subject,
        "name": before["name"],
        "namespace": before["namespace"],
        "create_namespaces": before["createNamespaces"],
    }
    if before["clusterRules"]:  # Any rule will do, as every change to the role is ignored.
        access["cluster_rules"] = [rbac.READ]
    restored = {
        "access": access,
        "namespaces": before["namespaces"],
        "cluster_resources": before["clusterRules"],
    }
    return {key: value for key, value in {**given, **restored}.items() if value is not None}
