"""Components that are called directly refuse what a stack file's check refuses."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pulumi
import pytest

import hubspoke
from sandbox import Authority

VENDOR = {"server": "https://a.example", "bearer_token": "CANARY"}


class Nothing(pulumi.runtime.Mocks):
    def new_resource(self, args):
        return args.name, args.inputs

    def call(self, args):
        return {}


def refusal(declare):
    """The error that stops a first preview in which the hub's kubeconfig is still unknown."""

    @pulumi.runtime.test
    def program():
        unknown = pulumi.Output.from_input(None).apply(lambda _: pulumi.UNKNOWN)
        connection = hubspoke.Connection("any", {"kubeconfig": unknown})
        declare(hubspoke.Hub("central", {"connection": connection}), connection)

    def isolated():
        """Pulumi keeps a program's state in its event loop and context."""
        loop = asyncio.new_event_loop()
        loop.set_exception_handler(lambda *_: None)
        asyncio.set_event_loop(loop)
        with contextlib.closing(loop):
            pulumi.runtime.set_mocks(Nothing(), preview=True)
            program()

    with ThreadPoolExecutor(1) as thread, pytest.raises(pulumi.RunError) as error:
        thread.submit(isolated).result()
    assert "CANARY" not in str(error.value)
    return str(error.value)


MISTAKES = [
    ({"server": "http://a.example"}, "edge.server: 'http://a.example' is not TLS"),
    ({"server": "https://localhost"}, "set `allow_loopback`"),
    ({"ca_data": "nonsense"}, "edge.ca_data: this does not parse"),
    ({"ca_data": Authority().pem, "insecure": True}, "edge.insecure: "),
    ({"namespaces": []}, "edge.namespaces: the list is empty"),
    ({"namespaces": ["*"]}, "edge.namespaces[0]: "),
    ({"labels": {"env": "a b"}}, "edge.labels.env: "),
    ({"bearer_token": "CANARY CANARY"}, "edge.bearer_token: "),
]


@pytest.mark.parametrize("as_output", [False, True])
@pytest.mark.parametrize(("mistake", "words"), MISTAKES, ids=[words[:24] for _, words in MISTAKES])
def test_a_cluster_secret_refuses_plain_values_and_outputs(mistake, words, as_output):
    def declare(hub, _):
        wrap = pulumi.Output.from_input if as_output else lambda value: value
        hubspoke.ClusterSecret("edge", {"hub": hub, **VENDOR, **{k: wrap(v) for k, v in mistake.items()}})

    assert words in refusal(declare)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({"server": "https://a.example"}, "no way to authenticate"),
        ({**VENDOR, "in_cluster": True}, "mixed"),
        ({**VENDOR, "lables": {}}, "did you mean 'labels'?"),
        ({**VENDOR, "namespaces": "shop"}, "expected a list"),
        ({**VENDOR, "insecure": "false"}, "expected a bool"),
        ({**VENDOR, "connection": True}, "mixed"),
        ({"connection": True, "access": {"user": "me"}}, "no way to authenticate"),
        ({"connection": True, "access": {"preset": "root"}, "server": "http://a"}, "2 problems"),
        ({"connection": True, "labels": {"a": "b c"}}, "edge.labels.a: "),
    ],
)
def test_a_spoke_refuses_at_once_though_its_connection_is_unknown(args, words):
    def declare(hub, connection):
        hubspoke.Spoke(
            "edge", {"hub": hub, **args, **({"connection": connection} if "connection" in args else {})}
        )

    assert words in refusal(declare)


def test_two_spokes_cannot_be_one_server():
    def declare(hub, _):
        hubspoke.Spoke("a", {"hub": hub, **VENDOR})
        hubspoke.Spoke(
            "b", {"hub": hub, **VENDOR, "server": pulumi.Output.from_input("https://A.example:443/")}
        )

    assert "b.server: spoke 'a' has the same `server`" in refusal(declare)


def test_nothing_falls_back_to_the_ambient_kubeconfig():
    assert "is empty" in refusal(lambda *_: hubspoke.Connection("edge", {"kubeconfig": ""}))
    assert "set `connection` or `provider`" in refusal(
        lambda hub, _: hubspoke.SpokeAccess("edge", {"hub": hub})
    )


def test_namespaces_that_decide_which_roles_exist_cannot_be_an_output():
    def declare(hub, connection):
        hubspoke.Spoke(
            "edge", {"hub": hub, "connection": connection, "namespaces": pulumi.Output.from_input(["a"])}
        )

    assert "cannot be an Output" in refusal(declare)
