"""Draws compare.py's steps and kinds: python benchmarks/plot.py tables.json docs/speed.svg"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

import figures

BARS = {"lead, 1 core": ("one core", "#7aa6c2"), "lead, 2 cores": ("two cores", "#1f4e79")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    tables = json.loads(args.tables.read_text())
    rows = sorted(tables["steps"] + tables["kinds"][:-1], key=lambda row: -row["lead, 1 core"])

    figure, axes = plt.subplots(figsize=(7, 6), layout="constrained")
    for shift, (key, (label, colour)) in zip((-0.2, 0.2), BARS.items(), strict=True):
        places = [place + shift for place in range(len(rows))]
        bars = axes.barh(places, [row[key] for row in rows], 0.38, label=label, color=colour)
        axes.bar_label(bars, fmt="%.2fx", padding=3)
    axes.axvline(1, color="#c0392b", linewidth=1, label="PyTorch")
    axes.set_yticks(range(len(rows)), [row["images/s"] for row in rows])
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("training speed over PyTorch's on the same cores")
    axes.legend(loc="lower right", frameon=False)
    figures.save(figure, args.picture)


if __name__ == "__main__":
    main()
