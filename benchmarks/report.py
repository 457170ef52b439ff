"""The results as a Markdown table."""

from statistics import median

from benchmarks.results import Row

_HEAD = ("Measure", "Figures", "Result", "Spread", "Rounds", "Goal", "Met")


def table(rows: list[Row]) -> str:
    """Figures and results are medians over the rounds, and the spread is their range."""
    lines = [_HEAD, ("---",) * len(_HEAD), *map(_cells, rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _cells(row: Row) -> tuple[str, ...]:
    goal, values = row.goal, row.values
    figures = " ÷ ".join(_figure(row, name) for name in (goal.figure, goal.against) if name)
    reach = f"{'≥' if goal.at_least else '≤'} {goal.limit:g}"
    if not values:
        return (row.title, figures, "not measured", "", "0", reach, "")
    spread = f"{min(values):.2f} to {max(values):.2f}" if len(values) > 1 else ""
    met = "yes" if row.is_met else "**no**"
    return (row.title, figures, f"{median(values):.2f}", spread, str(len(values)), reach, met)


def _figure(row: Row, name: str) -> str:
    found = [round_.figures[name] for round_ in row.rounds if name in round_.figures]
    if not found:
        return "?"
    if name.endswith("_mb"):
        return f"{median(found):,.0f} MB"
    return f"{median(found):,.2f} s" if "seconds" in name else f"{median(found):g}"
