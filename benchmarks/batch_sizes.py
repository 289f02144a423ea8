"""Trains on Fashion-MNIST at growing batches, and draws accuracy against batch size and time.

    python benchmarks/batch_sizes.py docs/batch-sizes.svg

Each worker has 128 images, so the batch grows with the workers: weak scaling. The rate grows with
it, as in "One weird trick". One more run shares a batch of 128 between two workers: strong scaling.
"""

import argparse
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt

import figures

EXAMPLE = Path(__file__).resolve().parent.parent / "build" / "examples" / "fashion_mnist"
IMAGES_A_WORKER = 128
RATE_A_WORKER = 0.02
WORKERS = (1, 2, 4, 8, 16)
EPOCHS = 3
PLAIN, VARIABLE, STRONG = "#1f4e79", "#c0392b", "#5b8c3a"


@dataclass
class Curve:
    batch: int
    seconds: list[float]
    accuracies: list[float]


def train(workers: int, batch: int, *more: str) -> Curve:
    rate = RATE_A_WORKER * batch / IMAGES_A_WORKER
    flags = [
        f"--workers={workers}",
        f"--batch={batch}",
        f"--lr={rate}",
        f"--epochs={EPOCHS}",
        *more,
    ]
    output = subprocess.check_output(
        [str(EXAMPLE), *flags, "--test-each-epoch", "--json"], text=True
    )
    epochs = [json.loads(line) for line in output.splitlines()]
    curve = Curve(
        batch,
        [epoch["training_seconds"] for epoch in epochs],
        [100 * epoch["test_accuracy"] for epoch in epochs],
    )
    print(*flags, f"{curve.accuracies[-1]:.2f} % in {curve.seconds[-1]:.1f} s", flush=True)
    return curve


def draw(plain: list[Curve], variable: list[Curve], strong: Curve, picture: Path) -> None:
    plt.rcParams["font.size"] = 9
    figure, (by_batch, by_time) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for curves, label, colour in (
        (plain, "one update a step", PLAIN),
        (variable, "variable batch", VARIABLE),
    ):
        batches = [curve.batch for curve in curves]
        by_batch.plot(
            batches, [curve.accuracies[-1] for curve in curves], "o-", label=label, color=colour
        )
        last = curves[-1]
        name = f"weak: {WORKERS[-1]} workers, batch {last.batch}, {label}"
        by_time.plot(last.seconds, last.accuracies, "o-", label=name, color=colour)
    by_time.plot(
        plain[1].seconds,
        plain[1].accuracies,
        "o--",
        label="weak: 2 workers, batch 256",
        color=PLAIN,
    )
    by_time.plot(
        strong.seconds, strong.accuracies, "o-", label="strong: 2 workers, batch 128", color=STRONG
    )
    by_time.plot(
        plain[0].seconds, plain[0].accuracies, "o-", label="1 worker, batch 128", color="grey"
    )

    by_batch.set_xscale("log", base=2)
    by_batch.set_xticks([curve.batch for curve in plain], [str(curve.batch) for curve in plain])
    by_batch.set(
        xlabel="global batch (weak scaling: 128 a worker)",
        ylabel=f"test accuracy after {EPOCHS} epochs, %",
    )
    by_time.set(
        xlabel="seconds of training, on two cores", ylabel="test accuracy after each epoch, %"
    )
    for axes in by_batch, by_time:
        axes.legend(frameon=False, fontsize=8)
    figures.save(figure, picture)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    plain = [train(count, count * IMAGES_A_WORKER) for count in WORKERS]
    flags = "--scheme=take-turns", "--variable-batch"
    # With one worker there is one pass, so the two are the same.
    variable = plain[:1] + [train(count, count * IMAGES_A_WORKER, *flags) for count in WORKERS[1:]]
    draw(plain, variable, train(2, IMAGES_A_WORKER), args.picture)


if __name__ == "__main__":
    main()
