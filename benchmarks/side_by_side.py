"""Preview, first `up` and unchanged `up`, for each contender at each size."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from benchmarks import contenders, report
from benchmarks.bench import Bench
from benchmarks.contenders import CONTENDERS, FIRST, PREVIEW, UNCHANGED
from benchmarks.measure import Cost, median
from benchmarks.report import Target
from sandbox import Secure

OPERATIONS = (PREVIEW, FIRST, UNCHANGED)

Results = dict[tuple[int, str], dict[str, Cost]]
"""By size and contender, each operation's median."""


def run(bench: Bench, repeats: Mapping[int, int], names: Sequence[str]) -> Results:
    """`repeats` is by size."""
    text = "Wall time, and peak memory of the process tree. The preview is of an unchanged stack."
    report.heading("Side by side", text, "Spokes", "Tool", "Runs", *(op.capitalize() for op in OPERATIONS))
    results: Results = {}
    for size, count in repeats.items():
        runs: dict[str, list[dict[str, Cost]]] = defaultdict(list)
        # In turns, so that a slow spell of the machine falls on all alike.
        for _ in range(count):
            for name in names:
                runs[name].append(costs := contenders.run(bench, name, size))
                report.progress(f"{size} x {name}: " + "; ".join(f"{op} {c}" for op, c in costs.items()))
        for name, each in runs.items():
            medians = results[size, name] = {op: median(costs[op] for costs in each) for op in each[0]}
            report.row([size, CONTENDERS[name][0], count, *(medians.get(op, "-") for op in OPERATIONS)])
    return results


def targets(results: Results) -> Iterator[Target]:
    for (size, name), ours in results.items():
        floor = results.get((size, "floor"))
        if floor and name == "hubspoke":
            for operation, limit in ((PREVIEW, 1.15), (UNCHANGED, 1.15), (FIRST, 1.3)):
                ratio = ours[operation].seconds / floor[operation].seconds
                yield Target(f"{operation.capitalize()} of {size}, against the floor", ratio, limit)
            ratio = max(cost.mib for cost in ours.values()) / max(cost.mib for cost in floor.values())
            yield Target(f"Peak memory of {size}, against the floor", ratio, 1.15)
        elif floor and name == "verified":
            ratio = ours[FIRST].seconds / floor[FIRST].seconds
            yield Target(f"First `up` of {size} with the hub's check, against the floor", ratio, 1.6)


def supplied(bench: Bench, size: int) -> Iterator[Target]:
    """Spokes that need nothing made through their own API."""
    text = "Each has a credential made elsewhere, so only the hub's provider should start. One run."
    report.heading("Spokes without a provider", text, "Spokes", "First preview", "Kubernetes providers")
    with bench.fresh() as name:
        spokes = {
            gate.name: {"server": gate.server, "caData": bench.spoke.ca_data, "bearerToken": Secure("unused")}
            for gate in bench.gates(size)
        }
        cost, _ = bench.pulumi(bench.stack({"hub": bench.hub_entry(name), "spokes": spokes}), "preview")
    report.row([size, cost, cost.providers])
    yield Target("Providers with supplied credentials, against the hub's one", cost.providers, 1)
