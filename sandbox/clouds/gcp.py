"""A stand-in for Google Cloud: the GKE API, and the pulumi-gcp resources and functions that hubspoke uses.

google = Google()
cluster = google.gke.add("eu", public=gate.server, private=spoke.server, ca_data=spoke.ca_data)
box.stack(config, plugins=plugins(box, gcp=google), env=google.gke.env, path=[auth_plugin(box, spoke)])
"""

import itertools
import json
import shlex
import zlib
from collections.abc import Collection
from pathlib import Path

from sandbox.clouds.gcp_api import GkeApi
from sandbox.clouds.plugin import Call, Cloud, CloudError, Props
from sandbox.cluster import Cluster
from sandbox.process import Supervisor, script

_NAMED = ("Address", "Router", "RouterNat")
_MEMBER = ("project", "serviceAccountId", "role", "member", "condition")
_COMPUTE = "https://www.googleapis.com/compute/v1/"


def auth_plugin(box: Supervisor, cluster: Cluster) -> Path:
    """A directory for PATH, with a `gke-gcloud-auth-plugin` that signs in as this cluster's administrator."""
    directory = box.directory("gcloud")
    credential = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "kind": "ExecCredential",
        "status": {"token": cluster.token},
    }
    script(directory / "gke-gcloud-auth-plugin", f"echo {shlex.quote(json.dumps(credential))}")
    return directory


def project_number(project: str) -> str:
    return str(zlib.crc32(project.encode()))


def _kind(call: Call) -> str:
    return call.type.rpartition(":")[2]


class Google(Cloud):
    def __init__(self) -> None:
        self.gke = GkeApi()
        self.resources: dict[str, Props] = {}
        """By id. Each has its `kind`, such as `RouterNat`."""
        self._serial = itertools.count(1)

    def close(self) -> None:
        self.gke.close()

    def all(self, kind: str) -> list[Props]:
        return [state for state in self.resources.values() if state["kind"] == kind]

    def add(self, kind: str, **inputs: object) -> Props:
        """Something that exists already."""
        return self.resources[self.create(Call(f"gcp:any:{kind}"), inputs)[0]]

    def source_address(self) -> str | None:
        """Where a new connection through the NAT comes from."""
        links = [link for nat in self.all("RouterNat") for link in nat["natIps"]]
        return self.resources[links[0].removeprefix(_COMPUTE)]["address"] if links else None

    def members(self, resource: str, role: str) -> list[str]:
        """Who has a role on a project, or on the service account with this email."""
        return sorted(
            grant["member"]
            for grant in self.all("IAMMember")
            if grant["role"] == role
            and resource == (grant.get("serviceAccountId") or grant["project"]).rpartition("/")[2]
        )

    def check(self, call: Call, olds: Props, news: Props) -> Props:
        if _kind(call) in _NAMED and "name" not in news:
            return {**news, "name": olds.get("name", f"{call.name}-{next(self._serial):07x}")}
        return news

    def replaces(self, call: Call) -> Collection[str]:
        return ("name", "region", "network", "router", "accountId", "membershipId", *_MEMBER)

    def create(self, call: Call, inputs: Props) -> tuple[str, Props]:
        kind, project = _kind(call), inputs.get("project")
        outputs: Props = {}
        if kind in _NAMED:
            collection = {"Address": "addresses", "Router": "routers"}.get(
                kind
            ) or f"routers/{inputs['router']}"
            id_ = f"projects/{project}/regions/{inputs['region']}/{collection}/{inputs['name']}"
            outputs = {"selfLink": _COMPUTE + id_}
            if kind == "Address":
                outputs["address"] = inputs.get("address", f"203.0.113.{next(self._serial)}")
            elif kind == "RouterNat":
                self._check_nat(inputs, None)
        elif kind == "Account":
            email = f"{inputs['accountId']}@{project}.iam.gserviceaccount.com"
            id_ = f"projects/{project}/serviceAccounts/{email}"
            outputs = {"email": email, "name": id_, "member": f"serviceAccount:{email}"}
        elif kind == "IAMMember":
            # As in IAM, a second grant of the same thing is the same entry.
            id_ = json.dumps([inputs.get(key) for key in _MEMBER], sort_keys=True)
        elif kind == "Membership":
            id_ = f"projects/{project}/locations/{inputs['location']}/memberships/{inputs['membershipId']}"
            path = inputs["endpoint"]["gkeCluster"]["resourceLink"].removeprefix(
                "//container.googleapis.com/"
            )
            self.gke.clusters[path].body["fleet"] = {"membership": f"//gkehub.googleapis.com/{id_}"}
        else:
            return super().create(call, inputs)
        if id_ in self.resources and kind != "IAMMember":
            raise CloudError(f"Error 409: {id_} already exists")
        self.resources[id_] = {"kind": kind, **inputs, **outputs}
        return id_, outputs

    def update(self, call: Call, id_: str, olds: Props, inputs: Props) -> Props:
        if _kind(call) == "RouterNat":
            self._check_nat(inputs, olds)
        outputs: Props = {key: olds[key] for key in ("selfLink", "address", "email", "name") if key in olds}
        self.resources[id_] = {"kind": _kind(call), **inputs, **outputs}
        return outputs

    def delete(self, call: Call, id_: str, state: Props) -> None:
        if any(_COMPUTE + id_ in _links(nat) for nat in self.all("RouterNat")):
            raise CloudError(f"Error 400: {id_} is already being used by a NAT")
        self.resources.pop(id_, None)

    def read(self, call: Call, id_: str, state: Props) -> Props | None:
        return state if id_ in self.resources else None

    def invoke(self, call: Call, args: Props) -> Props:
        if _kind(call) == "getProject":
            return {"projectId": args["projectId"], "number": project_number(args["projectId"])}
        kind = {"getRouterNat": "RouterNat", "getAddress": "Address", "getRouterStatus": "Router"}.get(
            _kind(call)
        )
        for state in self.all(kind or ""):
            if args.items() <= state.items():
                return state
        raise CloudError(f"{call.type}: {args} not found")

    def _check_nat(self, inputs: Props, olds: Props | None) -> None:
        links = _links(inputs)
        if len(set(links)) < len(links) or any(k.removeprefix(_COMPUTE) not in self.resources for k in links):
            raise CloudError("Error 400: an address is unknown, or both active and draining")
        if olds is not None and not set(inputs.get("drainNatIps", ())) <= set(_links(olds)):
            raise CloudError("Error 400: only an address that the NAT has can be drained")


def _links(nat: Props) -> list[str]:
    return [*nat.get("natIps", ()), *nat.get("drainNatIps", ())]
