"""The ratios against their goals, as a picture."""

from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure

from benchmarks.results import Row

_MET, _MISSED, _GOAL = "#1a7f37", "#cf222e", "#d3efd9"
_TICKS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)


def plot(rows: list[Row], file: Path) -> None:
    ratios = [row for row in rows if row.values and row.goal.against]
    if not ratios:
        file.unlink(missing_ok=True)
        return
    extremes = [value for row in ratios for value in (*row.values, row.goal.limit, 1)]
    low, high = min(extremes) / 1.5, max(extremes) * 1.8
    figure = Figure(figsize=(9, 1.1 + 0.32 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(ratios):
        limit, middle = row.goal.limit, median(row.values)
        left, right = (limit, high) if row.goal.at_least else (low, limit)
        axes.barh(place, right - left, left=left, height=0.7, color=_GOAL)
        colour, marker = (_MET, "o") if row.is_met else (_MISSED, "X")
        spread = [[middle - min(row.values)], [max(row.values) - middle]]
        axes.errorbar(middle, place, xerr=spread, fmt=marker, color=colour, capsize=3)
        end = (max(row.values), place)
        axes.annotate(f"{middle:.2f}", end, (7, 0), textcoords="offset points", va="center")
    axes.set_xscale("log")
    axes.set_xticks(_TICKS, [f"{tick:g}" for tick in _TICKS])
    axes.minorticks_off()
    axes.set_xlim(low, high)
    axes.set_yticks(range(len(ratios)), [row.title for row in ratios])
    axes.set_ylim(len(ratios) - 0.4, -0.6)
    axes.axvline(1, color="grey", linewidth=0.5, zorder=1)
    axes.set_xlabel("Median ratio and its range over the rounds. The goal is shaded.")
    axes.spines[["top", "right"]].set_visible(False)
    # The same results then give the same bytes.
    with matplotlib.rc_context({"svg.hashsalt": "cdc-assets"}):
        figure.savefig(file, metadata={"Date": None})
