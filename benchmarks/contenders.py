"""The ways to register spokes. Each starts from nothing, and yields the cost of each operation."""

import json
import shlex
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.measure import Cost, measure
from sandbox import Gate, Stack, tool

FIRST, PREVIEW, UNCHANGED = "first `up`", "preview", "unchanged `up`"
HUBSPOKE, VERIFIED, FLOOR = "hubspoke", "hubspoke, with the hub's check", "hand-written Pulumi"
TOFU, ARGOCD = "OpenTofu", "`argocd cluster add`"

Costs = Iterator[tuple[str, Cost]]
UP = ("up", "--yes", "--skip-preview")

_HERE = Path(__file__).parent


def _pulumi(bench: Bench, stack: Stack) -> Costs:
    yield FIRST, bench.pulumi(stack, *UP)[0]
    yield PREVIEW, bench.pulumi(stack, "preview", "--expect-no-changes")[0]
    yield UNCHANGED, bench.pulumi(stack, *UP, "--expect-no-changes")[0]


def _fleet(bench: Bench, name: str, gates: list[Gate], *, verify: bool) -> Stack:
    spokes = {gate.name: gate.connection for gate in gates}
    return bench.stack({"hub": bench.hub_entry(name), "defaults": {"verify": verify}, "spokes": spokes})


def hubspoke(bench: Bench, name: str, gates: list[Gate]) -> Costs:
    yield from _pulumi(bench, _fleet(bench, name, gates, verify=False))


def verified(bench: Bench, name: str, gates: list[Gate]) -> Costs:
    """The check runs only after a change, so the other operations cost what they do without it."""
    argocd = bench.box.argocd(bench.hub, namespace=name, components=("repo-server", "application-controller"))
    cost, _ = bench.pulumi(_fleet(bench, name, gates, verify=True), *UP)
    argocd.stop()
    yield FIRST, cost


def floor(bench: Bench, name: str, gates: list[Gate]) -> Costs:
    spokes = {g.name: {**g.connection, "server": g.server, "caData": bench.spoke.ca_data} for g in gates}
    config = {"floor:hub": bench.hub_entry(name), "floor:spokes": spokes}
    yield from _pulumi(bench, bench.stack(config, program=(_HERE / "floor.py").read_text()))


def tofu(bench: Bench, name: str, gates: list[Gate]) -> Costs:
    folder = bench.box.directory("tofu")
    (folder / "spoke").mkdir()
    shutil.copy(_HERE / "spoke.tf", folder / "spoke")
    routes = {"hub": bench.hub.connection, **{gate.name: gate.connection for gate in gates}}
    source = {"kubernetes": {"source": "registry.terraform.io/hashicorp/kubernetes"}}
    providers = [
        {"alias": alias, "config_path": route["kubeconfig"], "config_context": route["context"]}
        for alias, route in routes.items()
    ]
    modules = {
        gate.name: {
            "source": "./spoke",
            "providers": {"kubernetes": f"kubernetes.{gate.name}", "kubernetes.hub": "kubernetes.hub"},
            "key": gate.name,
            "name": f"{name}-{gate.name}",
            "namespace": name,
            "server": gate.server,
            "ca_data": bench.spoke.ca_data,
        }
        for gate in gates
    }
    main = {
        "terraform": {"required_providers": source},
        "provider": {"kubernetes": providers},
        "module": modules,
    }
    (folder / "main.tf.json").write_text(json.dumps(main))
    mirror = next(p for p in tool("terraform-provider-kubernetes").parents if p.name == "plugins")
    bench.box.run([tool("tofu"), "init", f"-plugin-dir={mirror}"], cwd=folder)
    apply = ["apply", "-auto-approve"]
    for operation, arguments in (
        (FIRST, apply),
        (PREVIEW, ["plan", "-detailed-exitcode"]),
        (UNCHANGED, apply),
    ):
        yield operation, measure(bench.box, [tool("tofu"), *arguments], cwd=folder)[0]


def argocd_cli(bench: Bench, name: str, gates: list[Gate]) -> Costs:
    """It has no preview, and its server's memory is not counted."""
    argocd = bench.box.argocd(bench.hub, namespace=name, components=("server",))
    commands = []
    for gate in gates:
        # Its account's name is fixed, so on one API server each spoke needs a namespace of its own.
        bench.spoke.namespace(home := f"{name}-{gate.name}")
        options = [f"--kubeconfig={gate.kubeconfig}", f"--system-namespace={home}", "--yes", "--upsert"]
        commands.append(shlex.join([str(tool("argocd")), "cluster", "add", gate.context, *options]))
    session = argocd.login()
    for operation in (FIRST, UNCHANGED):
        yield operation, measure(bench.box, ["sh", "-ec", "\n".join(commands)], env=session)[0]
    argocd.stop()


CONTENDERS: dict[str, tuple[str, Callable[[Bench, str, list[Gate]], Costs]]] = {
    "hubspoke": (HUBSPOKE, hubspoke),
    "verified": (VERIFIED, verified),
    "floor": (FLOOR, floor),
    "tofu": (TOFU, tofu),
    "argocd": (ARGOCD, argocd_cli),
}
"""By the name on the command line."""


def run(bench: Bench, contender: str, size: int) -> dict[str, Cost]:
    with bench.fresh() as name:
        costs = dict(CONTENDERS[contender][1](bench, name, bench.gates(size)))
        bench.confirm(name, size)
    return costs
