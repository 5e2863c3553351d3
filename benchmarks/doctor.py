"""`python -m benchmarks.doctor`: how long `hubspoke doctor` takes for a fleet."""

import argparse
import json
import statistics
import time

from benchmarks import report
from benchmarks.bench import HUBSPOKE, MAX_SPOKES, Bench
from sandbox import Sandbox, SandboxError

TARGET = 15.0
"""Seconds, for 50 spokes."""
COLD, WARM, READ_ONLY = "Argo CD has never used them", "Argo CD watches them", "`--read-only`"
BROKEN = "Argo CD watches them, and every tenth refuses connections"


def run(bench: Bench, spokes: int = 50, repeats: int = 3) -> dict[str, float]:
    """Seconds for the whole command, by the state of the fleet. Each run's verdicts are checked."""
    gates = bench.gates(spokes)
    config = {"bearerToken": bench.spoke.token, "tlsClientConfig": {"caData": bench.spoke.ca_data}}
    with bench.fresh() as namespace:
        argocd = bench.box.argocd(bench.hub, namespace=namespace, components=("application-controller",))
        for gate in gates:
            labels = {"argocd.argoproj.io/secret-type": "cluster"}
            metadata = {"name": gate.name, "namespace": namespace, "labels": labels}
            data = {"name": gate.name, "server": gate.server, "config": json.dumps(config)}
            bench.hub.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
        command = [*HUBSPOKE, "doctor", "--json", "--allow-loopback", f"--namespace={namespace}"]
        command += [f"--kubeconfig={bench.hub.kubeconfig}", f"--context={bench.hub.context}"]

        def timed(status: str, count: int, *more: str) -> float:
            started = time.perf_counter()
            done = bench.box.run([*command, *more], check=False)
            seconds = time.perf_counter() - started
            results = json.loads(done.stdout).get("results", ())
            if sum(r["kind"] == "spoke" and r["status"] == status for r in results) != count:
                raise SandboxError(f"{count} spokes should be {status}:\n{done.output}")
            report.progress(f"doctor: {count} {status} in {seconds:.1f} s")
            return seconds

        def median(status: str, count: int, *more: str) -> float:
            return statistics.median(timed(status, count, *more) for _ in range(repeats))

        try:
            times = {COLD: timed("healthy", spokes), WARM: median("healthy", spokes)}
            times[READ_ONLY] = median("not checked", spokes, "--read-only")
            for gate in gates[::10]:
                gate.refuse()
            times[BROKEN] = median("failing", len(gates[::10]))
        finally:
            argocd.stop()
            for gate in gates[::10]:
                gate.open()
    return times


def print_table(times: dict[str, float], spokes: int) -> None:
    text = f"The whole command, for {spokes} whole-cluster spokes. Argo CD and the clusters share its cores."
    report.heading("The doctor", text, "Fleet", "Time", f"Within {TARGET:g} s")
    for state, seconds in times.items():
        report.row([state, f"{seconds:.1f} s", "met" if seconds <= TARGET else "**missed**"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.doctor", description=__doc__)
    parser.add_argument("--spokes", type=int, default=50, choices=range(1, MAX_SPOKES + 1), metavar="N")
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 100), metavar="N")
    options = parser.parse_args()
    with Sandbox() as box:
        print_table(run(Bench(box), options.spokes, options.repeats), options.spokes)


if __name__ == "__main__":
    main()
