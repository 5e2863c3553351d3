"""Runs a program under Pulumi's mocks, with its AWS resources acting on the stand-in."""

import asyncio
import base64
import contextvars
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from unittest import mock

import pulumi
from pulumi.runtime import rpc, settings, stack
from pulumi.runtime.mocks import MockMonitor

import hubspoke
from sandbox.clouds.aws_plugin import AwsCloud
from sandbox.clouds.plugin import Call, CloudError

NOWHERE = json.dumps(
    {
        "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "hub"}}],
        "clusters": [{"name": "hub", "cluster": {"server": "https://127.0.0.1:1"}}],
        "users": [{"name": "hub", "user": {"token": "unused"}}],
    }
)


def a_hub(**more):
    """For components that never contact the hub."""
    connection = hubspoke.Connection("hub", {"kubeconfig": NOWHERE})
    return hubspoke.Hub("central", {"connection": connection, **more})


@dataclass
class Run(pulumi.runtime.Mocks):
    cloud: AwsCloud
    preview: bool
    answers: dict
    resources: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    result: object = None
    requests: dict = field(default_factory=dict)
    """The last registration of each kind, with its options."""

    def waits(self, kind):
        """The kinds that a resource depends on."""
        return {urn.split("::")[2].rpartition(":")[2] for urn in self.requests[kind].dependencies}

    def of(self, kind):
        """The inputs of each resource whose type ends so, by name."""
        return {r.name: r.inputs for r in self.resources if r.typ.endswith(f":{kind}")}

    def one(self, kind):
        [only] = self.of(kind).values()
        return only

    def registration(self, key):
        """A spoke's Secret on the hub, with the keys of its `config` beside the others."""
        [secret] = [
            s for s in self.of("Secret").values() if s["metadata"].get("name") == f"hubspoke-cluster-{key}"
        ]
        data = {k: base64.b64decode(v).decode() for k, v in rpc.unwrap_rpc_secret(secret["data"]).items()}
        return {**data, **json.loads(data["config"])}

    def operators_route(self, name):
        kubeconfig = json.loads(rpc.unwrap_rpc_secret(self.of("providers:kubernetes")[name]["kubeconfig"]))
        return {**kubeconfig["clusters"][0]["cluster"], **kubeconfig["users"][0]["user"]}

    def _call(self, token, provider):
        name = (provider or "").rpartition("::")[0].rpartition("::")[2]
        return Call(token, config=self.of("providers:aws").get(name, {}))

    def new_resource(self, args):
        self.resources.append(args)
        if self.preview and not args.typ.startswith("pulumi:providers:"):
            return "", {}
        if args.typ.startswith("aws:"):
            id_, outputs = self.cloud.create(self._call(args.typ, args.provider), args.inputs)
            return id_, {**args.inputs, **outputs}
        if args.typ == "kubernetes:core/v1:Secret":
            metadata = {"name": "token", "uid": "1", **args.inputs["metadata"]}
            return args.name, {"data": {"token": "dG9rZW4="}, **args.inputs, "metadata": metadata}
        return args.name, args.inputs

    def call(self, args):
        if args.token in self.answers:
            return self.answers[args.token]
        try:
            return self.cloud.invoke(self._call(args.token, args.provider), args.args)
        except CloudError as error:  # Raised from here, it would fail the program even where it is caught.
            return {}, [("", str(error))]


def run(aws, program, *, preview=False, config=None, answers=None):
    """In a preview, every output of every resource is unknown. `result` is what the program returned."""
    mocks = Run(AwsCloud(aws), preview, answers or {})

    def main():
        result = pulumi.Output.from_input(program())
        pulumi.export("result", result.apply(lambda value: setattr(mocks, "result", value)))

    async def whole():
        settings.reset_options()
        settings.set_root_resource(None)
        pulumi.runtime.set_mocks(mocks, project="hubspoke", stack="test", preview=preview)
        pulumi.runtime.set_all_config(config or {})
        await stack.run_pulumi_func(main)

    def record(monitor, request, register=MockMonitor.RegisterResource):
        mocks.requests[request.type.rpartition(":")[2]] = request
        return register(monitor, request)

    # A thread and a context of its own, since Pulumi keeps a program's state in both.
    with (
        mock.patch("pulumi.log.warn", lambda text, *_: mocks.warnings.append(text)),
        mock.patch.object(MockMonitor, "RegisterResource", record),
        ThreadPoolExecutor(1) as pool,
    ):
        pool.submit(contextvars.Context().run, asyncio.run, whole()).result()
    return mocks
