"""Replays our searches and Optuna's on recorded learning curves, and plots what each must spend.

python benchmarks/searches.py docs/searches.svg
"""

import argparse
import json
import math
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import optuna

import figures

HERE = Path(__file__).resolve().parent
PROGRAM = HERE.parent / "build/benchmarks/searches"
DIMENSIONS = 6
RUNGS = [1, 3, 9, 27, 81]
BUDGET = 16_000
# The targets are the final errors that such shares of the table reach.
SHARES = [0.05, 0.02, 0.01]
PLOTTED_SHARE = 0.25

# The resource spent and the least error, each time that has fallen.
Progress = list[tuple[int, float]]


class Table:
    def __init__(self, path: Path) -> None:
        rows = np.loadtxt(path)
        self.points, self.errors = rows[:, :DIMENSIONS], rows[:, DIMENSIONS:]
        self.finals: list[float] = sorted(self.errors[:, -1])

    def nearest_curve(self, point: list[float]) -> list[float]:
        return list(self.errors[((self.points - point) ** 2).sum(axis=1).argmin()])

    def best(self, share: float) -> list[float]:
        return self.finals[: max(round(share * len(self.finals)), 1)]


def replay_ours(curves: Path, seeds: int) -> dict[str, list[Progress]]:
    command = [str(PROGRAM), "--curves", str(curves), "--seeds", str(seeds)]
    runs = defaultdict(list)
    for line in subprocess.check_output(command, text=True).splitlines():
        run = json.loads(line)
        runs[run["method"]].append(run["progress"])
    return runs


def replay_optuna(table: Table, sampler: optuna.samplers.BaseSampler, seed: int) -> Progress:
    """Like ours, a trial pays only for what it adds, and its error counts at any rung."""
    pruner = optuna.pruners.HyperbandPruner(RUNGS[0], RUNGS[-1], reduction_factor=3)
    # The name decides the brackets.
    study = optuna.create_study(sampler=sampler, pruner=pruner, study_name=str(seed))
    progress, spent = [(0, 1.0)], 0
    while spent < BUDGET and progress[-1][1] > table.best(min(SHARES))[-1]:
        trial = study.ask()
        curve = table.nearest_curve([trial.suggest_float(str(d), 0, 1) for d in range(DIMENSIONS)])
        for had, resource, error in zip([0, *RUNGS], RUNGS, curve, strict=False):
            spent += resource - had
            if error < progress[-1][1]:
                progress.append((spent, error))
            trial.report(error, resource)
            if resource < RUNGS[-1] and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, curve[-1])
    return progress


def needed(runs: list[Progress], target: float) -> list[float]:
    return sorted(
        next((spent for spent, error in run if error <= target and spent <= BUDGET), math.inf)
        for run in runs
    )


def print_table(table: Table, runs: dict[str, list[Progress]]) -> None:
    targets = [table.best(share)[-1] for share in SHARES]
    print("| |", " | ".join(f"{100 * target:.2f} %" for target in targets), "|")
    print("| --- " * (len(targets) + 1) + "|")
    for method, progress in runs.items():
        cells = []
        for target in targets:
            costs = needed(progress, target)
            median = statistics.median(costs)
            saving = statistics.median(needed(runs["random search"], target)) / median
            quartiles = f"{costs[len(costs) // 4]:.0f} to {costs[3 * len(costs) // 4]:.0f}"
            cells.append(f"{median:.0f} ({quartiles}), {saving:.1f}x")
        print(f"| {method} |", " | ".join(cells), "|")


def plot(table: Table, runs: dict[str, list[Progress]], picture: Path) -> None:
    figure, axes = plt.subplots(figsize=(7.5, 4), layout="constrained")
    targets = sorted(set(table.best(PLOTTED_SHARE)[len(table.best(min(SHARES))) - 1 :]))
    for method, progress in runs.items():
        axes.plot(
            [100 * target for target in targets],
            [statistics.median(needed(progress, target)) for target in targets],
            "--" if method.startswith("Optuna") else "-",
            color="black" if method == "random search" else None,
            label=method,
        )
    axes.set(yscale="log", xlabel="validation error to reach, %")
    axes.set_ylabel("median resource; a whole run is 81")
    axes.invert_xaxis()
    axes.legend(frameon=False)
    figures.save(figure, picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--curves", type=Path, default=HERE / "learning_curves.txt")
    parser.add_argument("--seeds", type=int, default=50)
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    table = Table(args.curves)
    runs = replay_ours(args.curves, args.seeds)
    samplers = {"random": optuna.samplers.RandomSampler, "TPE": optuna.samplers.TPESampler}
    for name, sampler in samplers.items():
        runs[f"Optuna's Hyperband, {name}"] = [
            replay_optuna(table, sampler(seed=seed), seed) for seed in range(args.seeds)
        ]
    print_table(table, runs)
    plot(table, runs, args.picture)


if __name__ == "__main__":
    main()
