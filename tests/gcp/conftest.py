import asyncio
import base64
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pulumi
import pytest
from pulumi.runtime.mocks import MockMonitor

from hubspoke.kube.survey import Survey
from hubspoke.spoke import preflight
from sandbox import pki
from sandbox.clouds.gcp import Google
from sandbox.clouds.plugin import Call, CloudError
from sandbox.kubeconfig import b64


@pytest.fixture
def google(monkeypatch):
    """The stand-in, which this process's GKE client uses too."""
    cloud = Google()
    for name, value in cloud.gke.env.items():
        monkeypatch.setenv(name, value)
    yield cloud
    cloud.close()


@pytest.fixture(scope="session")
def ca_data():
    return b64(pki.Authority("gke").pem)


@dataclass
class Run(pulumi.runtime.Mocks):
    """One run of a program under Pulumi's mocks, with the stand-in behind them."""

    google: Google
    preview: bool
    declared: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    value: object = "unknown"
    waits: dict = field(default_factory=dict)
    """The kinds that the last resource of each kind depends on."""

    def new_resource(self, args):
        self.declared.append(args)
        if self.preview:
            return None, {}
        if args.typ == "gcp:container/cluster:Cluster":
            return "projects/{project}/locations/{location}/clusters/{name}".format(
                **args.inputs
            ), args.inputs
        if args.typ.startswith("gcp:") and not args.typ.endswith("etwork"):
            call = Call(args.typ, args.name)
            inputs = self.google.check(call, {}, args.inputs)
            id_, outputs = self.google.create(call, inputs)
            return id_, {**inputs, **outputs}
        if args.typ == "kubernetes:core/v1:Secret":
            metadata = {"name": "token", "uid": "1", **args.inputs["metadata"]}
            return args.name, {"data": {"token": b64("token")}, **args.inputs, "metadata": metadata}
        return args.name, args.inputs

    def call(self, args):
        try:
            return self.google.invoke(Call(args.token), args.args)
        except CloudError as error:  # Raised from here, it would fail the program even where it is caught.
            return {}, [("", str(error))]

    def inputs(self, kind):
        return [each.inputs for each in self.declared if each.typ.endswith(f":{kind}")]

    def registration(self, key):
        """A spoke's Secret on the hub, with the keys of its `config` beside the others."""
        [secret] = [
            each
            for each in self.inputs("Secret")
            if "data" in each and each["metadata"]["name"].endswith(key)
        ]
        data = {name: base64.b64decode(text).decode() for name, text in _shown(secret["data"]).items()}
        return {**data, **json.loads(data["config"])}

    def operators_route(self, name):
        [provider] = [e for e in self.declared if e.typ == "pulumi:providers:kubernetes" and e.name == name]
        return json.loads(_shown(provider.inputs["kubeconfig"]))["clusters"][0]["cluster"]


def _shown(value):
    return pulumi.runtime.rpc.unwrap_rpc_secret(value)


@pytest.fixture
def run(google, monkeypatch):
    """Runs a program. In a preview no resource has any output. `value` is what the program returned."""

    # No cluster is asked anything: the hub holds nothing, and has each Secret that is written to it.
    monkeypatch.setattr(Survey, "list", lambda *_, **__: [])
    monkeypatch.setattr(Survey, "secret", lambda *_: None)
    monkeypatch.setattr(Survey, "get", lambda _, at: {"metadata": {}} if "/secrets/" in at else None)
    monkeypatch.setattr(Survey, "lacks_namespace", lambda _: False)
    monkeypatch.setattr(preflight, "check", lambda *_: None)

    register = MockMonitor.RegisterResource

    def run(program, *, preview=False, stack="test"):
        mocks = Run(google, preview)
        monkeypatch.setattr(pulumi.log, "warn", lambda text, *_: mocks.warnings.append(text))

        def record(monitor, request):
            kinds = {urn.split("::")[2].rpartition(":")[2] for urn in request.dependencies}
            mocks.waits[request.type.rpartition(":")[2]] = kinds
            return register(monitor, request)

        monkeypatch.setattr(MockMonitor, "RegisterResource", record)

        async def main():
            pulumi.runtime.settings.reset_options()
            pulumi.runtime.set_mocks(mocks, project="hubspoke", stack=stack, preview=preview)
            pulumi.Output.from_input(program()).apply(lambda value: setattr(mocks, "value", value))
            await pulumi.runtime.stack.wait_for_rpcs()

        # On a thread of its own, so that this one's event loop and Pulumi settings stay as they were.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, main()).result()
        return mocks

    return run
