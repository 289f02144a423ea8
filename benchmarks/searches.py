"""Replays our searches and Optuna's on a surrogate of real training, and plots what each spends.

python benchmarks/searches.py docs/searches.svg
"""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import optuna

import figures
from surrogate import DIMENSIONS, Surrogate

HERE = Path(__file__).resolve().parent
PROGRAM = HERE.parent / "build/benchmarks/searches"
RUNGS = [1, 3, 9, 27, 81]
BUDGET = 16_000
# The targets are the final errors that such shares of all settings reach.
SHARES = [1e-2, 1e-3, 1e-4]
PLOTTED_SHARES = np.geomspace(0.1, min(SHARES), 40).tolist()

# The resource spent and the least error, each time that has fallen.
Progress = list[tuple[int, float]]


def replay_ours(surrogate: Surrogate, seeds: int) -> dict[str, list[Progress]]:
    with tempfile.NamedTemporaryFile() as file:
        surrogate.write(Path(file.name))
        command = [str(PROGRAM), "--surrogate", file.name, "--seeds", str(seeds)]
        lines = subprocess.check_output(command, text=True).splitlines()
    runs = defaultdict(list)
    for line in lines:
        run = json.loads(line)
        runs[run["method"]].append(run["progress"])
    return runs


def replay_optuna(
    surrogate: Surrogate, sampler: optuna.samplers.BaseSampler, seed: int, target: float
) -> Progress:
    """Like ours, a trial pays only for what it adds, and its error counts at any rung."""
    pruner = optuna.pruners.HyperbandPruner(RUNGS[0], RUNGS[-1], reduction_factor=3)
    # The name decides the brackets.
    study = optuna.create_study(sampler=sampler, pruner=pruner, study_name=str(seed))
    progress, spent = [(0, 1.0)], 0
    while spent < BUDGET and progress[-1][1] > target:
        trial = study.ask()
        curve = surrogate.curve_at([trial.suggest_float(str(d), 0, 1) for d in range(DIMENSIONS)])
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


def needed_at_random(share: float) -> float:
    """The median, which needs no replay."""
    return RUNGS[-1] * math.ceil(math.log(0.5) / math.log(1 - share))


def print_table(targets: dict[float, float], runs: dict[str, list[Progress]]) -> None:
    print("| |", " | ".join(f"{100 * targets[share]:.2f} %" for share in SHARES), "|")
    print("| --- " * (len(SHARES) + 1) + "|")
    print("| random search |", " | ".join(str(needed_at_random(share)) for share in SHARES), "|")
    for method, progress in runs.items():
        cells = []
        for share in SHARES:
            costs = needed(progress, targets[share])
            median = statistics.median(costs)
            quartiles = f"{costs[len(costs) // 4]:.0f} to {costs[3 * len(costs) // 4]:.0f}"
            cell = f"{median:.0f} ({quartiles}), {needed_at_random(share) / median:.1f}x"
            cells.append("more" if median == math.inf else cell.replace("inf", "more"))
        print(f"| {method} |", " | ".join(cells), "|")


def plot(targets: dict[float, float], runs: dict[str, list[Progress]], picture: Path) -> None:
    figure, axes = plt.subplots(figsize=(7.5, 4), layout="constrained")
    errors = [100 * targets[share] for share in PLOTTED_SHARES]
    axes.plot(errors, list(map(needed_at_random, PLOTTED_SHARES)), "k", label="random search")
    for method, progress in runs.items():
        axes.plot(
            errors,
            [statistics.median(needed(progress, targets[share])) for share in PLOTTED_SHARES],
            "--" if method.startswith("Optuna") else "-",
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

    surrogate = Surrogate(args.curves)
    print(surrogate.quality())
    finals = surrogate.final_errors(thousands=1000)
    targets = {share: float(np.quantile(finals, share)) for share in SHARES + PLOTTED_SHARES}
    runs = replay_ours(surrogate, args.seeds)
    samplers = {"random": optuna.samplers.RandomSampler, "TPE": optuna.samplers.TPESampler}
    for name, sampler in samplers.items():
        runs[f"Optuna's Hyperband, {name}"] = [
            replay_optuna(surrogate, sampler(seed=seed), seed, targets[min(SHARES)])
            for seed in range(args.seeds)
        ]
    print_table(targets, runs)
    plot(targets, runs, args.picture)


if __name__ == "__main__":
    main()
