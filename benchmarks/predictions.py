"""Checks the performance model against measured steps, and plots both.

python benchmarks/predictions.py docs/predictions.svg    (as root, for the shaped links)
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import matplotlib.pyplot as plt

import figures

HERE = Path(__file__).resolve().parent
PROGRAM = str(HERE.parent / "build/benchmarks/predictions")
PLANS = ["data auto", "hybrid auto", "model auto"]


def under_each_plan(*jobs: str) -> list[str]:
    return [f"{job} {plan}" for job in jobs for plan in PLANS]


def shaped(rate: str) -> list[str]:
    return [str(HERE / "two_hosts.sh"), rate, "2", PROGRAM]


# A set-up is a network, a batch, a plan and a policy.
MACHINES = {
    "one core": (
        [PROGRAM, "--workers", "1"],
        [
            f"{job} data auto"
            for job in [
                *["fashion 32", "fashion 256", "mlp 32", "mlp 256"],
                *["alexnet 16", "resnet18 8"],
            ]
        ],
    ),
    "one worker, two threads": (
        [PROGRAM, "--workers", "1", "--threads", "2"],
        [f"{job} data auto" for job in ["fashion 128", "mlp 128", "alexnet 32", "resnet18 8"]],
    ),
    "two workers": (
        [PROGRAM, "--workers", "2"],
        [
            *under_each_plan("fashion 128", "mlp 128", "alexnet 32", "resnet18 8"),
            *["fashion 512 data ring", "mlp 256 data butterfly", "mlp 256 data parameter-server"],
        ],
    ),
    "1 Gbit/s": (
        shaped("1gbit"),
        [
            *under_each_plan("fashion 128", "mlp 128"),
            *["fashion 1024 data ring", "fashion 128 data tree", "mlp 128 data parameter-server"],
            *["alexnet 32 hybrid auto", "resnet18 8 data auto"],
        ],
    ),
    "100 Mbit/s": (
        shaped("100mbit"),
        [*under_each_plan("fashion 64", "mlp 128"), "fashion 64 data one-to-all"],
    ),
}


@dataclass
class Result:
    machine: str
    set_up: str
    figures: dict[str, float]

    def error(self, key: str = "seconds") -> float:
        return self.figures[f"predicted_{key}"] / self.figures[key] - 1

    @property
    def bound(self) -> str:
        sending = self.figures["predicted_communication_seconds"]
        return "link" if sending > self.figures["predicted_compute_seconds"] else "compute"

    @property
    def job(self) -> str:
        return f"{self.machine}, {' '.join(self.set_up.split()[:2])}"


def measure(machine: str, rounds: int) -> list[Result]:
    command, set_ups = MACHINES[machine]
    with tempfile.NamedTemporaryFile("w") as file:
        file.write("\n".join(set_ups))
        file.flush()
        flags = ["--set-ups", file.name, "--rounds", str(rounds)]
        output = subprocess.check_output([*command, *flags], text=True)
    lines = zip(set_ups, output.splitlines(), strict=True)
    return [Result(machine, set_up, json.loads(line)) for set_up, line in lines]


def summarise(results: list[Result]) -> None:
    for r in results:
        print(
            f"{r.machine:24}{r.set_up:32}{r.bound:8}{1e3 * r.figures['seconds']:9.1f} ms"
            f"{r.error():+8.1%}, of which {1e3 * r.figures['predicted_communication_seconds']:.1f}"
            f" ms sending; memory {r.error('memory'):+.0%}"
        )
    for bound in ["compute", "link", None]:
        errors = [abs(r.error()) for r in results if bound in (None, r.bound)]
        if errors:
            print(
                f"{bound or 'all'}: {len(errors)} set-ups, "
                f"median error {statistics.median(errors):.1%}, worst {max(errors):.1%}"
            )
    memory = [abs(r.error("memory")) for r in results]
    print(f"memory: median error {statistics.median(memory):.1%}, worst {max(memory):.1%}")
    wrong = [r for r in results if r.figures["bytes"] != r.figures["predicted_bytes"]]
    print(f"bytes: equal in {len(results) - len(wrong)} of {len(results)}", *wrong, sep="\n")
    for job, group in groupby(sorted(results, key=lambda r: r.job), lambda r: r.job):
        if len(rivals := list(group)) < len(PLANS):
            continue
        chosen = min(rivals, key=lambda r: r.figures["predicted_seconds"])
        loss = chosen.figures["seconds"] / min(r.figures["seconds"] for r in rivals) - 1
        print(f"{job}: it chooses {chosen.set_up}, {loss:.1%} slower than the fastest")


def plot(results: list[Result], picture: Path) -> None:
    figure, axes = plt.subplots(figsize=(6, 4.5), layout="constrained")
    times = [1e3 * r.figures["seconds"] for r in results]
    ends = [min(times) / 1.5, max(times) * 1.5]
    low, high = ([factor * end for end in ends] for factor in (0.75, 1.25))
    axes.fill_between(ends, low, high, color="#eef1f4", label="within 25 %")
    axes.plot(ends, ends, color="#9aa5b1", linewidth=1)
    for machine, marker in zip(MACHINES, "os^Dv", strict=True):
        own = [r.figures for r in results if r.machine == machine]
        x, y = ([1e3 * f[key] for f in own] for key in ("seconds", "predicted_seconds"))
        axes.scatter(x, y, 22, marker=marker, label=machine)
    axes.set(xscale="log", yscale="log", xlabel="measured ms a step", ylabel="predicted")
    axes.legend(frameon=False)
    figures.save(figure, picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--machines", nargs="+", choices=MACHINES, default=MACHINES)
    args = parser.parse_args()
    results = [result for machine in args.machines for result in measure(machine, args.rounds)]
    summarise(results)
    plot(results, args.picture)


if __name__ == "__main__":
    main()
