"""Draws the manual's plot from the output of `launch_overhead.py --json`. Needs Matplotlib."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

ARGUMENTS = 4
OWN = ("prepared_call", "direct call")


def draw(axes: Axes, launch: str, seconds: dict[str, float]) -> None:
    ratios = {name: time / seconds["C loop"] for name, time in seconds.items() if name != "C loop"}
    names = sorted(ratios, key=ratios.__getitem__, reverse=True)
    colors = ["tab:blue" if name.startswith(OWN) else "tab:gray" for name in names]
    labels = [f"pycuda_coop {name}" if name.startswith(OWN) else name for name in names]
    bars = axes.barh(labels, [ratios[name] for name in names], color=colors)
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_title(launch.capitalize(), loc="left")
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("times", type=Path)
    parser.add_argument("plot", type=Path)
    options = parser.parse_args()
    run = json.loads(options.times.read_text())

    figure, panels = plt.subplots(2, sharex=True, figsize=(8, 5.5), layout="constrained")
    for axes, launch in zip(panels, ("plain", "cooperative"), strict=True):
        rows = [row for row in run["rows"] if row[:2] == [ARGUMENTS, launch]]
        draw(axes, launch, dict(row[2:] for row in rows))
    figure.supxlabel(f"Host time per launch over a C loop's: {ARGUMENTS} arguments, {run['card']}")
    figure.savefig(options.plot, dpi=100)


if __name__ == "__main__":
    main()
