"""Saves the docs' plots in one style."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def save(figure: Figure, picture: Path) -> None:
    """Text stays text, and the same data gives the same bytes."""
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dlpar"}):
        figure.savefig(picture, metadata={"Date": None, "Creator": None})
